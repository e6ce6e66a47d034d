"""Self-ask (Press et al., 2022): follow-up questions, each of which may have its own."""

from typing import Annotated

from pydantic import Field, PositiveInt

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.project.config import StrategyChoice
from stepwell.project.naming import InnerStrategy
from stepwell.strategies.conclusion import answer_from, keep_working
from stepwell.strategies.parsing import ask_for
from stepwell.strategies.registry import strategy
from stepwell.strategies.techniques.shapes import Shape

_REACT = StrategyChoice(name="react")


class Next(Shape):
    follow_up_needed: bool
    follow_up: str | None = None


@strategy
async def self_ask(
    run: Run,
    task: Task,
    questions: PositiveInt = 3,
    depth: Annotated[int, Field(ge=0, le=8)] = 2,
    inner: InnerStrategy = _REACT,
) -> Answer:
    """Ask and answer follow-up questions, with tools, until the task can be answered."""
    known: dict[str, str] = {}
    for _ in range(questions if depth else 0):
        question = await run.attempt(task, _follow_up(run, task, known))
        if not question or question in (task.input, *known):
            break
        await run.emit("thought", text=question)
        deeper = self_ask(run, task.part(question), questions, depth - 1, inner)
        if not (answer := await run.attempt(task, deeper)):
            break
        known[question] = answer.text
        keep_working(task, [f"{asked} {said}" for asked, said in known.items()])
        await run.emit("thought", text=answer.text)
    if not known:
        return await run.solve(task, inner)
    prompt = run.prompt(task, "self_ask_answer", task=task.input, known=known)
    return await answer_from(run, task, prompt)


async def _follow_up(run: Run, task: Task, known: dict[str, str]) -> str | None:
    prompt = run.prompt(task, "self_ask_follow_up", task=task.input, known=known)
    reply = await ask_for(run, task, Next, prompt)
    return reply.follow_up if reply.follow_up_needed else None
