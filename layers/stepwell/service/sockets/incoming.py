"""Parses and validates the messages that a WebSocket client may send."""

import json
from typing import Annotated, Any, NoReturn

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictInt, ValidationError

from stepwell.errors import RequestError, nearest
from stepwell.runs.decisions import Decision
from stepwell.runs.start import Name, RunRequest
from stepwell.text import Json, check_identifiers, clean_json, key_path

_MAX_DEPTH = 64
_MAX_ID = 256


class Malformed(RequestError):
    code = "malformed_request"
    status = 400


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tenant: str | None = None


class Ping(Message):
    pass


class Start(Message):
    request: RunRequest
    idempotency_key: Name | None = None
    subscribe: StrictBool = True


class Subscribe(Message):
    run: Name
    after: Annotated[StrictInt, Field(ge=0, lt=2**31)] = 0


class Unsubscribe(Message):
    run: Name


class Decide(Message):
    run: Name
    decision: Decision


class Cancel(Message):
    run: Name


_TYPES = {it.__name__.lower(): it for it in (Ping, Start, Subscribe, Unsubscribe, Decide, Cancel)}


def read(text: str) -> tuple[str | int | None, Json]:
    """Return a message's id and its other fields, so that an error in those can carry the id."""
    try:
        document = json.loads(text.removeprefix("\ufeff"), parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise Malformed(f"The message is not JSON. {error}.") from None
    if not isinstance(document, dict):
        raise RequestError("The message must be a JSON object.")
    id = document.pop("id", None)
    if id is not None and (type(id) not in (str, int) or len(str(id)) > _MAX_ID):
        raise RequestError(f"id: use a whole number, or a string of up to {_MAX_ID} characters.")
    return id, document


def parse(document: Json) -> Message:
    if _is_deeper(document, _MAX_DEPTH):
        raise Malformed(f"The message is nested more than {_MAX_DEPTH} levels deep.")
    try:
        check_identifiers(document)
    except ValueError as error:
        raise RequestError(f"{error}.") from None
    fields = clean_json(document)
    if (kind := str(fields.pop("type", ""))[:100]) not in _TYPES:
        raise RequestError(f"type: there is no {kind!r}. {nearest(kind, _TYPES)}")
    try:
        return _TYPES[kind].model_validate(fields)
    except ValidationError as invalid:
        raise RequestError(" ".join(map(_explain, invalid.errors()[:10]))) from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"It has no {name}")


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inside = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(item, levels - 1) for item in inside)


def _explain(error: Any) -> str:
    """Describe a validation error without quoting the value, which may be huge or secret."""
    plain = {"missing": "is required", "extra_forbidden": "unknown field"}.get(error["type"])
    message = plain or error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{key_path(error['loc'])[:200]}: {message.rstrip('.')}."
