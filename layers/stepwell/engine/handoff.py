"""A conversation that has been handed off stays with its new agent, under its old agents' gates."""

from collections.abc import Collection, Mapping

from stepwell.engine.lookups import LookupContext
from stepwell.project.config import Agent
from stepwell.runs import queries


async def note_handoff(reach: LookupContext, to: str) -> None:
    """The gates are stored first, so that routing never finds the new agent without them."""
    await queries.record_handoff(reach.scope, reach.run, by=reach.agent.name, to=to)


def with_inherited_gates(
    agent: Agent, agents: Mapping[str, Agent], *, handed_by: Collection[str], by_end_user: bool
) -> Agent:
    """Add the `approve` of the agents that stand in front of the one that a run begins with.

    Those are the agents that have handed its session off. An end user who names an agent that is
    not routable also gets the gates of every agent that leads to it.
    """
    fronts = set(handed_by)
    if by_end_user and not agent.routable:
        fronts |= _leading_to(agent.name, agents)
    inherited = [gate for name in sorted(fronts & agents.keys()) for gate in agents[name].approve]
    return agent.model_copy(update={"approve": list(dict.fromkeys([*agent.approve, *inherited]))})


def _leading_to(name: str, agents: Mapping[str, Agent]) -> set[str]:
    """The agents that can reach this one through `agents` and `handoffs`, in any number of hops."""
    found: set[str] = set()
    latest = {name}
    while latest:
        above = {it.name for it in agents.values() if latest & {*it.agents, *it.handoffs}}
        latest = above - found
        found |= latest
    return found
