"""The tools that a caller is offered: one for each agent, and a few for runs and knowledge."""

import re
from hashlib import sha256
from typing import Any

from mcp_types import ListToolsResult, PaginatedRequestParams, Tool, ToolAnnotations

from stepwell.memory.knowledge import documents
from stepwell.project.config import Agent
from stepwell.text import Json
from stepwell_functions.api.protocols.mcp.caller import Context, McpCaller, mcp_caller
from stepwell_functions.api.protocols.mcp.results import result_schema


def _object(*required: str, **properties: Json) -> Json:
    shape = {"type": "object", "properties": properties, "additionalProperties": False}
    return shape | {"required": [*required]}


def _text(description: str) -> Json:
    return {"type": "string", "description": description}


_RUN = _text("The `run` of an earlier result.")
_FILE = _object(
    "name",
    name=_text("Such as invoice.pdf."),
    media_type=_text("If the name does not say."),
    data=_text("The file, in base64."),
    upload=_text("In place of data: the id of an upload."),
    s3=_text("In place of data: an s3:// address."),
)
_ASKING: dict[str, Any] = {
    "input": _text("What to say to the agent."),
    "session": _text("The `session` of an earlier result, to go on with that conversation."),
    "attachments": {"type": "array", "items": _FILE},
}
_OUTPUT_SCHEMA = {"type": "object", "description": "A JSON Schema, if the answer must fit one."}

GET_RUN = Tool(
    name="get_run",
    description="Wait for a run that has not ended, and get its answer or what it waits for.",
    input_schema=_object("run", run=_RUN),
    output_schema=result_schema(),
    annotations=ToolAnnotations(read_only_hint=True),
)
DECIDE_RUN = Tool(
    name="decide_run",
    description="Pass on the user's decision about one of a run's `pending` items, and wait for "
    "the run. Ask the user first: never decide for them.",
    input_schema=_object(
        "run",
        "id",
        "approve",
        run=_RUN,
        id=_text("That of the pending item."),
        approve={"type": "boolean", "description": "True to allow the call, or to answer."},
        answer={"description": "To a question. It must fit the item's `details.schema`."},
        arguments={"type": "object", "description": "Used in place of the call's own."},
        reason=_text("Why not. The agent is told."),
    ),
    output_schema=result_schema(),
    annotations=ToolAnnotations(destructive_hint=True, idempotent_hint=True),
)
CANCEL_RUN = Tool(
    name="cancel_run",
    description="Stop a run. One that has ended stays as it is.",
    input_schema=_object("run", run=_RUN),
    output_schema=result_schema(),
    annotations=ToolAnnotations(destructive_hint=True, idempotent_hint=True),
)
SEARCH_KNOWLEDGE = Tool(
    name="search_knowledge",
    description="Find passages in the knowledge bases, each with its citation.",
    input_schema=_object(
        "query",
        query={"type": "string", "pattern": r"\S"},
        base=_text("One base to search, in place of all."),
        limit={"type": "integer", "minimum": 1, "maximum": 100, "default": 10},
    ),
    annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False),
)
OWN = {tool.name: tool for tool in (GET_RUN, DECIDE_RUN, CANCEL_RUN, SEARCH_KNOWLEDGE)}


async def list_tools(ctx: Context, params: PaginatedRequestParams | None) -> ListToolsResult:
    client, tools = mcp_caller(ctx), [GET_RUN]
    if client.may_act:
        tools = [
            *map(tool_of, (await agents_for(client)).values()),
            GET_RUN,
            DECIDE_RUN,
            CANCEL_RUN,
        ]
    if client.may_read_knowledge and (bases := await documents.bases(client.scope())):
        about = f"{SEARCH_KNOWLEDGE.description} Bases: {', '.join(it.name for it in bases)}."
        tools.append(SEARCH_KNOWLEDGE.model_copy(update={"description": about}))
    return ListToolsResult(tools=tools)


async def agents_for(client: McpCaller) -> dict[str, Agent]:
    """Return the agents that the caller may use, keyed by their tool names."""
    agents = (await client.revision()).agents
    return {tool_name(name): agents[name] for name in sorted(agents) if client.caller.may_use(name)}


def tool_of(agent: Agent) -> Tool:
    shaping = {} if agent.output_schema else {"output_schema": _OUTPUT_SCHEMA}
    return Tool(
        name=tool_name(agent.name),
        title=agent.name,
        description=agent.description or f"Ask the agent {agent.name}.",
        input_schema=_object("input", **_ASKING, **shaping),
        output_schema=result_schema(agent.output_schema),
    )


def tool_name(agent: str) -> str:
    """Return an agent's tool name.

    This is the agent's own name, with a hash added if that is reserved or has to be changed for
    models to accept it.
    """
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", agent)[:64]
    if plain == agent and agent not in OWN:
        return agent
    return f"{plain[:55]}_{sha256(agent.encode()).hexdigest()[:8]}"
