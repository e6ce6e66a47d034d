"""Reads the entries of a server's tool list one at a time.

The SDK would reject a whole page for one malformed entry. So the SDK is given only the little that
it needs of each tool, and the entries themselves travel past it in the page's `_meta`.
"""

from typing import Any

from mcp_types import ListToolsResult

from stepwell.project.dialects import literal
from stepwell.project.schemas import standard_schema
from stepwell.text import Json, clean, clean_json

_ENTRIES = "stepwell/entries"


async def shield_tool_entries(message: Any, call_next: Any) -> Any:
    """The client's middleware, which sees each result before the SDK validates it."""
    result = await call_next(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    tools = [_for_the_sdk(entry) for entry in result["tools"] if name_of(entry)]
    return {**result, "tools": tools, "_meta": {_ENTRIES: result["tools"]}}


def of(page: ListToolsResult) -> list[Any]:
    return list((page.meta or {}).get(_ENTRIES, ()))


def name_of(entry: Any) -> str | None:
    name = entry.get("name") if isinstance(entry, dict) else None
    return name if isinstance(name, str) and name and name == clean(name) else None


def description_of(entry: Json) -> str:
    texts = (entry.get("description"), entry.get("title"))
    return clean(next((text for text in texts if text and isinstance(text, str)), ""))


def has_hint(entry: Json, hint: str) -> bool:
    hints = entry.get("annotations")
    return isinstance(hints, dict) and literal(hints.get(hint)) is True


def parameters_of(entry: Json) -> Json:
    """Return the tool's schema as JSON Schema 2020-12, or raise ValueError."""
    given = _input_schema(entry)
    if not isinstance(given, dict):
        raise ValueError("its inputSchema is not an object")
    # Arguments are always an object, so the root can't be null whatever it says.
    schema = standard_schema(clean_json({key: given[key] for key in given if key != "nullable"}))
    types = schema.pop("type", "object")
    if "object" not in (types if isinstance(types, list) else [types]):
        raise ValueError(f"its inputSchema has the type {types!r}, but arguments are an object")
    return {"type": "object", **schema}


def _input_schema(entry: Json) -> Any:
    """Return the schema under any of its usual names. A tool without arguments may have none."""
    schema = entry.get("inputSchema") or entry.get("input_schema") or entry.get("parameters")
    return literal(schema) or {}


def _for_the_sdk(entry: Json) -> Json:
    """Keep what the SDK needs in order to repeat `x-mcp-header` arguments as headers."""
    given = _input_schema(entry)
    schema = given if isinstance(given, dict) else {}
    fields = schema.get("properties")
    named = fields.items() if isinstance(fields, dict) else ()
    rest = {key: value for key, value in schema.items() if key not in ("$schema", "required")}
    properties = {name: field for name, field in named if isinstance(field, dict)}
    return {
        "name": entry["name"],
        "inputSchema": rest | {"type": "object", "properties": properties},
    }
