"""Turns a strategy's intermediate work into a final answer that matches the task's schema."""

from contextlib import suppress
from dataclasses import replace

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.strategies.react import react


async def answer_from(run: Run, task: Task, prompt: str) -> Answer:
    """Ask the model for the final answer, without tools.

    It streams if the task goes to the user.
    """
    agent = task.agent.model_copy(update={"tools": [], "agents": [], "handoffs": []})
    answer: Answer = await react(run, replace(task, input=prompt, agent=agent))
    return answer


async def conclude(run: Run, task: Task, result: str) -> Answer:
    """Return `result` as the answer. If it does not match the schema, the model restates it."""
    with suppress(ValueError):
        return task.answer(result)
    return await answer_from(run, task, run.prompt(task, "restate", task=task.input, result=result))


def keep_working(task: Task, lines: list[str]) -> None:
    """Keep unfinished work as the partial answer, in case the run reaches a limit.

    A task with an output schema keeps nothing, since such text would not match it.
    """
    if lines and task.output_schema is None:
        task.keep(Answer("\n".join(lines)))
