"""Starts every strategy, whether the run's own or a nested one, and calls the task hooks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from stepwell.engine.context import Run
from stepwell.engine.hooks import Feature
from stepwell.engine.replay import Work, WorkingFor
from stepwell.engine.task import Answer, PartialResult, Task, as_answer
from stepwell.errors import LimitExceeded, RunError, nearest
from stepwell.memory.turns import paragraphs
from stepwell.project.config import StrategyChoice
from stepwell.project.naming import is_internal_strategy

# Returns the coroutine of the chosen strategy, in the given version.
Strategies = Callable[[StrategyChoice, int, Run, Task], Work]


@dataclass(frozen=True)
class StrategyStarter:
    begin: Strategies
    pinned: Mapping[str, dict[str, Any]]  # The revision's strategies and their versions, by name.
    max_depth: int
    features: Sequence[Feature] = ()

    async def start(self, run: Run, task: Task, choice: StrategyChoice, *, chore: bool) -> Answer:
        """Do the run's own task. This coroutine is the root of what `Replay` drives."""
        if not chore:
            task = await self._briefed(run, task)
        answer = await self._ready_answer(run, task) or await self.solve(run, task, choice)
        for feature in self.features:
            answer = await feature.after_task(run, task, answer)
        return answer

    async def before_delegation(self, run: Run, task: Task) -> Task:
        for feature in self.features:
            task = await feature.before_delegation(run, task)
        return task

    async def assign(self, run: Run, task: Task, choice: StrategyChoice) -> Answer:
        """Brief the task's agent and run the strategy, within that agent's limits."""
        async with WorkingFor(task.agent):
            task = await self._briefed(run, replace(task, strategy=choice.name))
            return await self.solve(run, task, choice)

    async def solve(self, run: Run, task: Task, choice: StrategyChoice) -> Answer:
        """Run the strategy on a task whose agent has already been briefed."""
        own = replace(task, strategy=choice.name, standing=PartialResult(whole=task.standing))
        return await _within_limits(own, self._work(run, own, choice))

    async def _briefed(self, run: Run, task: Task) -> Task:
        notes = []
        for feature in self.features:
            notes += await feature.before_task(run, task)
        briefing = paragraphs(*(note.text for note in notes), task.briefing)
        return replace(task, briefing=briefing, notes=(*notes, *task.notes))

    async def _ready_answer(self, run: Run, task: Task) -> Answer | None:
        for feature in self.features:
            answer = await feature.ready_answer(run, task)
            if answer:
                return answer
        return None

    def _work(self, run: Run, task: Task, choice: StrategyChoice) -> Work:
        if task.depth > self.max_depth:
            raise RunError(
                f"Agents and strategies are nested more than {self.max_depth} deep. See whether "
                "they hand the task round in a circle, or raise the agent's limits.depth.",
                code="depth_limit",
            )
        if not (known := self.pinned.get(choice.name)):
            problem = f"There is no strategy {choice.name!r}. {nearest(choice.name, self.pinned)}"
            raise RunError(problem, code="unknown_strategy")
        if task.agent.code and choice.name != "react" and not is_internal_strategy(choice.name):
            problem = (
                f"The agent {task.agent.name} runs its own code, so it can't use {choice.name}."
            )
            raise RunError(problem, code="invalid_strategy")
        return self.begin(choice, known["version"], run, task)


async def _within_limits(task: Task, work: Work) -> Answer:
    """Await a strategy. If it reaches a limit, return the best answer that it has kept."""
    standing = task.standing
    try:
        returned = await work
    except RunError as error:
        if isinstance(error, LimitExceeded):
            standing.reach(error)
        elif not (standing.limit and error.code == "invalid_output"):
            raise
        if not (returned := standing.best):
            raise standing.limit or error from None
    try:
        answer = as_answer(task, returned)
    except ValueError as problem:
        message = f"The strategy's answer can't be used: {problem}"
        raise standing.limit or RunError(message, code="invalid_output") from None
    return replace(answer, partial=True) if standing.limit else answer
