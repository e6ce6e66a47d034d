"""A remote A2A agent as a tool. It is declared without asking the agent, which may be down."""

from stepwell.project.sections.network import RemoteAgent
from stepwell.tools.invocation import Deployment
from stepwell.tools.spec import ToolSpec

LINGER_SECONDS = 2  # How long a worker watches a task before the run parks.

_MESSAGE = {
    "type": "string",
    "minLength": 1,
    "description": "The task or the question, in full. The agent can't see this conversation.",
}


async def tools(deployment: Deployment) -> list[ToolSpec]:
    return [_spec(name, agent) for name, agent in deployment.project.config.a2a.items()]


def _spec(name: str, agent: RemoteAgent) -> ToolSpec:
    return ToolSpec(
        name=f"{name}/ask",
        description=agent.description,
        parameters={
            "type": "object",
            "properties": {"message": _MESSAGE},
            "required": ["message"],
            "additionalProperties": False,
        },
        idempotent=agent.idempotent,
        timeout=3 * agent.timeout + LINGER_SECONDS,  # The card, the message, and one more request.
        adapter="a2a",
    )
