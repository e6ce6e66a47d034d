"""Sends the client's HTTP requests, and retries only those that cannot take effect twice.

A route is written like `GET /v1/runs/{}`. The positional arguments after it are escaped and put in
place of its braces.
"""

import uuid
from collections.abc import AsyncGenerator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic_core import PydanticSerializationError, to_jsonable_python

from stepwell.client import presigned
from stepwell.client.failures import Backoff, error_of, json_object
from stepwell.client.results import Result
from stepwell.errors import RequestError
from stepwell.text import Json, check_identifiers, clean_json

R = TypeVar("R", bound=Result)

LARGEST_PAGE = 1000


class Page(Result):
    items: list[Any]
    next: str | None = None


@dataclass(frozen=True)
class Wire:
    """An HTTP connection to the API, and the tenant that its requests name."""

    http: httpx.AsyncClient
    tenant: str | None = None

    async def call(self, kind: type[R], route: str, *names: str, **options: Any) -> R:
        """Send a request, and parse its reply as `kind`. `options` are passed to `send`."""
        return kind.of(await self.request(*_resolve(route, names), **options))

    async def pages(
        self, kind: type[R], route: str, *names: str, limit: int | None = None, **query: Any
    ) -> AsyncGenerator[R, None]:
        """Yield up to `limit` items of a list, fetching each page only when it is needed."""
        count, params = 0, given(**query, limit=limit and min(limit, LARGEST_PAGE))
        while True:
            page = await self.call(Page, route, *names, params=params)
            for item in page.items:
                yield kind.of(item)
                if (count := count + 1) == limit:
                    return
            if not page.next:
                return
            params["cursor"] = page.next

    async def download(self, route: str, *names: str, **query: Any) -> bytes:
        """Return a route's bytes. For a large file, the API redirects to a presigned URL."""
        method, path = _resolve(route, names)
        response = await self.send(method, path, params=given(**query), may_redirect=True)
        if response.next_request:
            return await presigned.get(response.next_request.url)
        return response.content

    async def pieces(self, route: str, *names: str, **query: Any) -> AsyncGenerator[bytes, None]:
        """Yield a download in chunks.

        It is never retried, since the caller may have used a part.
        """
        self._check_open()
        params = self._query(given(**query))
        try:
            async with self.http.stream(*_resolve(route, names), params=params) as response:
                if not response.is_success:
                    await response.aread()
                    raise error_of(response)
                async for piece in response.aiter_bytes():
                    yield piece
        except httpx.RequestError as error:
            raise error_of(error) from error

    def stream(
        self, route: str, *names: str, headers: Mapping[str, str]
    ) -> AbstractAsyncContextManager[httpx.Response]:
        self._check_open()
        return self.http.stream(*_resolve(route, names), params=self._query({}), headers=headers)

    async def request(self, method: str, path: str, **options: Any) -> Json:
        response = await self.send(method, path, **options)
        if body := json_object(response):
            return body
        raise error_of(response)

    async def send(
        self,
        method: str,
        path: str,
        *,
        params: Json | None = None,
        json: Any = None,
        repeatable: bool = False,
        may_redirect: bool = False,
        **options: Any,
    ) -> httpx.Response:
        """Send a request, with retries, and return the successful response.

        A GET and a request with an idempotency key count as `repeatable` without being marked.
        With `may_redirect`, a redirect is returned too. It is never followed here.
        """
        self._check_open()
        url = httpx.URL(path)
        url = url.copy_merge_params(query) if (query := self._query(params or {})) else url
        request = self.http.build_request(method, url, json=_plain(json), **options)
        is_safe = repeatable or request.method == "GET" or "idempotency-key" in request.headers
        backoff = Backoff(repeatable=is_safe)
        while True:
            try:
                response = await self.http.send(request)
            except httpx.RequestError as error:
                await backoff.pause_or_raise(error)
                continue
            if response.is_success or (may_redirect and response.next_request):
                return response
            await backoff.pause_or_raise(response)

    def _query(self, params: Json) -> Json:
        query: Json = _plain(given(tenant=self.tenant) | params)
        return query

    def _check_open(self) -> None:
        if self.http.is_closed:
            raise RequestError("This client is closed. Make another.", code="client_closed")


def given(**fields: Any) -> Json:
    """Return the keyword arguments that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def keyed(idempotency_key: str | None) -> dict[str, str]:
    """Return an Idempotency-Key header, with a random key by default, to make retries safe."""
    key = idempotency_key or str(uuid.uuid4())
    if not (key.isascii() and key.isprintable() and key == key.strip()):
        raise RequestError("idempotency_key: must be printable ASCII, with no space at either end.")
    return {"idempotency-key": key}


def _resolve(route: str, names: tuple[str, ...]) -> tuple[str, str]:
    """Return a route's method and path.

    Dots in names are escaped too, because a name such as `..` would otherwise lead to another
    route.
    """
    method, path = route.split(" /")
    quoted = (quote(name, safe="", errors="surrogatepass").replace(".", "%2E") for name in names)
    return method, path.format(*quoted)


def _plain(value: Any) -> Any:
    try:
        check_identifiers(value)
        return to_jsonable_python(clean_json(value))
    except PydanticSerializationError as error:
        raise RequestError(f"The request can't be sent as JSON. {error}.") from None
    except ValueError as error:
        raise RequestError(f"{error}.") from None
