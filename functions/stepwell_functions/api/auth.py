"""What a request passes before its handler sees it. Its key is checked before its body is read."""

import json
import re
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, NoReturn
from urllib.parse import unquote_to_bytes

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders

from stepwell.access.callers import Caller
from stepwell.access.keyring import Keyring
from stepwell.errors import RequestError, Unauthorized, nearest
from stepwell.store import audit
from stepwell.text import check_identifiers, clean_json, key_path
from stepwell_functions.api.problems import Malformed, TooLarge

MAX_BODY_BYTES = 6 * 2**20  # Lambda's own limit.
MAX_DEPTH = 64
MAX_VALUES = 100_000  # Parsed, a body of empty lists is twenty times its size.
_MOST_MISTAKES = 10
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


class KeyedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def checked(request: Request) -> Response:
            audit.called_at(self._line(request))
            request.state.caller = await self._identify(request)
            _check_text(request)
            if self.body_field:
                request = _Parsed(request, _parse(await read_body(request)))
            try:
                return await handle(request)
            except RequestValidationError as invalid:
                mistakes = invalid.errors()[:_MOST_MISTAKES]
                raise RequestError(" ".join(map(self._explain, mistakes))) from None

        return checked

    def _line(self, request: Request) -> str:
        """A route does not know the prefix under which its router was included."""
        path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
        prefix = "/v1" if path.startswith("/v1/") else ""
        return f"{request.method} {prefix}{self.path.removeprefix(prefix)}"

    async def _identify(self, request: Request) -> Caller:
        """A browser's EventSource can't set a header, so a stream takes a token in its query."""
        keyring: Keyring = request.app.state.services.keyring
        is_a_stream = request.method == "GET" and self.path.endswith("/events")
        if is_a_stream and (token := request.query_params.get("token")):
            return await keyring.identify_token(token)
        return await keyring.identify(_key(request))

    def _explain(self, mistake: dict[str, Any]) -> str:
        """The value is never quoted, because it may be huge or a secret."""
        field = key_path(mistake["loc"][1:])[:200]
        if mistake["type"] == "extra_forbidden" and self.body_field:
            shape: Any = self.body_field.field_info.annotation
            return f"{field}: unknown field. {nearest(field, shape.model_fields)}"
        if mistake["type"] == "missing":
            return f"{field}: is required."
        message = mistake["msg"].removeprefix("Value error, ").removeprefix("Input ")
        return f"{field}: {message.rstrip('.')}."


class _Parsed(Request):
    """Hands FastAPI the body as JSON, whatever its content type: `curl -d` calls it a form."""

    def __init__(self, request: Request, document: dict[str, Any]) -> None:
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        super().__init__(request.scope, request.receive)
        self._document = document

    async def body(self) -> bytes:
        return b"{}"  # FastAPI only asks whether there is one.

    async def json(self) -> Any:
        return self._document


def _key(request: Request) -> str:
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not key.strip():
        raise Unauthorized("Send an API key, in the header `Authorization: Bearer KEY`.")
    return key.strip()


def _check_text(request: Request) -> None:
    """These name things, so a byte that can't be stored is refused: dropping it names another."""
    parts = {
        "The path": unquote_to_bytes(request.scope.get("raw_path") or request.scope["path"]),
        "The query": unquote_to_bytes(request.scope["query_string"]),
        "Idempotency-Key": request.headers.get("idempotency-key", "").encode("latin-1"),
    }
    for part, data in parts.items():
        if "\0" in _decode(data, part):
            raise Malformed(f"{part} must not contain a NUL.")


def _decode(data: bytes, part: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Malformed(f"{part} must be UTF-8, and byte {error.start} is not.") from None


async def read_body(request: Request, advice: str = "") -> bytes:
    too_large = TooLarge(f"The body is over {MAX_BODY_BYTES // 2**20} MB. {advice}".strip())
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return bytes(body)


def _parse(body: bytes) -> dict[str, Any]:
    document = _load(body)
    if not isinstance(document, dict):
        raise RequestError("The body must be a JSON object.")
    try:
        check_identifiers(document)
    except ValueError as error:
        raise RequestError(f"{error}.") from None
    return dict(clean_json(document))


def parse_json(body: bytes) -> Any:
    return clean_json(_load(body))


def _load(body: bytes) -> Any:
    try:
        return load_within_limits(body)
    except ValueError as error:
        raise Malformed(f"The body is not JSON. {error}.") from None


def load_within_limits(body: bytes) -> Any:
    """Raises ValueError if it is not JSON."""
    _check_breadth(body)
    try:
        document = json.loads(_decode(body, "The body"), parse_constant=_refuse_constant)
    except RecursionError:
        raise _too_deep() from None
    check_depth(document)
    return document


def _check_breadth(body: bytes) -> None:
    """Before it is parsed. Strings are taken out only if the marks in them could matter."""
    if _marks(body) > MAX_VALUES and _marks(_without_strings(body)) > MAX_VALUES:
        raise TooLarge(f"The body has over {MAX_VALUES:,} JSON values. Send bulk data as a file.")


def _marks(body: bytes) -> int:
    """One of these comes before each value."""
    return sum(map(body.count, (b",", b"[", b"{")))


def _without_strings(body: bytes) -> bytes:
    """A value brings two at most, with its key, so the rest can stay."""
    return _STRING.sub(b"", body, count=2 * MAX_VALUES + 2)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"It has no {name}")


def check_depth(document: Any) -> None:
    level: Sequence[Any] = [document] if isinstance(document, dict | list) else []
    for _ in range(MAX_DEPTH):
        inside = (item for it in level for item in (it.values() if isinstance(it, dict) else it))
        if not (level := [item for item in inside if isinstance(item, dict | list)]):
            return
    raise _too_deep()


def _too_deep() -> Malformed:
    return Malformed(f"The body is nested more than {MAX_DEPTH} levels deep.")
