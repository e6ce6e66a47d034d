"""An MCP server's resources.

A model lists and reads them with two tools, or an agent attaches them.
"""

from typing import TYPE_CHECKING

from stepwell.project.config import McpServer
from stepwell.text import Json
from stepwell.tools.mcp.exchange import Inputs
from stepwell.tools.spec import ToolResult, ToolSpec

if TYPE_CHECKING:  # The toolbox imports this, and has no database driver.
    from stepwell.store.definitions import Revision

MAX_ATTACHED_CHARACTERS = 64_000


def resource_tools(source: str, server: McpServer) -> list[ToolSpec]:
    listing = ToolSpec(
        name=f"{source}/list_resources",
        description=f"List the resources of {source}, and the templates for URIs of others.",
        parameters={"type": "object", "properties": {}},
        idempotent=True,
        timeout=server.timeout,
        adapter="mcp",
        settings={"method": "resources/list"},
    )
    return [listing, reader(source, server)]


def reader(source: str, server: McpServer) -> ToolSpec:
    uri = {"type": "string", "description": "As listed, or a template with its {fields} filled in."}
    return ToolSpec(
        name=f"{source}/read_resource",
        description=f"Read a resource of {source}.",
        parameters={"type": "object", "properties": {"uri": uri}, "required": ["uri"]},
        idempotent=True,
        timeout=server.timeout,
        adapter="mcp",
        settings={"method": "resources/read"},
    )


def attached_uris(revision: "Revision", source: str) -> list[str]:
    entries = (e.partition("/") for agent in revision.file_agents.values() for e in agent.resources)
    return sorted({uri for owner, _, uri in entries if owner == source})


def attachment(read: ToolResult | Inputs) -> Json:
    """Convert a resource that was read to its stored form, which has `text` or `error`."""
    if isinstance(read, Inputs):
        return {"error": "It can't be read without a person or a model."}
    if read.is_error:
        return {"error": read.content[:500]}
    cut = "\n[The rest was cut.]" if len(read.content) > MAX_ATTACHED_CHARACTERS else ""
    return {"text": read.content[:MAX_ATTACHED_CHARACTERS] + cut}
