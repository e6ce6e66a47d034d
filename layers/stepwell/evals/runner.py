"""Runs and grades cases, after checking that every name they use exists."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from stepwell.errors import Forbidden, StepwellError, Unauthorized, Unavailable, nearest
from stepwell.evals.cases import Case
from stepwell.evals.checks import answer_problems, matches, tool_problems
from stepwell.evals.files import refuse
from stepwell.evals.following import Ended, Target
from stepwell.evals.results import Result, Score, Setup
from stepwell.project.schemas import schema_problems
from stepwell.runs.validation import unknown_model
from stepwell.text import Json

# These error codes count as a wrong answer. Any other failure says nothing about the agent.
_AGENT_FAILURES = (
    "step_limit",
    "time_limit",
    "budget_exceeded",
    "depth_limit",
    "limit_exceeded",
    "effect_limit",
    "invalid_output",
    "content_filtered",
)
_REQUEST = {"input", "agent", "user", "context", "output_schema"}


@dataclass(frozen=True)
class Evaluator:
    target: Target
    # The model that grades answers. It stays the same whichever model is under test.
    judge: str | None = None
    concurrency: int = 4
    repeat: int = 1
    progress: Callable[[int, int], None] = lambda done, total: None

    async def check(
        self, cases: Sequence[Case], setups: Sequence[Setup], *models: str | None
    ) -> None:
        """Raise ProjectError if a case or setup names an unknown model, strategy, agent or tool."""
        known = await self.target.request("GET", "v1/evals/choices")
        problems = [
            *_unknown_models([self.judge, *models, *(it.model for it in setups)], known["models"]),
            *(it for setup in setups for it in _strategy_problems(setup, known["strategies"])),
            *(f"{case.place}: {it}" for case in cases for it in _case_problems(case, known)),
        ]
        refuse(dict.fromkeys(problems))

    async def evaluate(self, cases: Sequence[Case], setups: Sequence[Setup]) -> list[Score]:
        """Run the cases with each setup. Setups alternate, so a slow period affects all equally."""
        await self.check(cases, setups)
        trials = [case for case in cases for _ in range(self.repeat)]
        scores = [Score(setup, [Result(case) for case in trials]) for setup in setups]
        await self._fill([(it.results[n], it.setup) for n in range(len(trials)) for it in scores])
        return scores

    async def _fill(self, jobs: list[tuple[Result, Setup]]) -> None:
        waiting, done = iter(jobs), 0

        async def work() -> None:
            nonlocal done
            for result, setup in waiting:
                await self._try(result, setup)
                self.progress(done := done + 1, len(jobs))

        self.progress(0, len(jobs))
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(self.concurrency):
                    workers.create_task(work())
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    async def _try(self, result: Result, setup: Setup) -> None:
        body = result.case.model_dump(include=_REQUEST) | vars(setup) | {"evaluation": True}
        try:
            await self._grade(result, await self.target.run("v1/runs", body, result.case.approve))
        except (Unavailable, Unauthorized, Forbidden):
            raise  # Every other case would fail in the same way, so stop the evaluation.
        except StepwellError as error:
            result.status, result.problems = "error", [error.message]

    async def _grade(self, result: Result, ended: Ended) -> None:
        _note(result, ended)
        case, failure_reason = result.case, self.target.failure_reason(ended)
        problems = list(tool_problems(case, ended.tools))
        if ended.awaited:
            problems += _waiting_problems(case, ended.awaited)
        elif not failure_reason:
            problems += answer_problems(case, result.output)
        elif (ended.run["error"] or {}).get("code") in _AGENT_FAILURES:
            problems = [failure_reason]
        else:
            raise StepwellError(failure_reason)
        if case.judge and not problems:
            problems += await self._judged(result)
        result.status, result.problems = "failed" if problems else "passed", problems

    async def _judged(self, result: Result) -> list[str]:
        body = {"run": result.run, "criteria": result.case.judge, "model": self.judge}
        ended = await self.target.run("v1/evals/verdicts", body)
        result.judge_usd = ended.run["usage"]["usd"]
        if failure_reason := self.target.failure_reason(ended):
            raise StepwellError(f"judge: no verdict: {failure_reason}")
        given = ended.run["output"]
        return [] if given["verdict"] == "pass" else [f"judge: {given['reason']}"]


def _note(result: Result, ended: Ended) -> None:
    run = ended.run
    result.run, result.output, result.prompts = run["id"], run["output"], run["prompts"]
    result.tools, result.usd = ended.tools, run["usage"]["usd"]
    if run["finished_at"]:
        began, finished = (datetime.fromisoformat(run[at]) for at in ("created_at", "finished_at"))
        result.seconds = (finished - began).total_seconds()


def _waiting_problems(case: Case, tool: str) -> Iterator[str]:
    """Report that the run stopped for a person, unless the case only checks for this call."""
    if case.checks_the_answer or not any(matches(wanted, [tool]) for wanted in case.tools):
        advice = " (see `approve`)" if case.approve is None else ""
        yield f"it stopped to wait for a person, at {tool}{advice}"


def _unknown_models(names: Sequence[str | None], known: list[str]) -> Iterator[str]:
    for name in names:
        if name is not None and name not in known:
            yield unknown_model(name, known)


def _strategy_problems(setup: Setup, known: Json) -> Iterator[str]:
    if not (parameters := dict(setup.strategy or {})):
        return
    if (name := parameters.pop("name")) not in known:
        yield f"There is no strategy {name!r}. {nearest(name, known)}"
    else:
        yield from (f"The strategy {name}: {it}" for it in schema_problems(known[name], parameters))


def _case_problems(case: Case, known: Json) -> Iterator[str]:
    if case.agent and case.agent not in known["agents"]:
        yield f"agent: there is no {case.agent!r}. {nearest(case.agent, known['agents'])}"
    for key, tools in (("tools", case.tools), ("not_tools", case.not_tools)):
        for tool in tools:
            is_an_agents_own = tool.startswith("created/")
            if not is_an_agents_own and not matches(tool, known["tools"]):
                yield f"{key}: there is no {tool!r}. {nearest(tool, known['tools'])}"


def for_agent(cases: Sequence[Case], agent: str) -> list[Case]:
    """Return the cases that name this agent or no agent, all set to use this agent."""
    chosen = [it.model_copy(update={"agent": agent}) for it in cases if it.agent in (agent, None)]
    if not chosen:
        named = {str(case.agent) for case in cases}
        refuse([f"No case is for the agent {agent!r}. {nearest(agent, named)}"])
    return chosen
