"""Builds A2A agent cards.

A caller without a key gets a card that says how to call, and does not reveal whether the agent
exists.
"""

from urllib.parse import quote

from a2a import types as a2a
from fastapi import Request, Response
from fastapi.responses import JSONResponse
from google.protobuf.json_format import MessageToDict

from stepwell.errors import NotFound, nearest
from stepwell.project.config import Agent
from stepwell.service.runs import RunService

_TEXT, _JSON = "text/plain", "application/json"
_OFFICE = "application/vnd.openxmlformats-officedocument"
_INPUTS = [
    *(_TEXT, _JSON, "text/markdown", "text/csv", "application/pdf", "image/*", "audio/*"),
    f"{_OFFICE}.wordprocessingml.document",
    f"{_OFFICE}.spreadsheetml.sheet",
    f"{_OFFICE}.presentationml.presentation",
]
_ANY_FILE = "*/*"  # A tool may make a file of any type.
_WITHHELD = "Ask for this card with a key to see what the agent does."


async def card_response(request: Request, base_url: str) -> Response:
    agent, services = request.path_params.get("agent"), request.app.state.services
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        caller = await services.keyring.identify(key.strip())
        service = RunService(services.platform, caller, request.query_params.get("tenant"))
        card = await full_card(service, agent, base_url)
    else:
        card = _card(agent, base_url, _WITHHELD, [Agent(name="ask", description=_WITHHELD)])
    headers = {"Cache-Control": "private, max-age=60", "Vary": "Authorization"}
    return JSONResponse(MessageToDict(card), headers=headers)


async def full_card(service: RunService, name: str | None, base_url: str) -> a2a.AgentCard:
    revision = await service.platform.definitions.latest(service.tenant)
    agents = revision.limited_to(service.caller.agents).agents
    if name is None:
        offered = [agent for agent in agents.values() if agent.routable]
        card = _card(None, base_url, "Gives each message to the agent that suits it.", offered)
    elif name in agents:
        card = _card(name, base_url, agents[name].description or name, [agents[name]])
    else:
        problem = f"There is no agent {name[:200]!r}. {nearest(name[:200], agents)}"
        raise NotFound(problem, code="agent_not_found")
    card.version = str(revision.number)
    if service.tenant != service.caller.tenant:
        card.supported_interfaces[0].tenant = service.tenant
    return card


def _card(name: str | None, base_url: str, description: str, agents: list[Agent]) -> a2a.AgentCard:
    url = f"{base_url}/a2a/{quote(name, safe='')}" if name else f"{base_url}/a2a"
    bearer = a2a.HTTPAuthSecurityScheme(
        scheme="Bearer", description="An API key, a token or a JWT."
    )
    return a2a.AgentCard(
        name=name or "Stepwell",
        description=description,
        version="0",
        supported_interfaces=[
            a2a.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
        ],
        capabilities=a2a.AgentCapabilities(
            streaming=True, push_notifications=False, extended_agent_card=True
        ),
        security_schemes={"bearer": a2a.SecurityScheme(http_auth_security_scheme=bearer)},
        security_requirements=[a2a.SecurityRequirement(schemes={"bearer": a2a.StringList()})],
        default_input_modes=_INPUTS,
        default_output_modes=[_TEXT, _JSON, _ANY_FILE],
        skills=[_skill(agent) for agent in agents],
    )


def _skill(agent: Agent) -> a2a.AgentSkill:
    return a2a.AgentSkill(
        id=agent.name,
        name=agent.name,
        description=agent.description or agent.name,
        tags=[agent.name],
        output_modes=[_JSON] if agent.output_schema else [],
    )
