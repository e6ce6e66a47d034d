"""Presents a run as an MCP tool result.

The text and the structured content are each complete, because a client may show only one.
"""

import json
from typing import Any, get_args

from mcp_types import CallToolResult, ContentBlock, ImageContent, ResourceLink, TextContent

from stepwell.runs import queries
from stepwell.runs.views import RunView, Status
from stepwell.text import Json
from stepwell_functions.api.protocols.files import inline_images
from stepwell_functions.api.protocols.mcp.caller import McpCaller
from stepwell_functions.api.protocols.mcp.elicitation import message_of
from stepwell_functions.api.protocols.mcp.resources import file_uri

_OUTPUT = "#/properties/output"
_FIELDS = {
    "run": {"type": "string"},
    "session": {"type": "string", "description": "Pass it again to go on with the conversation."},
    "status": {"type": "string", "enum": [*get_args(Status)]},
    "partial": {"type": "boolean", "description": "The answer was cut short by a limit."},
    "handed_to": {"type": "string", "description": "The agent that has the conversation now."},
    "files": {
        "type": "array",
        "items": {"type": "object"},
        "description": "The files that the run made, each with its `name` and `uri`.",
    },
    "pending": {"type": "array", "items": {"type": "object"}},
    "waits": {"type": "array", "items": {"type": "object"}},
    "error": {"type": "object"},
    "next": {"type": "string", "description": "What to do, if the run has not ended."},
}


def result_schema(output: Json | None = None) -> Json:
    """Return the JSON Schema of a result.

    The agent's output schema is nested as an optional field, because the run may not have answered
    yet.
    """
    answer = _nested(output) if output else {"description": "The answer, once there is one."}
    fields = _FIELDS | {"output": answer}
    return {"type": "object", "properties": fields, "required": ["run", "session", "status"]}


def _nested(schema: Any) -> Any:
    """Return the schema with its internal `$ref`s rewritten for its place under `output`."""
    if isinstance(schema, list):
        return [*map(_nested, schema)]
    if not isinstance(schema, dict) or isinstance(schema.get("$id"), str):
        return schema
    moved = {key: _nested(value) for key, value in schema.items()}
    if isinstance(ref := schema.get("$ref"), str) and ref.partition("/")[0] == "#":
        moved["$ref"] = _OUTPUT + ref[1:]
    return moved


async def result_of(client: McpCaller, run: RunView) -> CallToolResult:
    handed_to = await queries.handed_to(client.scope(run.tenant), run.id)
    facts = _facts(run, handed_to, await _advice(client, run))
    if run.files:
        facts["files"] = [
            file.model_dump() | {"uri": file_uri(client, run.id, file)} for file in run.files
        ]
    blocks = await _file_blocks(client, run) if run.finished_at else []
    answer = {"output": run.output} if run.status == "succeeded" else {}
    texts = [TextContent(text=text) for text in (_headline(run), _as_text(facts)) if text]
    return CallToolResult(
        content=[*texts, *blocks],
        structured_content=facts | answer,
        is_error=run.status in ("failed", "cancelled"),
    )


def _facts(run: RunView, handed_to: str | None, advice: str | None) -> Json:
    shown = {"id", "kind", "tool", "arguments", "details", "approvers", "expires_at"}
    facts = {
        "run": run.id,
        "session": run.session,
        "status": run.status,
        "partial": run.partial,
        "handed_to": handed_to,
        "pending": [it.model_dump(mode="json", include=shown) for it in run.pending],
        "waits": [it.model_dump(mode="json") for it in run.waits],
        "error": run.error and run.error.model_dump(),
        "next": advice,
    }
    return {name: fact for name, fact in facts.items() if fact}


async def _advice(client: McpCaller, run: RunView) -> str | None:
    if any([await client.service.may_approve(it) for it in run.pending]):
        return "Ask the user about each pending item, and call decide_run with what they say."
    if run.pending:
        return "Someone else has to decide. Tell the user, and call get_run later."
    if run.waits:
        return "Another service has to answer. Tell the user, and call get_run later."
    return None if run.finished_at else "Call get_run to go on waiting."


def _headline(run: RunView) -> str:
    if run.status == "succeeded":
        return _as_text(run.output)
    if run.finished_at:
        return f"The run failed. {run.error.message}" if run.error else "The run was cancelled."
    if run.pending:
        return "\n".join(["The run waits for a person.", *map(message_of, run.pending)])
    return " ".join(["The run has not ended yet.", *(wait.sentence() for wait in run.waits)])


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


async def _file_blocks(client: McpCaller, run: RunView) -> list[ContentBlock]:
    """Return the files that the run made: images inline while they fit, and links to the rest."""
    images = await inline_images(client.scope(run.tenant), run)
    return [
        ImageContent(data=images[file.id], mime_type=file.media_type)
        if file.id in images
        else ResourceLink(
            uri=file_uri(client, run.id, file),
            name=file.name,
            mime_type=file.media_type,
            size=file.size,
        )
        for file in run.files
    ]
