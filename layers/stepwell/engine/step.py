"""One step of a run: take it over, catch up with its journal, run a wave, and say what is next."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from stepwell.engine.hooks import Feature
from stepwell.engine.journal import Fenced, Journal, Lease
from stepwell.engine.loop import EffectLoop
from stepwell.engine.model_call import StepContext
from stepwell.engine.nesting import Strategies
from stepwell.engine.replay import Result
from stepwell.engine.run_limits import RunLimits
from stepwell.engine.state import RunState
from stepwell.engine.task import Answer
from stepwell.errors import RunError
from stepwell.guardrails.checks import Stopped
from stepwell.guardrails.pipeline import record_stop
from stepwell.jobs import Ticket
from stepwell.limits.budget import Budget
from stepwell.limits.caps import caps_of_run
from stepwell.redaction import trace_without_messages
from stepwell.runs import lifecycle
from stepwell.runs.deferral import Deferral, defer
from stepwell.runs.lifecycle import Ending, gave_up
from stepwell.runs.platform import Platform

log = logging.getLogger(__name__)

WARM_RUNS = 256
CLOSING_SECONDS = 10  # Of a step's time, kept for its last commit.


@dataclass(frozen=True)
class Next:
    """Make `calls`, if there are any, and step again; or end this execution."""

    what: Literal["step", "stop"]
    calls: list[str] = field(default_factory=list)


class Stepper:
    """Keeps recent runs warm, so that their next step reads only the journal's new entries."""

    def __init__(
        self, platform: Platform, strategies: Strategies, features: Sequence[type[Feature]]
    ) -> None:
        self._platform = platform
        self._strategies = strategies
        self._features = features
        self._warm: dict[tuple[str, str], RunState] = {}

    async def step(self, ticket: Ticket, seconds: float) -> Next:
        key = ticket["tenant"], ticket["run"]
        # Taken out, since a step that fails may have fed it outcomes that never committed.
        step = Step(self._platform, ticket, self._warm.pop(key, None), seconds)
        try:
            after = await step.run(self._strategies, self._features)
        except Fenced:
            return Next("stop")
        if after.what == "step" and step.progress:
            self._warm[key] = step.progress
            if len(self._warm) > WARM_RUNS:
                del self._warm[next(iter(self._warm))]
        return after


class Step:
    def __init__(
        self, platform: Platform, ticket: Ticket, progress: RunState | None, seconds: float
    ) -> None:
        self._platform = platform
        self._ticket = ticket
        self._scope = platform.database.tenant(ticket["tenant"])
        self._lease = seconds + platform.settings.grace_seconds
        self._handover = 2 * platform.settings.grace_seconds
        self._deadline = time.monotonic() + seconds - CLOSING_SECONDS
        self.progress = progress

    async def run(self, strategies: Strategies, features: Sequence[type[Feature]]) -> Next:
        seen = self.progress.entries if self.progress else 0
        if not (lease := await Lease.take(self._scope, self._ticket, seen, self._lease)):
            raise Fenced
        journal = Journal(self._scope, self._ticket["run"], lease)
        try:
            progress = await self._catch_up(lease, strategies, features)
        except RunError as error:
            return await self._stop(journal, Ending.failure(error))

        journal.prompts = progress.run.prompts.used
        journal.strategy = progress.task.strategy
        limits = RunLimits(progress, journal.agent_usage, lease)
        caps = caps_of_run(
            progress.task.agent.limits.usd,
            lease.usd_per_run,
            has_default=lease.has_default_limit,
        )
        budget = Budget(caps, journal.agent_usage, shared=lease.shared)
        ctx = StepContext(
            *(self._platform, progress, journal, budget, lease),
            step_deadline=self._deadline,
            deadline=limits.deadline(members={}),
            entries_before=progress.entries,
        )
        loop = EffectLoop(ctx, limits, lease.calls)
        try:
            await loop.run()
        except Stopped as stop:
            return await self._stop(journal, Ending.failure(stop), stop)

        if result := progress.replay.result:
            return await self._stop(journal, _ending(progress, journal, result))
        if not loop.calls and ctx.deferrals:
            return await self._stop(journal, max(ctx.deferrals, key=lambda it: it.seconds))
        if not loop.calls and not loop.postponed:
            return await self._stop(journal, None)
        results = len(loop.calls)
        await journal.close(
            self._scope,
            self._handover,
            reserve=budget.forecast(results),
            estimate=budget.forecast_if_lost(results),
        )
        return Next("step", loop.calls)

    async def _catch_up(
        self, lease: Lease, strategies: Strategies, features: Sequence[type[Feature]]
    ) -> RunState:
        if lease.attempts > self._platform.settings.max_attempts:
            raise gave_up(lease.attempts - 1, lease.trouble)
        self.progress = self.progress or await RunState.load(
            self._platform, self._scope, self._ticket["run"], strategies, features
        )
        for entry in lease.entries:
            self.progress.feed(entry)
        for call in lease.calls:
            self.progress.replay.expecting(call.key, call.fingerprint)
        return self.progress

    async def _stop(
        self, journal: Journal, ending: Ending | Deferral | None, stop: Stopped | None = None
    ) -> Next:
        """Finish the run or defer it; or, with neither, park it."""
        run_id = self._ticket["run"]
        async with self._scope.transaction() as tx:
            await tx.rows("SELECT FROM lock_run(%s)", run_id)
            await journal.close(tx, self._handover)
            if stop:
                await record_stop(tx, run_id, stop)
            if isinstance(ending, Deferral):
                await defer(self._platform, tx, self._ticket, ending)
            elif ending:
                await lifecycle.finish(self._platform, tx, run_id, ending)
            elif not await lifecycle.park(self._platform, tx, run_id):
                return Next("step")
        return Next("stop")


def _ending(progress: RunState, journal: Journal, result: Result) -> Ending:
    if isinstance(error := result.error, RunError):
        return Ending.failure(error)
    if error:
        trace = trace_without_messages(error)
        log.error("The strategy of run %s raised\n%s", progress.run.id, trace)
        problem = f"The strategy raised {type(error).__name__}: {error}"
        return Ending.failure(RunError(problem, code="strategy_error"))
    answer: Answer = result.value
    if answer.output not in (None, "", progress.last_spoken):
        journal.stream("text.delta", answer.text)
        journal.emit("text.done")
    return Ending("succeeded", answer.output, partial=answer.partial)
