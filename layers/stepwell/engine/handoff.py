"""Keeps a conversation that has been handed off with its new agent.

The approval rules (gates) of the earlier agents still apply, so a handoff never lifts one.
"""

from collections.abc import Collection, Mapping

from stepwell.engine.lookups import LookupContext
from stepwell.project.config import Agent
from stepwell.runs import queries


async def note_handoff(ctx: LookupContext, to: str) -> None:
    """Record that the session's later turns go to the agent `to`."""
    await queries.record_handoff(ctx.scope, ctx.run, by=ctx.agent.name, to=to)


def with_inherited_gates(
    agent: Agent, agents: Mapping[str, Agent], *, handed_by: Collection[str], by_end_user: bool
) -> Agent:
    """Return the run's agent, with the `approve` rules of the agents that came before it.

    Those are the agents that have handed its session off. An end user who names an agent that is
    not routable also gets the rules of every agent that leads to it.
    """
    earlier = set(handed_by)
    if by_end_user and not agent.routable:
        earlier |= _leading_to(agent.name, agents)
    inherited = [gate for name in sorted(earlier & agents.keys()) for gate in agents[name].approve]
    return agent.model_copy(update={"approve": list(dict.fromkeys([*agent.approve, *inherited]))})


def _leading_to(name: str, agents: Mapping[str, Agent]) -> set[str]:
    """Return the agents that reach this one through `agents` and `handoffs`, at any distance."""
    found: set[str] = set()
    latest = {name}
    while latest:
        above = {it.name for it in agents.values() if latest & {*it.agents, *it.handoffs}}
        latest = above - found
        found |= latest
    return found
