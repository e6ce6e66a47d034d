"""Turns an MCP server's question into a decision for a person, and the verdict into its answer."""

from stepwell.errors import ToolError
from stepwell.project.schemas import standard_schema
from stepwell.text import Json
from stepwell.tools.invocation import Resumption

_ACTIONS = {"approved": "accept", "denied": "decline", "expired": "cancel"}


def question(source: str, params: Json) -> Json:
    """Return the decision's details. They name the server, and any link must be http(s)."""
    details = {"source": source, "message": params["message"]}
    if params.get("mode") == "url":
        if not params["url"].lower().startswith(("https://", "http://")):
            raise ToolError(f"{source} asked a person to open a link that is not a web address.")
        return details | {"url": params["url"]}
    try:
        schema = standard_schema(params["requestedSchema"])
    except ValueError as error:
        raise ToolError(f"{source} asked for a form that can't be filled in: {error}") from None
    return details | ({"schema": schema} if schema.get("properties") else {})


def answer(params: Json, verdict: Resumption) -> Json:
    action = {"action": _ACTIONS[verdict.status]}
    if verdict.status != "approved" or params.get("mode") == "url":
        return action
    fields = params["requestedSchema"].get("properties", {})
    given = verdict.answer if isinstance(verdict.answer, dict) else {}
    values = {name: given.get(name, _default(field)) for name, field in fields.items()}
    return action | {"content": {name: v for name, v in values.items() if v is not None}}


def _default(field: Json | bool) -> object:
    return field.get("default") if isinstance(field, dict) else None
