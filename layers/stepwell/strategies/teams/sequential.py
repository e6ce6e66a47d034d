"""A pipeline of agents, after the waterfall of ChatDev (Qian et al., 2023)."""

from dataclasses import replace

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.strategies.registry import strategy
from stepwell.strategies.teams.members import Members, turn


@strategy
async def sequential(run: Run, task: Task, agents: Members) -> Answer:
    """Pass the task from agent to agent, each building on the one before."""
    *earlier, last = agents
    prompt = task.input
    for agent in earlier:
        work = task.keep(await turn(run, task.part(prompt), agent))
        prompt = run.prompt(task, "sequential_next", task=task.input, agent=agent, work=work.text)
    return await turn(run, replace(task, input=prompt), last)
