"""Where facts are kept. A run with no user has no place of its own, so strangers share nothing."""

from dataclasses import dataclass

from stepwell.project.config import Agent
from stepwell.project.sections.agent import MemoryScope


@dataclass(frozen=True)
class Namespace:
    scope: MemoryScope
    user: str | None = None  # In a shared scope, whoever is speaking.
    agent: str | None = None

    @property
    def shelf(self) -> str:
        owner = {"user": self.user, "agent": self.agent, "tenant": ""}[self.scope]
        return f"facts:{self.scope}:{owner}"


def readable(agent: Agent, user: str | None) -> list[Namespace]:
    shared = [Namespace("agent", agent=agent.name), Namespace("tenant")]
    return [Namespace("user", user), *shared] if user else shared


def writable(agent: Agent, user: str | None) -> Namespace | None:
    if not agent.memory or (agent.memory.scope == "user" and not user):
        return None
    return Namespace(agent.memory.scope, user or None, agent.name)
