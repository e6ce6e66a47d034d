"""Gives a task to one member of a team, or to one node or step of a workflow."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.errors import LimitExceeded, RunError
from stepwell.project.naming import AgentName
from stepwell.runs.workflows import Work

Members = Annotated[list[AgentName], Field(min_length=1, max_length=32)]


async def turn(run: Run, task: Task, member: str) -> Answer:
    """Have a member do the task.

    If the member is the team's own agent it uses ReAct, since its own strategy would start the team
    again.
    """
    if member == task.agent.name:
        return await run.solve(task, "react")
    return await run.delegate(task, member)


async def outcome(run: Run, task: Task, member: str) -> Answer | RunError:
    """Have a member do the task, and return its answer, or its error instead of raising it.

    If the member reached a limit, the task's result is marked as partial.
    """
    try:
        return await turn(run, task, member)
    except RunError as error:
        if isinstance(error, LimitExceeded):
            task.standing.reach(error)
        return error


async def perform(run: Run, task: Task, work: Work, input: str, *, is_answer: bool) -> Answer:
    """Run one node or step of a workflow. The one that gives the answer uses the task's schema."""
    part = task.part(input, work.output_schema)
    if is_answer and (task.output_schema is not None or work.output_schema is None):
        part = replace(part, output_schema=task.output_schema, aloud=task.aloud)
    if work.agent and work.agent != task.agent.name:
        return await run.delegate(part, work.agent, work.strategy)
    # The agent's own strategy is this workflow, so the default here is ReAct.
    return await run.solve(part, work.strategy or "react")
