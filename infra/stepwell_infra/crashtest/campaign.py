"""Runs a crash test: the real run, then two replays without faults, then one replay per fault."""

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
from stepwell.runs.views import DecisionView, get_run
from stepwell.store.database import SHARED
from stepwell.text import Json
from stepwell_infra.crashtest.final_state import FinalState
from stepwell_infra.crashtest.fixture import TENANT, Fixture, open_fixture
from stepwell_infra.crashtest.recording import Player, Recorder, Recording
from stepwell_infra.crashtest.report import Answered, Fault, Finding, Report, Tally
from stepwell_infra.crashtest.trial import Answer, Boundary, Injection, Trial
from stepwell_infra.crashtest.verdicts import Verdict, changed_at
from stepwell_infra.local.host import local_host
from stepwell_infra.local.model import DEFAULT_EMBEDDING_MODEL

# Called with the number of finished trials and the total number.
Progress = Callable[[int, int], None]

MAX_TRIALS = 300
REPLAY_SECONDS = 300  # A replay that takes longer than this counts as stuck.
_HANDED_OVER = "a replay with no call made in place"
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
    signal: Json | None = None,
    steer: str | None = None,
    max_trials: int = MAX_TRIALS,
    progress: Progress = lambda done, total: None,
    swap_model: Callable[[Model], Model] = lambda model: model,
    default_embedding_model: str = DEFAULT_EMBEDDING_MODEL,
) -> Report:
    """Run a crash test and return its report. The runs in `scratch_database` are deleted.

    `signal` has the `result` or the `error` that every wait for a signal gets. Without it, each
    wait times out at once. `steer` is a message that is added to the run before its first step.
    """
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
        fixture = await stack.enter_async_context(open_fixture(host, scratch_database))
        campaign = Campaign(fixture, signal=signal)
        await campaign.record(request, answer, steer=steer)
        if campaign.report.passed:
            await campaign.replay(max_trials, progress)
        return campaign.report


class Campaign:
    def __init__(self, fixture: Fixture, *, signal: Json | None = None) -> None:
        self._signal = signal
        self._fixture = fixture
        self._recording = Recording()
        self._verdicts: defaultdict[tuple[str | None, str], list[Json]] = defaultdict(list)

    async def record(
        self, request: RunRequest, answer: Answer, *, steer: str | None = None
    ) -> None:
        fixture, answered = self._fixture, []

        async def noting(decision: DecisionView) -> Json:
            self._verdicts[decision.call, decision.kind].append(verdict := await answer(decision))
            answered.append(Answered(kind=decision.kind, tool=decision.tool, verdict=verdict))
            return verdict

        fixture.workers.interceptor = Recorder(self._recording)
        run_id = await start(fixture.caller, TENANT, request)
        if steer:
            run = await get_run(fixture.scope, run_id)
            fields = {"session": run.session, "user": run.user, "evaluation": request.evaluation}
            message = RunRequest.model_validate(fields | {"input": steer, "if_busy": "steer"})
            await start(fixture.caller, TENANT, message)
        await fixture.mark_start()
        await (trial := Trial(fixture, run_id, noting, signal=self._signal)).play()
        await fixture.seal()
        self._first = first = await FinalState.of(fixture.scope, run_id)
        self._recording.order = {entry.key: place for place, entry in enumerate(first.journal)}
        effects = Counter(entry.kind for entry in first.journal)
        self.report = Report(run=first.run, effects=effects, decisions=answered)
        for finding in fixture.host.code_audit.findings:
            self.report.add(finding)
        if trial.failure:
            self.report.add(Finding(code="function_failed", message=trial.failure))
        elif error := first.run.error:
            finding = Finding(code="run_failed", message=f"The real run failed: {error.message}")
            if key := changed_at(first.run):
                finding.code, finding.effect, finding.advice = "strategy_parted", key, _OUTSIDE
            self.report.add(finding)

    async def replay(self, max_trials: int, progress: Progress) -> None:
        boundaries = await self._replay_without_faults()
        if not self.report.passed:
            return  # Every trial with a fault would only repeat the same findings.
        injections = choose_injections(boundaries, max_trials)
        self.report.boundaries = len(boundaries)
        self.report.faults = {fault: Tally() for fault in get_args(Fault)}
        self.report.left_out = len(boundaries) * len(self.report.faults) - len(injections)
        for done, injection in enumerate(injections):
            progress(done, len(injections))
            trial, failed = await self._try(
                str(injection), injection, in_place=injection.at.in_place
            )
            tally = self.report.faults[injection.fault]
            # A replay may merge two commits and so never reach the boundary. That is not a trial.
            tally.trials += trial.injected or failed
            tally.failed += failed
        progress(len(injections), len(injections))

    async def _replay_without_faults(self) -> list[Boundary]:
        """Replay without faults in the same worker and in a new one, and return the boundaries.

        Which of the two replays fails suggests the cause of the failure.
        """
        failures = []
        for when in (_IN_THE_SAME_WORKER, _IN_A_NEW_WORKER):
            trial, failed = await self._try(when)
            failures += [when] * failed
        for finding in self.report.findings:
            finding.advice = finding.advice and _CAUSES.get(tuple(failures), finding.advice)
        if failures or not self.report.run.cost or not self.report.run.cost.calls_in_place:
            return trial.boundaries
        # A deployment hands the same calls to the state machine when they are slow or many.
        handed_over, _ = await self._try(_HANDED_OVER, in_place=False)
        return trial.boundaries + handed_over.boundaries

    async def _try(
        self, when: str, injection: Injection | None = None, *, in_place: bool = True
    ) -> tuple[Trial, bool]:
        fixture, run_id = self._fixture, self._first.run.id
        await fixture.rewind()
        if when != _IN_THE_SAME_WORKER:
            fixture.workers.load_strategies()
        trial = Trial(
            fixture, run_id, self._as_first_answered(), injection, in_place, signal=self._signal
        )
        fixture.workers.interceptor = player = Player(self._recording, trial)
        with suppress(TimeoutError):
            async with asyncio.timeout(REPLAY_SECONDS):
                await trial.play()
        verdict = Verdict(
            recording=self._recording,
            first=self._first,
            again=await FinalState.of(fixture.scope, run_id),
            unrecorded=trial.unrecorded,
            failure=trial.failure,
            unsafe_runs=player.unsafe_runs,
            cancelled=bool(injection and injection.fault == "cancel" and trial.injected),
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
        """Return a function that repeats the real run's decisions, and denies any new ones."""
        left = {question: iter(verdicts) for question, verdicts in self._verdicts.items()}

        async def answer(decision: DecisionView) -> Json:
            return next(left.get((decision.call, decision.kind), iter(())), {"approve": False})

        return answer


def choose_injections(boundaries: list[Boundary], most: int) -> list[Injection]:
    """Choose at most `most` faults: a kill after each tool, then others spread over the run."""
    after_tools = {it.tool: Injection("kill", it) for it in reversed(boundaries) if it.tool}
    first = list(reversed(after_tools.values()))[:most]
    rest = [Injection(fault, it) for fault in get_args(Fault) for it in boundaries]
    rest = [injection for injection in rest if injection not in first]
    room = min(most - len(first), len(rest))
    return first + [rest[(2 * index + 1) * len(rest) // (2 * room)] for index in range(room)]
