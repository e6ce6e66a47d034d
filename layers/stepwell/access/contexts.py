"""A `context` may hold credentials, so each of its values is encrypted before it is stored.

Values are sealed one by one, so contexts can be merged and passed on without being opened. Sealing
is deterministic, so the answer cache and idempotency keys can still tell that two are equal.

The cipher is the SIV construction. An HMAC of the value, its name and its tenant authenticates the
value, and also seeds the SHAKE-256 stream that hides it. It is built from `hashlib` because `step`
opens contexts, and with litellm that function has no room for `cryptography`.
"""

import base64
import hashlib
import hmac
import json
import re
from collections.abc import Iterator
from typing import Any

from stepwell.errors import RunError
from stepwell.host import Host, Json
from stepwell.text import clean_json

_PREFIX = "sealed:v1:"
_SEALED = re.compile(rf"{_PREFIX}(?:[\w-]{{4}}){{10,}}(?:[\w-]{{3}}=|[\w-]{{2}}==)?", re.ASCII)
_TAG_BYTES = 32
_S3_OBJECT = {"bucket", "key", "uri", "event", "version", "size", "etag"}
_CREDENTIAL = re.compile(
    r"token|secret|passw|passphrase|credential|cookie|jwt|bearer|authorization"
    r"|(?:api|access|private).?key|^key$|(?:^|[\W_])auth$",
    re.IGNORECASE,
)


async def seal(host: Host, tenant: str, context: Json) -> Json:
    """A value that is sealed already stays as it is."""
    due = {name: value for name, value in context.items() if _needs_sealing(name, value)}
    if not due:
        return context
    key = await host.token_key()
    return context | {name: _encrypt(key, tenant, name, value) for name, value in due.items()}


async def unseal(host: Host, tenant: str, context: Json) -> Json:
    """A value that was stored in the clear stays as it is."""
    due = {name: value for name, value in context.items() if _is_sealed(value)}
    if not due:
        return context
    key = await host.token_key()
    return context | {name: _decrypt(key, tenant, name, value) for name, value in due.items()}


def credentials_in(value: Any, name: str = "") -> Iterator[str]:
    """The strings of an open context that their names mark as credentials, less any `Bearer`."""
    match value:
        case dict():
            for key, item in value.items():
                yield from credentials_in(item, name if _CREDENTIAL.search(name) else key)
        case list():
            for item in value:
                yield from credentials_in(item, name)
        case str() if _CREDENTIAL.search(name):
            yield re.sub(r"(?i)^(?:bearer|basic) ", "", value)


def _is_sealed(value: Any) -> bool:
    return isinstance(value, str) and bool(_SEALED.fullmatch(value))


def _needs_sealing(name: str, value: Any) -> bool:
    """The object that triggered a run stays readable, since notifications name it."""
    is_object = name == "s3" and isinstance(value, dict) and "uri" in value
    return not _is_sealed(value) and not (is_object and value.keys() <= _S3_OBJECT)


def _encrypt(key: str, tenant: str, name: str, value: Any) -> str:
    plain = json.dumps(clean_json(value), separators=(",", ":")).encode()
    tag = _tag(key, tenant, name, plain)
    return _PREFIX + base64.urlsafe_b64encode(tag + _xor_stream(key, tag, plain)).decode()


def _decrypt(key: str, tenant: str, name: str, sealed: str) -> Any:
    data = base64.urlsafe_b64decode(sealed.removeprefix(_PREFIX))
    tag = data[:_TAG_BYTES]
    plain = _xor_stream(key, tag, data[_TAG_BYTES:])
    if not hmac.compare_digest(tag, _tag(key, tenant, name, plain)):
        raise RunError(
            f"context.{name[:200]} can't be decrypted. It was sealed under another token key, "
            "name or tenant. Give the value again.",
            code="context_unreadable",
        )
    return json.loads(plain)


def _tag(key: str, tenant: str, name: str, plain: bytes) -> bytes:
    message = json.dumps([tenant, name]).encode() + b"\n" + plain
    return hmac.digest(_subkey(key, "tag"), message, "sha256")


def _xor_stream(key: str, tag: bytes, data: bytes) -> bytes:
    stream = hashlib.shake_256(_subkey(key, "stream") + tag).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))


def _subkey(key: str, purpose: str) -> bytes:
    return hmac.digest(key.encode(), f"stepwell context 1 {purpose}".encode(), "sha256")
