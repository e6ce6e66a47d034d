"""Remote A2A agents as tools.

A deploy lists them without contacting the agents, which may be down.
"""

from stepwell.project.sections.network import RemoteAgent
from stepwell.tools.invocation import Deployment
from stepwell.tools.spec import ToolSpec

LINGER_SECONDS = 2  # How long a worker polls a task before the run is suspended.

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
        # Time to fetch the card, send the message, and make one more request.
        timeout=3 * agent.timeout + LINGER_SECONDS,
        adapter="a2a",
    )
