"""One step of a run, which is one invocation of the `step` function.

A step takes the run's lease, replays the journal, and makes effects until the strategy needs a
tool's result or ends. If the calls that it needs are short, it makes them in place and goes on.
Otherwise it commits, and tells the state machine what to do next.
"""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from stepwell.engine.hooks import AfterToolCall, Feature
from stepwell.engine.in_place import CallsInPlace
from stepwell.engine.journal import Fenced, Journal, Lease
from stepwell.engine.loop import EffectLoop
from stepwell.engine.model_call import StepContext
from stepwell.engine.nesting import Strategies
from stepwell.engine.replay import Result
from stepwell.engine.run_limits import RunLimits
from stepwell.engine.state import RunState
from stepwell.engine.task import Answer
from stepwell.engine.tool_call import Settlement, claim_grace
from stepwell.errors import LimitExceeded, RunError
from stepwell.guardrails.checks import Stopped
from stepwell.guardrails.pipeline import record_stop
from stepwell.jobs import Ticket
from stepwell.limits.budget import Budget
from stepwell.limits.caps import caps_of_run
from stepwell.limits.reservations import Amounts, ReservedByOthers, WaitForQuota
from stepwell.redaction import trace_without_messages
from stepwell.runs import lifecycle
from stepwell.runs.cost import Stopwatch
from stepwell.runs.deferral import Deferral, defer
from stepwell.runs.lifecycle import Ending, gave_up
from stepwell.runs.platform import Platform

log = logging.getLogger(__name__)

WARM_RUNS = 256
CLOSING_SECONDS = 10  # This much of a step's time is kept for its last commit.


@dataclass(frozen=True)
class Next:
    """What the state machine does next: make any `calls` and step again, or stop."""

    what: Literal["step", "stop"]
    calls: list[str] = field(default_factory=list)


class Stepper:
    """Takes steps. Recent runs stay in memory, so their next step replays only new entries."""

    def __init__(
        self,
        platform: Platform,
        strategies: Strategies,
        features: Sequence[type[Feature]],
        *,
        after_call: Sequence[AfterToolCall],
    ) -> None:
        self.platform = platform
        self.strategies = strategies
        self.features = features
        self.after_call = after_call
        self._warm: dict[tuple[str, str], RunState] = {}

    async def step(self, ticket: Ticket, seconds: float) -> Next:
        key = ticket["tenant"], ticket["run"]
        # The state leaves the cache, since a failed step may feed it outcomes that never commit.
        step = Step(self, ticket, self._warm.pop(key, None), seconds)
        try:
            after = await step.run()
        except Fenced:
            return Next("stop")
        if after.what == "step" and step.state:
            self._warm[key] = step.state
            if len(self._warm) > WARM_RUNS:
                del self._warm[next(iter(self._warm))]
        return after


class Step:
    def __init__(
        self, stepper: Stepper, ticket: Ticket, state: RunState | None, seconds: float
    ) -> None:
        self._stepper = stepper
        self._platform = platform = stepper.platform
        self._ticket = ticket
        self._scope = platform.database.tenant(ticket["tenant"])
        self._ends_at = time.monotonic() + seconds
        self._deadline = self._ends_at - CLOSING_SECONDS
        self._handover = claim_grace(platform)
        self._stopwatch = Stopwatch()
        self._in_place = CallsInPlace(
            platform, ticket, deadline=self._deadline, after_call=stepper.after_call
        )
        self._has_made_calls = False
        self.state = state

    async def run(self) -> Next:
        after: Next | Lease | None = await self._take_lease()
        while isinstance(after, Lease):
            after = await self._advance(after)
        if not after:
            raise Fenced
        return after

    async def _take_lease(
        self, settlements: Sequence[Settlement] = (), *, token: int | None = None, calls: int = 0
    ) -> Lease | None:
        return await Lease.take(
            self._scope,
            self._ticket,
            seen=self.state.entries if self.state else 0,
            seconds=self._ends_at - time.monotonic() + self._platform.settings.grace_seconds,
            token=token,
            calls=calls,
            results=[it._asdict() for it in settlements],
        )

    async def _advance(self, lease: Lease) -> Next | Lease | None:
        """Take the strategy as far as it goes without a tool's result, and commit.

        If the calls that it then waits for are made in place, return the lease that follows them,
        or None if the step has lost the run meanwhile.
        """
        journal = Journal(self._scope, self._ticket["run"], lease, self._stopwatch)
        try:
            state = await self._catch_up(lease)
        except RunError as error:
            return await self._stop(journal, Ending.failure(error))

        journal.prompts = state.run.prompts.used
        journal.strategy = state.task.strategy
        limits = RunLimits(state, journal.agent_usage, lease)
        caps = caps_of_run(
            state.task.agent.limits.usd,
            lease.usd_per_run,
            has_default=lease.has_default_limit,
        )
        budget = Budget(caps, journal.agent_usage, shared=lease.shared)
        ctx = StepContext(
            platform=self._platform,
            state=state,
            journal=journal,
            budget=budget,
            lease=lease,
            step_deadline=self._deadline,
            deadline=limits.deadline(members={}),
            entries_before=state.entries,
            has_made_calls=self._has_made_calls,
        )
        loop = EffectLoop(ctx, limits, lease.calls)
        try:
            await loop.run()
        except Stopped as stop:
            return await self._stop(journal, Ending.failure(stop), stop)
        # A limit refused a guardrail's check. What it was to check has not been journaled, so that
        # effect is made again if the run goes on.
        except WaitForQuota as spent:
            return await self._stop(journal, Deferral.spent(spent.shortfall))
        except ReservedByOthers as blocked:
            return await self._stop(journal, Deferral.reserved(blocked.shortfall))
        except LimitExceeded as error:
            return await self._stop(journal, _failure(state, error))

        if result := state.replay.result:
            return await self._stop(journal, _ending(state, journal, result))
        if not loop.calls and ctx.deferrals:
            return await self._stop(journal, max(ctx.deferrals, key=lambda it: it.seconds))
        if not loop.calls and not loop.postponed:
            return await self._stop(journal, None)
        keys = loop.calls
        forecast = Amounts(budget.forecast(len(keys)), budget.forecast_if_lost(len(keys)))
        if loop.postponed or not await self._in_place.can_make(state, lease, keys):
            await journal.close(self._scope, self._handover, forecast=forecast)
            return Next("step", keys)
        claims = await journal.close(
            self._scope, self._handover, forecast=forecast, claim=sorted(keys)
        )
        self._has_made_calls = True
        resume = partial(self._take_lease, token=lease.token, calls=len(claims))
        return await self._in_place.make(state, keys, claims, resume)

    async def _catch_up(self, lease: Lease) -> RunState:
        """Load the run unless it is in memory, and feed it the entries that it has not seen."""
        if lease.attempts > self._platform.settings.max_attempts:
            raise gave_up(lease.attempts - 1, lease.trouble)
        self.state = self.state or await RunState.load(
            self._platform,
            self._scope,
            self._ticket["run"],
            self._stepper.strategies,
            self._stepper.features,
        )
        self.state.epoch = self._ticket["epoch"]
        for entry in lease.entries:
            self.state.feed(entry)
        for call in lease.calls:
            self.state.replay.expecting(call.key, call.fingerprint)
        return self.state

    async def _stop(
        self, journal: Journal, ending: Ending | Deferral | None, stop: Stopped | None = None
    ) -> Next:
        """Commit, and finish or defer the run. With no `ending`, park it while its calls wait."""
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


def _failure(state: RunState, error: RunError) -> Ending:
    """Return a failure. Its partial output is any answer that was set aside for a new message."""
    ending = Ending.failure(error)
    if state.set_aside:
        with suppress(ValueError):  # It does not fit the run's schema.
            return replace(ending, output=state.task.answer(state.set_aside).output, partial=True)
    return ending


def _ending(state: RunState, journal: Journal, result: Result) -> Ending:
    """Return how the run ends, and stream its answer if the user has not yet seen it."""
    if isinstance(error := result.error, RunError):
        return _failure(state, error)
    if error:
        trace = trace_without_messages(error)
        log.error("The strategy of run %s raised\n%s", state.run.id, trace)
        problem = f"The strategy raised {type(error).__name__}: {error}"
        return Ending.failure(RunError(problem, code="strategy_error"))
    answer: Answer = result.value
    if answer.output not in (None, "", state.last_spoken):
        journal.stream("text.delta", answer.text)
        journal.emit("text.done")
    return Ending("succeeded", answer.output, partial=answer.partial)
