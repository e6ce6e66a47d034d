"""AWS's side of a Bedrock call: its signature, its API model, and its binary event stream."""

import hashlib
import hmac
import json
import re
import struct
import zlib
from collections.abc import Iterator
from functools import cache
from typing import Any
from urllib.parse import quote

from stepwell.testing.turns import Fail
from stepwell.testing.wire import ModelRequest
from stepwell.text import Json

# A request that has this access key id must also use this value as its secret key.
KEY = "scripted"
_SIGNED = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<key>[^/]+)/(?P<scope>\d{8}/[a-z0-9-]+/bedrock/aws4_request),"
    r" ?SignedHeaders=(?P<names>[^,]+), ?Signature=(?P<signature>[0-9a-f]{64})"
)


def about_authorization(request: ModelRequest, data: bytes) -> Iterator[Fail]:
    header = request.headers.get("authorization", "")
    if re.fullmatch(r"Bearer \S+", header):
        return
    signed = _SIGNED.fullmatch(header)
    if signed is None or "x-amz-date" not in request.headers:
        message = "Authorization must be a bearer token, or a signature for the service 'bedrock'."
        yield Fail(403, message=message, code="IncompleteSignatureException")
    elif signed["key"] == KEY and signed["signature"] != _signature(request, data, signed):
        message = "The request signature we calculated does not match the signature you provided."
        yield Fail(403, message=message, code="InvalidSignatureException")


def _signature(request: ModelRequest, data: bytes, signed: re.Match[str]) -> str:
    """Signature Version 4, in which the path, as it was sent, is percent-encoded once more."""
    names = signed["names"].split(";")
    headers = "".join(f"{it}:{' '.join(request.headers.get(it, '').split())}\n" for it in names)
    payload = hashlib.sha256(data).hexdigest()
    canonical = "\n".join(["POST", quote(request.path), "", headers, signed["names"], payload])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    text = "\n".join(["AWS4-HMAC-SHA256", request.headers["x-amz-date"], signed["scope"], digest])
    key = f"AWS4{KEY}".encode()
    for part in (*signed["scope"].split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def about_parameters(parameters: Json, *, operation: str) -> Iterator[str]:
    """What is wrong by botocore's model of the API."""
    from botocore.validate import ParamValidator

    shape = _service().operation_model(operation).input_shape
    report = ParamValidator().validate(parameters, shape)
    if report.has_errors():
        yield report.generate_report()
    else:
        yield from _about_values(parameters, shape, path="")


@cache
def _service() -> Any:
    from botocore.session import Session

    return Session().get_service_model("bedrock-runtime")


def _about_values(value: Any, shape: Any, *, path: str) -> Iterator[str]:
    """The enumerations and upper limits, which botocore leaves to the service."""
    if shape.type_name == "structure" and not shape.is_document_type:
        for name, member in value.items():
            yield from _about_values(member, shape.members[name], path=f"{path}.{name}")
    elif shape.type_name == "list":
        for index, member in enumerate(value):
            yield from _about_values(member, shape.member, path=f"{path}.{index}")
    failed = f"Value at '{path[1:]}' failed to satisfy constraint: Member must"
    if "enum" in shape.metadata and value not in shape.metadata["enum"]:
        yield f"{failed} satisfy enum value set: {shape.metadata['enum']}"
    if "max" in shape.metadata and shape.type_name != "blob":
        size = value if isinstance(value, int | float) else len(value)
        if size > shape.metadata["max"]:
            yield f"{failed} be less than or equal to {shape.metadata['max']}"


def event(kind: str, payload: Json) -> bytes:
    return _frame({":message-type": "event", ":event-type": kind}, payload)


def exception(kind: str, message: str) -> bytes:
    return _frame({":message-type": "exception", ":exception-type": kind}, {"message": message})


def _frame(headers: dict[str, str], payload: Json) -> bytes:
    """Two lengths and their checksum, the headers, the payload, and the checksum of all that."""
    head = b""
    for name, value in (headers | {":content-type": "application/json"}).items():
        string_type = 7
        head += struct.pack(">B", len(name)) + name.encode()
        head += struct.pack(">BH", string_type, len(value)) + value.encode()
    body = json.dumps(payload).encode()
    frame = struct.pack(">II", 16 + len(head) + len(body), len(head))
    frame += struct.pack(">I", zlib.crc32(frame)) + head + body
    return frame + struct.pack(">I", zlib.crc32(frame))
