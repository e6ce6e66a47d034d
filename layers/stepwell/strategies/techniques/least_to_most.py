"""Least-to-most prompting (Zhou et al., 2022), where each subproblem names those that it needs."""

from typing import Self

from pydantic import model_validator

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.project.config import StrategyChoice
from stepwell.project.naming import InnerStrategy
from stepwell.strategies.conclusion import answer_from, keep_working
from stepwell.strategies.ids import fresh_id
from stepwell.strategies.parsing import ask_for
from stepwell.strategies.registry import strategy
from stepwell.strategies.techniques.shapes import Count, Shape, Words

_REACT = StrategyChoice(name="react")


class Subproblem(Shape):
    question: Words
    needs: list[int]


class Decomposition(Shape):
    subproblems: list[Subproblem]

    @model_validator(mode="after")
    def _needs_come_first(self) -> Self:
        for number, it in enumerate(self.subproblems, 1):
            if not all(0 < need < number for need in it.needs):
                raise ValueError(f"number {number} may need only earlier ones, counted from 1")
        return self


@strategy
async def least_to_most(
    run: Run, task: Task, subproblems: Count = 5, inner: InnerStrategy = _REACT
) -> Answer:
    """Solve easier subproblems first, each with the answers that it depends on."""
    prompt = run.prompt(task, "least_to_most_decompose", task=task.input, count=subproblems)
    found = await run.attempt(task, ask_for(run, task, Decomposition, prompt))
    plan = dict(enumerate(found.subproblems[:subproblems] if found else [], 1))
    graph, waiting = await fresh_id(run, "subproblems"), list(plan)
    solved: dict[int, str] = {}

    async def draw(number: int, state: str, **fields: str) -> None:
        node = {"label": plan[number].question, "after": list(map(str, plan[number].needs))}
        await run.emit("graph.node", graph=graph, id=str(number), state=state, **node, **fields)

    def posed(question: str, needs: list[int]) -> str:
        known = [(plan[need].question, solved[need]) for need in needs]
        whole = task.input if question != task.input else ""
        return run.prompt(task, "least_to_most_solve", task=whole, known=known, question=question)

    async def solve(number: int) -> Answer | None:
        await draw(number, "running")
        problem = posed(plan[number].question, plan[number].needs)
        answer = await run.attempt(task, run.solve(task.part(problem), inner))
        await (draw(number, "done", output=answer.text) if answer else draw(number, "failed"))
        return answer

    await run.gather(draw(number, "planned") for number in plan)
    while ready := [number for number in waiting if solved.keys() >= set(plan[number].needs)]:
        answers = zip(ready, await run.gather(map(solve, ready)), strict=True)
        solved |= {number: answer.text for number, answer in answers if answer}
        waiting = [number for number in waiting if number not in ready]
        keep_working(task, [f"{plan[number].question} {text}" for number, text in solved.items()])
    await run.gather(draw(number, "skipped") for number in waiting)
    if not solved:
        return await run.solve(task, inner)
    return await answer_from(run, task, posed(task.input, sorted(solved)))
