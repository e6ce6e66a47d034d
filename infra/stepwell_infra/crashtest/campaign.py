"""A crash test: the real run, two replays that are left in peace, and then the faults."""

import asyncio
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import get_args

from stepwell.memory.knowledge import sources
from stepwell.project.config import Model
from stepwell.runs.start import RunRequest, start
from stepwell.runs.views import DecisionView
from stepwell.store.database import SHARED
from stepwell.text import Json
from stepwell_infra.crashtest.final_state import FinalState
from stepwell_infra.crashtest.fixture import TENANT, Rig, rig_on
from stepwell_infra.crashtest.recording import Player, Recorder, Recording
from stepwell_infra.crashtest.report import Answered, Fault, Finding, Report, Tally
from stepwell_infra.crashtest.trial import Answer, Blow, Boundary, Trial
from stepwell_infra.crashtest.verdicts import Verdict, changed_at
from stepwell_infra.local.host import local_host
from stepwell_infra.local.model import DEFAULT_EMBEDDING_MODEL

Progress = Callable[[int, int], None]  # Takes the trials done, and their total.

MAX_TRIALS = 300
REPLAY_SECONDS = 300  # After which a replay counts as stuck.
_IN_THE_SAME_WORKER, _IN_A_NEW_WORKER = "a replay in the same worker", "a replay in a new worker"
_OUTSIDE = (
    "It depends on something other than its `run`.\n"
    "Use `await run.random()` and `await run.now()`, and read anything else through a tool."
)
_CAUSES: dict[tuple[str, ...], str] = {
    (_IN_THE_SAME_WORKER,): (
        "It did replay in a new worker, so look for state in a module or a default argument.\n"
        "Keep state in local variables."
    ),
    (_IN_A_NEW_WORKER,): (
        "It did replay in the same worker, so look for a value that is worked out at import.\n"
        "Use `await run.random()` and `await run.now()`."
    ),
}


async def crash_test(
    project: Path,
    request: RunRequest,
    scratch_database: str,
    answer: Answer,
    *,
    max_trials: int = MAX_TRIALS,
    progress: Progress = lambda done, total: None,
    swap_model: Callable[[Model], Model] = lambda model: model,
    default_embedding_model: str = DEFAULT_EMBEDDING_MODEL,
) -> Report:
    """The database must hold nothing of value: its runs are deleted."""
    async with AsyncExitStack() as stack:
        data = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stepwell-")))
        host = await stack.enter_async_context(
            local_host(
                project,
                data=data,
                database_url=scratch_database,
                default_embedding_model=default_embedding_model,
            )
        )
        host.runtime.swap_model = swap_model
        while await sources.is_pending(host.runtime.database.tenant(SHARED)):
            await asyncio.sleep(0.1)
        rig = await stack.enter_async_context(rig_on(host, scratch_database))
        campaign = Campaign(rig)
        await campaign.record(request, answer)
        if campaign.report.passed:
            await campaign.replay(max_trials, progress)
        return campaign.report


class Campaign:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._recording = Recording()
        self._verdicts: defaultdict[tuple[str | None, str], list[Json]] = defaultdict(list)

    async def record(self, request: RunRequest, answer: Answer) -> None:
        rig, answered = self._rig, []

        async def noting(decision: DecisionView) -> Json:
            self._verdicts[decision.call, decision.kind].append(verdict := await answer(decision))
            answered.append(Answered(kind=decision.kind, tool=decision.tool, verdict=verdict))
            return verdict

        rig.workers.interceptor = Recorder(self._recording)
        run_id = await start(rig.caller, TENANT, request)
        await rig.mark_start()
        await (trial := Trial(rig, run_id, noting)).play()
        await rig.seal()
        self._first = first = await FinalState.of(rig.scope, run_id)
        self._recording.order = {entry.key: place for place, entry in enumerate(first.journal)}
        effects = Counter(entry.kind for entry in first.journal)
        self.report = Report(run=first.run, effects=effects, decisions=answered)
        if trial.failure:
            self.report.add(Finding(code="function_failed", message=trial.failure))
        elif error := first.run.error:
            finding = Finding(code="run_failed", message=f"The real run failed: {error.message}")
            if key := changed_at(first.run):
                finding.code, finding.effect, finding.advice = "strategy_parted", key, _OUTSIDE
            self.report.add(finding)

    async def replay(self, max_trials: int, progress: Progress) -> None:
        boundaries = await self._rehearse()
        if not self.report.passed:
            return  # Every fault would only show the same.
        blows = chosen(boundaries, max_trials)
        self.report.boundaries = len(boundaries)
        self.report.faults = {fault: Tally() for fault in get_args(Fault)}
        self.report.left_out = len(boundaries) * len(self.report.faults) - len(blows)
        for done, blow in enumerate(blows):
            progress(done, len(blows))
            trial, failed = await self._try(str(blow), blow)
            tally = self.report.faults[blow.fault]
            tally.trials += trial.struck or failed  # Commits that merge make a boundary fewer.
            tally.failed += failed
        progress(len(blows), len(blows))

    async def _rehearse(self) -> list[Boundary]:
        """Which of the two goes wrong is a hint at why."""
        failures = []
        for when in (_IN_THE_SAME_WORKER, _IN_A_NEW_WORKER):
            trial, failed = await self._try(when)
            failures += [when] * failed
        for finding in self.report.findings:
            finding.advice = finding.advice and _CAUSES.get(tuple(failures), finding.advice)
        return trial.boundaries

    async def _try(self, when: str, blow: Blow | None = None) -> tuple[Trial, bool]:
        rig, run_id = self._rig, self._first.run.id
        await rig.rewind()
        if when != _IN_THE_SAME_WORKER:
            rig.workers.load_strategies()
        trial = Trial(rig, run_id, self._as_first_answered(), blow)
        rig.workers.interceptor = player = Player(self._recording, trial)
        with suppress(TimeoutError):
            async with asyncio.timeout(REPLAY_SECONDS):
                await trial.play()
        verdict = Verdict(
            *(self._recording, self._first, await FinalState.of(rig.scope, run_id)),
            *(trial.unrecorded, trial.failure, player.unsafe_runs),
            cancelled=bool(blow and blow.fault == "cancel" and trial.struck),
        )
        return trial, self._note(verdict, when)

    def _note(self, verdict: Verdict, when: str) -> bool:
        known = self.report.unknown_outcomes
        for unknown in verdict.unknown_outcomes(when):
            if not any((it.tool, it.told) == (unknown.tool, unknown.told) for it in known):
                known.append(unknown)
        for finding in (findings := list(verdict.findings())):
            outside = finding.code in ("strategy_parted", "different_answer")
            finding.when, finding.advice = when, _OUTSIDE if outside else None
            self.report.add(finding)
        return bool(findings)

    def _as_first_answered(self) -> Answer:
        """A question that only the fault raised is denied."""
        left = {question: iter(verdicts) for question, verdicts in self._verdicts.items()}

        async def answer(decision: DecisionView) -> Json:
            return next(left.get((decision.call, decision.kind), iter(())), {"approve": False})

        return answer


def chosen(boundaries: list[Boundary], most: int) -> list[Blow]:
    """First a kill after each tool, and then as many of the rest as fit, spread over the run."""
    after_tools = {it.tool: Blow("kill", it) for it in reversed(boundaries) if it.tool}
    first = list(reversed(after_tools.values()))[:most]
    rest = [Blow(fault, it) for fault in get_args(Fault) for it in boundaries]
    rest = [blow for blow in rest if blow not in first]
    room = min(most - len(first), len(rest))
    return first + [rest[(2 * index + 1) * len(rest) // (2 * room)] for index in range(room)]
