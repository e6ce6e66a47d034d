"""Mixture-of-Agents (Wang et al., 2024), with one layer."""

from typing import Literal

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.errors import RunError
from stepwell.strategies.answers import majority
from stepwell.strategies.conclusion import answer_from
from stepwell.strategies.registry import strategy
from stepwell.strategies.teams.members import Members, outcome


@strategy
async def parallel(
    run: Run, task: Task, agents: Members, combine: Literal["merge", "vote"] = "merge"
) -> Answer:
    """Give the task to several agents at once, then merge their answers or take a vote."""
    part = task.part(task.input, task.output_schema)
    outcomes = await run.gather(outcome(run, part, agent) for agent in agents)
    answers = [it for it in outcomes if isinstance(it, Answer)]
    failures = [it for it in outcomes if isinstance(it, RunError)]
    if not answers:
        raise failures[0]
    leading = task.keep(majority(answers))
    if combine == "vote":
        return leading
    said = [
        {"agent": agent, "text": it.text if isinstance(it, Answer) else None}
        for agent, it in zip(agents, outcomes, strict=True)
    ]
    prompt = run.prompt(task, "parallel_merge", task=task.input, said=said)
    return await answer_from(run, task, prompt)
