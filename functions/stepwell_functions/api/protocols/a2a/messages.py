"""Converts an A2A message into a run request. Each part is used or refused, never dropped."""

import base64
import json
import mimetypes
from typing import Any, TypeVar

from a2a import types as a2a
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.struct_pb2 import Value
from pydantic import BaseModel, ValidationError

from stepwell.access.callers import Caller
from stepwell.errors import RequestError
from stepwell.runs.start import RunRequest
from stepwell.text import Json, key_path
from stepwell_functions.api.protocols.a2a.errors import Code, RpcError

Shape = TypeVar("Shape", bound=BaseModel)

_MAX_ID = 256


def check(message: a2a.Message) -> None:
    if not 0 < len(message.message_id) <= _MAX_ID:
        raise RequestError(f"message.messageId: is required, and has {_MAX_ID} characters at most.")
    if message.role != a2a.Role.ROLE_USER:
        raise RequestError("message.role: should be ROLE_USER.")
    if not message.parts or not all(part.WhichOneof("content") for part in message.parts):
        raise RequestError("message.parts: needs one or more, each with text, raw, url or data.")


def run_request(sent: a2a.SendMessageRequest, agent: str | None, caller: Caller) -> RunRequest:
    message = sent.message
    metadata = MessageToDict(sent.metadata) | MessageToDict(message.metadata)
    heeded = ["output_schema", *(["user", "context"] if caller.user is None else [])]
    text, others = text_of(message), [it for it in message.parts if not it.HasField("text")]
    if not text.strip() and others and all(part.HasField("data") for part in others):
        text, others = "\n".join(_json(part) for part in others), []
    files = [_attachment(part, n) for n, part in enumerate(others, 1)]
    fields = {
        "input": text if text.strip() or not files else "See what is attached.",
        "agent": agent,
        "session": message.context_id or None,
        "attachments": files,
    }
    return validated(RunRequest, fields | {key: metadata.get(key) for key in heeded})


def text_of(message: a2a.Message) -> str:
    return "\n".join(part.text for part in message.parts if part.HasField("text"))


def data_of(part: a2a.Part) -> Any:
    return MessageToDict(part.data)


def data_part(value: Any) -> a2a.Part:
    return a2a.Part(data=ParseDict(value, Value()), media_type="application/json")


def validated(shape: type[Shape], fields: Any) -> Shape:
    """Validate `fields`. An error never quotes the value, which may be huge or secret."""
    try:
        return shape.model_validate(fields)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        problem = first["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
        raise RequestError(f"{key_path(first['loc'])[:200] or 'message'}: {problem}.") from None


def _json(part: a2a.Part) -> str:
    """Serialize a data part with sorted keys.

    Protobuf keeps no order, and a retried message must produce the same request.
    """
    return json.dumps(data_of(part), ensure_ascii=False, sort_keys=True)


def _attachment(part: a2a.Part, number: int) -> Json:
    kind = "application/json" if part.HasField("data") else part.media_type
    name = part.filename or f"part-{number}{mimetypes.guess_extension(kind) or ''}"
    return {"name": name, "media_type": kind or None, **_source(part)}


def _source(part: a2a.Part) -> Json:
    if not part.HasField("url"):
        content = _json(part).encode() if part.HasField("data") else part.raw
        return {"data": base64.b64encode(content).decode()}
    for start, field in {"data:": "data", "s3://": "s3", "upl_": "upload"}.items():
        if part.url.startswith(start):
            return {field: part.url}
    raise RpcError(
        Code.CONTENT_TYPE_NOT_SUPPORTED,
        "A file is not fetched from the web. Send its bytes as `raw`, or give as its `url` "
        "an id from POST /v1/uploads.",
    )
