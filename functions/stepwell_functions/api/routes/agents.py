"""Routes for agents. They change a tenant's own, and never the project's files."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from stepwell.errors import NotFound, ProjectError, RequestError, nearest
from stepwell.memory.attachments.kinds import KNOWN_SUFFIXES
from stepwell.memory.knowledge import documents
from stepwell.project.config import Agent
from stepwell.project.references import Strategies
from stepwell.project.tenant_policy import as_tenants_see
from stepwell.project.yaml_files import as_yaml, read_sent, with_lines
from stepwell.runs.workflows import Node
from stepwell.service import agents
from stepwell.service.agents import AgentVersion, Origin
from stepwell.store.database import Scope
from stepwell.store.definitions import Revision
from stepwell.store.pages import Page
from stepwell.tools.catalog import may_read_files
from stepwell_functions.api.auth import KeyedRoute, check_depth
from stepwell_functions.api.dependencies import Admin, AnyViewer, RequestContext
from stepwell_functions.api.problems import TooLarge

router = APIRouter(route_class=KeyedRoute, tags=["agents"])

MAX_BYTES = 256 * 1024
_SENT = "The body"
_AS_IN_A_FILE = {"schema": {"type": "object", "description": "The keys of an agent's file."}}
_BODY = {
    "required": True,
    "content": {"application/json": _AS_IN_A_FILE, "application/yaml": _AS_IN_A_FILE},
}


class AgentView(BaseModel):
    name: str
    description: str
    version: int | None = Field(description="Null in a dry run.")
    model: str
    origin: Origin
    routable: bool
    file_types: list[str] | None = Field(
        description="The suffixes of the attachments that it can read. Null if it has a tool that "
        "may read any file."
    )


class NodeView(BaseModel):
    id: str
    after: list[str] = Field(description="The nodes that this node waits for or reads from.")
    agent: str | None
    tool: str | None


class AgentDetail(AgentView):
    definition: dict[str, Any] = Field(description="The agent as written. PUT accepts it.")
    effective: dict[str, Any] = Field(description="The agent after the project's rules apply.")
    warnings: list[str] = []
    yaml: str = Field(description="The `definition`, as an agent's file.")
    has_file: bool = Field(description="Whether the project has an agent of this name.")
    nodes: list[NodeView] = Field(description="Its graph, if its strategy is `dag`.")


class AgentVersionView(AgentVersion):
    yaml: str | None = Field(description="The `definition`, as an agent's file.")


class AgentRollback(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int
    origin: Origin = "tenant"


@router.get("/agents")
async def list_agents(ctx: AnyViewer) -> Page[AgentView]:
    revision = (await _latest(ctx)).limited_to(ctx.caller.agents)
    return Page([_view(revision, revision.agents[name]) for name in sorted(revision.agents)])


@router.get("/agents/{name}")
async def get_agent(ctx: Admin, name: str) -> AgentDetail:
    """Get the agent that a new run would use."""
    if name not in (revision := await _latest(ctx)).agents:
        raise _missing(revision, name)
    return await _live(ctx.scope(), revision, name)


@router.put("/agents/{name}", openapi_extra={"requestBody": _BODY})
async def put_agent(
    ctx: Admin,
    name: str,
    request: Request,
    dry_run: Annotated[bool, Query(description="Check it, and store nothing.")] = False,
) -> AgentDetail:
    """Store a new version of the tenant's agent. Runs in progress keep their version."""
    scope, revision, data = ctx.scope(), await _latest(ctx), await _body(request)
    is_json = "json" in request.headers.get("content-type", "").lower()
    document = await _document(data, is_json=is_json)
    async with _naming_lines(b"" if is_json else data):
        agent = await asyncio.to_thread(agents.parse, name, document)
        if not dry_run:
            return await _live(scope, await agents.put(scope, agent, _parameter_checks), name)
        effective = await agents.check_sent(revision, agent, _parameter_checks)
    view = _view(revision, effective).model_copy(update={"version": None, "origin": "tenant"})
    return await _detail(scope, revision, view, agent, effective)


@router.delete("/agents/{name}")
async def remove_agent(ctx: Admin, name: str) -> AgentDetail:
    """Remove the tenant's agent, so that the project's agent of that name applies again.

    The removed agent's versions are kept.
    """
    return await _live(ctx.scope(), await agents.remove(ctx.scope(), name), name)


@router.get("/agents/{name}/versions")
async def list_agent_versions(ctx: Admin, name: str) -> Page[AgentVersionView]:
    """List the tenant's and the project's versions of an agent, newest first."""
    if not (versions := await agents.history(ctx.scope(), name)):
        raise _missing(await _latest(ctx), name)
    return Page(await asyncio.to_thread(list, map(_version_view, versions)))


@router.post("/agents/{name}/rollback")
async def roll_back_agent(ctx: Admin, name: str, body: AgentRollback) -> AgentDetail:
    """Validate an earlier version again, and store a copy as the tenant's live version."""
    chosen = await agents.stored(scope := ctx.scope(), name, body.version, body.origin)
    return await _live(scope, await agents.put(scope, chosen, _parameter_checks), name)


def _parameter_checks(revision: Revision) -> Strategies:
    # Imported late, because this loads every strategy.
    from stepwell.strategies.validation import parameter_checks

    return parameter_checks(revision)


async def _latest(ctx: RequestContext) -> Revision:
    return await ctx.platform.definitions.latest(ctx.scope().name)


async def _body(request: Request) -> bytes:
    data = b""
    async for chunk in request.stream():
        if len(data := data + chunk) > MAX_BYTES:
            raise TooLarge(f"An agent is at most {MAX_BYTES // 1024} KB.")
    if not data.strip():
        raise RequestError("The body is empty. Send the agent, as JSON or YAML.")
    return data


async def _document(data: bytes, *, is_json: bool) -> dict[str, Any]:
    try:
        document = await asyncio.to_thread(read_sent, data, _SENT, is_json=is_json)
    except ProjectError as error:
        raise RequestError(error.message, code="invalid_agent") from None
    check_depth(document)
    return document


@asynccontextmanager
async def _naming_lines(yaml: bytes) -> AsyncIterator[None]:
    """Add the line numbers of the YAML that was sent to any validation error."""
    try:
        yield
    except RequestError as error:
        problems = await asyncio.to_thread(with_lines, error.message.splitlines(), yaml, _SENT)
        raise type(error)("\n".join(problems), code=error.code) from None


def _view(revision: Revision, agent: Agent) -> AgentView:
    return AgentView(
        name=agent.name,
        description=agent.description,
        version=revision.agent_versions.get(agent.name),
        model=revision.model_of(agent).name,
        origin="tenant" if agent.name in revision.own_agents else "project",
        routable=agent.routable,
        file_types=None if may_read_files(revision, [agent]) else KNOWN_SUFFIXES,
    )


async def _live(scope: Scope, revision: Revision, name: str) -> AgentDetail:
    effective = revision.agents[name]
    written = revision.own_agents.get(name, effective)
    return await _detail(scope, revision, _view(revision, effective), written, effective)


async def _detail(
    scope: Scope, revision: Revision, view: AgentView, written: Agent, effective: Agent
) -> AgentDetail:
    definition = as_tenants_see(agents.body_of(written))
    return AgentDetail(
        **view.model_dump(),
        definition=definition,
        effective=as_tenants_see(agents.body_of(effective)),
        warnings=await _empty_bases(scope, effective),
        yaml=await asyncio.to_thread(_as_file, definition),
        has_file=view.name in revision.file_agents,
        nodes=await asyncio.to_thread(_nodes, written),
    )


def _version_view(version: AgentVersion) -> AgentVersionView:
    yaml = _as_file(version.definition) if version.definition else None
    return AgentVersionView(**dict(version), yaml=yaml)


def _as_file(definition: dict[str, Any]) -> str:
    keys = {key: value for key, value in definition.items() if key != "name"}
    for key in ("strategy", "prompt"):
        if list(keys.get(key, ())) == ["name"]:
            keys[key] = keys[key]["name"]
    return as_yaml(keys or {"description": ""})


def _nodes(agent: Agent) -> list[NodeView]:
    written = agent.strategy.parameters.get("nodes") if agent.strategy.name == "dag" else None
    try:
        nodes = TypeAdapter(dict[str, Node]).validate_python(written or {})
    except ValidationError:  # A strategy of the project has replaced the built-in `dag`.
        return []
    return [
        NodeView(id=id, after=it.needs, agent=it.agent, tool=it.tool) for id, it in nodes.items()
    ]


async def _empty_bases(scope: Scope, agent: Agent) -> list[str]:
    """Warn of the agent's knowledge bases that have no documents.

    This is not an error, because a base comes to exist with its first upload.
    """
    bases = [base.name for base in await documents.bases(scope)] if agent.knowledge else []
    return [
        f"knowledge: {name!r} has no documents yet. {nearest(name, bases) if bases else ''}".strip()
        for name in agent.knowledge
        if name not in bases
    ]


def _missing(revision: Revision, name: str) -> NotFound:
    problem = f"There is no agent {name[:200]!r}. {nearest(name[:200], revision.agents)}"
    return NotFound(problem, code="agent_not_found")
