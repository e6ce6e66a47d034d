"""Lists an MCP server's tools, adding a tool for each of its prompts and two for its resources."""

import json
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types import METHOD_NOT_FOUND, Prompt, Tool

from stepwell.models.prompt.toolspecs import offer
from stepwell.project.schemas import check_schema
from stepwell.text import Json, clean, clean_json
from stepwell.tools.binding import hide
from stepwell.tools.mcp.exchange import Peer
from stepwell.tools.mcp.resources import resource_tools
from stepwell.tools.spec import ToolResult, ToolSpec

Lister = Callable[..., Awaitable[Any]]

logger = logging.getLogger(__name__)


async def offered(client: Client, peer: Peer) -> list[ToolSpec]:
    tools = [_tool(peer, tool) for tool in await _tools(client)]
    own = {spec.name: spec for spec in tools if _usable(spec)}
    added = [spec for spec in await _added(client, peer) if spec.name not in own]
    return [_bound(peer, spec) for spec in (*own.values(), *added)]


async def every_page(lister: Lister, field: str) -> list[Any]:
    items: list[Any] = []
    seen: set[str | None] = set()
    cursor = None
    while cursor not in seen:  # The last page leads back to None, and a faulty one to itself.
        seen.add(cursor)
        page = await lister(cursor=cursor)
        items += getattr(page, field)
        cursor = page.next_cursor or None
    return items


async def list_resources(client: Client) -> ToolResult:
    found = [
        *await _optional(every_page(client.list_resources, "resources")),
        *await _optional(every_page(client.list_resource_templates, "resource_templates")),
    ]
    shown = {"uri", "uri_template", "name", "description", "mime_type"}
    entries = (clean_json(item.model_dump(include=shown, exclude_none=True)) for item in found)
    return ToolResult("\n".join(json.dumps(entry, ensure_ascii=False) for entry in entries))


async def _tools(client: Client) -> list[Tool]:
    try:
        return await every_page(client.list_tools, "tools")
    except MCPError as error:
        if error.code == METHOD_NOT_FOUND and not client.server_capabilities.tools:
            return []
        raise


async def _added(client: Client, peer: Peer) -> list[ToolSpec]:
    has, specs = client.server_capabilities, []
    if has.prompts:
        prompts = await _optional(every_page(client.list_prompts, "prompts"))
        specs += [_prompt(peer, prompt) for prompt in prompts]
    # Bound servers get no resource tools, since a model could put another user's value in a URI.
    if has.resources and not peer.server.bind.arguments and await _has_resources(client):
        specs += resource_tools(peer.source, peer.server)
    return specs


async def _has_resources(client: Client) -> bool:
    """Check for resources by listing them, since SDKs declare the capability even without any."""
    page = await _optional(client.list_resources())
    if page and (page.resources or page.next_cursor):
        return True
    templates = await _optional(client.list_resource_templates())
    return bool(templates and templates.resource_templates)


async def _optional(listing: Awaitable[Any]) -> Any:
    """Treat a failure to list prompts or resources as an empty list, so the tools stay usable."""
    try:
        return await listing
    except (ConnectionClosedError, SessionNotFoundError):
        raise
    except (MCPError, ValueError) as error:
        if getattr(error, "code", None) != METHOD_NOT_FOUND:
            logger.warning("Left out an MCP server's prompts or resources: %.200s", error)
        return []


def _tool(peer: Peer, tool: Tool) -> ToolSpec:
    hints = tool.annotations
    cache = peer.server.cache if hints and hints.read_only_hint else None
    return ToolSpec(
        name=clean(f"{peer.source}/{tool.name}"),
        description=clean(tool.description or tool.title or ""),
        parameters=clean_json(tool.input_schema),
        idempotent=bool(hints and (hints.read_only_hint or hints.idempotent_hint)),
        cache=cache.seconds if cache else None,
        cache_shared=bool(cache and cache.shared),
        timeout=peer.server.timeout,
        adapter="mcp",
    )


def _prompt(peer: Peer, prompt: Prompt) -> ToolSpec:
    arguments = prompt.arguments or []
    properties = {a.name: {"type": "string", "description": a.description or ""} for a in arguments}
    required = [argument.name for argument in arguments if argument.required]
    schema = {"type": "object", "properties": properties, "required": required}
    return ToolSpec(
        name=clean(f"{peer.source}/prompt_{prompt.name}"),
        description=clean(f"Get a prompt. {prompt.description or prompt.title or ''}".strip()),
        parameters=clean_json(schema | {"additionalProperties": False}),
        idempotent=True,
        timeout=peer.server.timeout,
        adapter="mcp",
        settings={"method": "prompts/get", "prompt": clean(prompt.name)},
    )


def _bound(peer: Peer, spec: ToolSpec) -> ToolSpec:
    """Hide from a tool's schema those of the server's bound arguments that the tool takes."""
    bind = peer.server.bind
    flat: Json = offer(spec)["function"]["parameters"] if bind.arguments else {}
    if not (names := [name for name in bind.arguments if name in flat["properties"]]):
        return spec
    nested = any(key in spec.parameters for key in ("$ref", "allOf", "anyOf", "oneOf"))
    shown = hide(flat if nested else spec.parameters, bind)
    return replace(spec, parameters=shown, settings=spec.settings | {"bound": names})


def _usable(spec: ToolSpec) -> bool:
    try:
        check_schema(spec.parameters)
    except ValueError as error:
        logger.warning("Left out the MCP tool %s: %s", spec.name, error)
        return False
    return True
