"""From working to an answer that fits the task's schema."""

from contextlib import suppress
from dataclasses import replace

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.strategies.react import react


async def answer_from(run: Run, task: Task, prompt: str) -> Answer:
    """One last reply, with no tools. It streams if the task is the user's."""
    agent = task.agent.model_copy(update={"tools": [], "agents": [], "handoffs": []})
    answer: Answer = await react(run, replace(task, input=prompt, agent=agent))
    return answer


async def conclude(run: Run, task: Task, result: str) -> Answer:
    """The result as it stands or, if it does not fit the schema, as the model restates it."""
    with suppress(ValueError):
        return task.answer(result)
    return await answer_from(run, task, run.prompt(task, "restate", task=task.input, result=result))


def keep_working(task: Task, lines: list[str]) -> None:
    """Unfinished work is worth showing at a limit, though no schema would take it."""
    if lines and task.output_schema is None:
        task.keep(Answer("\n".join(lines)))
