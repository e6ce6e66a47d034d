"""aiohttp's connections under httpx, whose own take three times the CPU for each streamed token.

Callers see only httpx's responses and errors.

Two things here have no public API in aiohttp, which is why pyproject.toml bounds its version.
`_read_nowait` gives the bytes that arrived before a connection broke, which every public read
withholds. `_Pool.__del__` replaces the finalizer that warns of sockets still open at exit.
"""

import asyncio
import ssl
import weakref
from collections.abc import AsyncGenerator, AsyncIterator
from functools import lru_cache

import aiohttp
import httpx
from yarl import URL

_HEADER_BYTES = 100 * 1024
_IDLE_SECONDS = 5
_TURNS_TO_HEAR = 4  # Turns of the event loop that the pool needs to notice a closed socket.


class Transport(httpx.AsyncBaseTransport):
    def __init__(self, tls: ssl.SSLContext, connect_seconds: float) -> None:
        pool = _Pool(ssl=tls, limit=0, use_dns_cache=False, keepalive_timeout=_IDLE_SECONDS)
        self._session = aiohttp.ClientSession(
            connector=pool,
            timeout=aiohttp.ClientTimeout(connect=connect_seconds),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_line_size=_HEADER_BYTES,
            max_field_size=_HEADER_BYTES,
        )
        # Without this, aiohttp warns of an unclosed session when the process exits.
        weakref.finalize(self, self._session.detach)
        self._life: AsyncGenerator[None, None] | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if not self._life:
            self._life = self._until_the_loop_ends()
            await anext(self._life)
        for _ in range(_TURNS_TO_HEAR):  # A server may have hung up while Lambda was frozen.
            await asyncio.sleep(0)
        try:
            response = await self._send(request)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise httpx.ConnectError(_reason(error)) from error
        except (aiohttp.ClientError, ValueError) as error:
            raise httpx.TransportError(_reason(error)) from error
        return httpx.Response(response.status, headers=response.raw_headers, stream=_Body(response))

    async def _send(self, request: httpx.Request) -> aiohttp.ClientResponse:
        return await self._session.request(
            request.method,
            _without_login(request.url),
            headers=request.headers.multi_items(),
            data=request.content,
            allow_redirects=False,
        )

    async def _until_the_loop_ends(self) -> AsyncGenerator[None, None]:
        """Closes the session at shutdown, when the event loop closes suspended generators."""
        async with self._session:
            yield


class _Pool(aiohttp.TCPConnector):
    def __del__(self, _warnings: object = None) -> None:
        """Skips aiohttp's warning of unclosed sockets, since a pool may last until exit."""


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        content = self._response.content
        try:
            while data := await content.readany():
                yield data
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            # What came before the break may be the whole reply, and `readany` withholds it.
            yield content._read_nowait(-1)
            raise httpx.ReadError(_reason(error)) from error

    async def aclose(self) -> None:
        self._response.release()  # Its connection is kept only if the body has ended.


@lru_cache(maxsize=256)
def _without_login(url: httpx.URL) -> URL:
    """The URL without its user and password, which httpx has already put in a header."""
    return URL(str(url.copy_with(userinfo=b"")), encoded=True)


def _reason(error: Exception) -> str:
    """aiohttp's own messages name the server's address, which may be a secret."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return str(error.certificate_error)
        case aiohttp.ClientConnectorError():
            return str(error.os_error)
        case aiohttp.ConnectionTimeoutError():
            return "it did not accept a connection in time"
        case aiohttp.ClientResponseError():
            return "its answer is not HTTP"
        case aiohttp.ClientPayloadError():
            return "its answer was cut short"
    return str(error)
