"""Converts pending decisions into MCP elicitations, and their answers back into decisions.

`requestState` only identifies a run. It is not signed, because it grants nothing: `RunService`
checks the caller's rights each time that it is used.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mcp.shared.exceptions import MCPError
from mcp_types import (
    INVALID_PARAMS,
    ElicitationCapability,
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitRequestURLParams,
    ElicitResult,
    InputRequests,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from stepwell.runs.decisions import Decision
from stepwell.runs.views import DecisionView, RunView
from stepwell.text import Json
from stepwell.tools.auth.pausing import KIND as LOGIN
from stepwell_functions.api.protocols.mcp.caller import Context, mcp_caller

_STATE = re.compile(r"(run_[0-9a-v]{24})\.dec_[0-9a-v]{24}")
_SIMPLE = ("string", "number", "integer", "boolean")
_ANSWER = "answer"  # The one field of a form whose answer is not an object.


@dataclass
class Answers:
    decisions: list[Decision] = field(default_factory=list)
    # Ids of decisions that will be settled when the person finishes logging in.
    logging_in: list[str] = field(default_factory=list)
    dismissed: bool = False


def state_of(run: RunView) -> str:
    return f"{run.id}.{run.pending[0].id}"


def run_in(state: str) -> str:
    if not (found := _STATE.fullmatch(state)):
        raise MCPError(INVALID_PARAMS, "requestState is not one that this server gave.")
    return found[1]


async def requests_for(ctx: Context, run: RunView) -> InputRequests:
    """Return an elicitation for each pending decision that this client can show and settle.

    Older protocol versions get none, because their answers could reach another instance of the API.
    """
    client = ctx.session.client_capabilities
    if ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS or not (client and client.elicitation):
        return {}
    theirs = [it for it in run.pending if await mcp_caller(ctx).service.may_approve(it)]
    requests = {it.id: elicitation(it, client.elicitation) for it in theirs}
    return {id: request for id, request in requests.items() if request}


def elicitation(pending: DecisionView, modes: ElicitationCapability) -> ElicitRequest | None:
    message, details = message_of(pending), pending.details
    if "url" in details:
        link = ElicitRequestURLParams(message=message, url=details["url"])
        return None if modes.url is None else ElicitRequest(params=link)
    form = _form(details.get("schema"))
    # A client that declares neither mode supports forms.
    if not form or (modes.form is None and modes.url is not None):
        return None
    return ElicitRequest(params=ElicitRequestFormParams(message=message, requested_schema=form))


def message_of(pending: DecisionView) -> str:
    call = f"{pending.tool} with {json.dumps(pending.arguments, ensure_ascii=False)}"
    if pending.kind == "unknown_outcome":
        return f"Nobody knows whether the call of {call} took effect. Make it again?"
    if not (message := pending.details.get("message")):
        return f"Allow the call of {call}?"
    if pending.kind not in ("question", LOGIN):  # Show the details, such as the code of a new tool.
        rest = {key: it for key, it in pending.details.items() if key != "message"}
        return f"{message}\n{json.dumps(rest, ensure_ascii=False, indent=2)}"
    source = pending.kind == "question" and pending.details.get("source")
    return f"{source} asks: {message}" if source else str(message)


def _form(schema: Json | None) -> Json | None:
    """Return the form for an answer's schema, or None if that needs more than flat fields."""
    if schema is None:
        return {"type": "object", "properties": {}}
    if "properties" not in schema:
        schema = {"properties": {_ANSWER: schema}, "required": [_ANSWER]}
    fields = {name: _typed(it) for name, it in schema["properties"].items()}
    if not all(map(_is_flat, fields.values())):
        return None
    return {"type": "object", "properties": fields, "required": schema.get("required", [])}


def _typed(schema: Json | bool) -> Json:
    if not isinstance(schema, dict):
        return {}
    is_words = "enum" in schema and all(isinstance(it, str) for it in schema["enum"])
    return {"type": "string", **schema} if is_words else schema


def _is_flat(schema: Json) -> bool:
    if schema.get("type") == "array":
        return bool({"enum", "anyOf"} & _typed(schema.get("items", False)).keys())
    return schema.get("type") in _SIMPLE


def read_answers(pending: Sequence[DecisionView], responses: Mapping[str, Any]) -> Answers:
    answers = Answers()
    for it in pending:
        if not isinstance(response := responses.get(it.id), ElicitResult):
            continue
        if response.action == "cancel":
            answers.dismissed = True
        elif response.action == "decline":
            answers.decisions.append(Decision(id=it.id, approve=False))
        elif it.kind == LOGIN:
            answers.logging_in.append(it.id)
        else:
            answer = _answer(it.details.get("schema"), response.content or {})
            answers.decisions.append(Decision(id=it.id, approve=True, answer=answer))
    return answers


def _answer(schema: Json | None, content: Json) -> Any:
    if schema is None:
        return None
    filled = {name: value for name, value in content.items() if value is not None}
    return filled if "properties" in schema else filled.get(_ANSWER)
