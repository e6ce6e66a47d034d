"""A contextual bandit over strategies, by Thompson sampling (Thompson, 1933)."""

from typing import Annotated

from pydantic import Field

from stepwell.engine.context import Run
from stepwell.engine.task import Answer, Task
from stepwell.project.config import StrategyChoice
from stepwell.runs.validation import Candidates
from stepwell.service.learning.choice import choose_strategy
from stepwell.strategies.registry import strategy

_WITH_TOOLS = ("react", "least_to_most", "self_ask")
_WITHOUT = ("react", "chain_of_thought", "least_to_most", "self_consistency")


@strategy
async def auto(
    run: Run,
    task: Task,
    candidates: Candidates = (),
    thrift: Annotated[float, Field(ge=0, le=1)] = 0.1,
) -> Answer:
    """Pick the strategy that has done best, for its cost, on tasks like this one."""
    named = {it.name: it for it in candidates or _usual(task)}
    asked = {"query": task.input, "candidates": list(named), "thrift": thrift}
    seed, whole = await run.random(), task.depth == 0
    choice = (await run.look_up(task, choose_strategy, **asked, seed=seed, whole=whole))["choice"]
    await run.emit("strategy.chosen", agent=task.agent.name, **choice)
    return await run.solve(task, named[choice["strategy"]])


def _usual(task: Task) -> tuple[StrategyChoice, ...]:
    """Return the default candidates. An agent with tools gets only strategies that call tools."""
    agent = task.agent
    calls = agent.tools or agent.agents or agent.handoffs or task.reachable_client_tools
    return tuple(StrategyChoice(name=it) for it in (_WITH_TOOLS if calls else _WITHOUT))
