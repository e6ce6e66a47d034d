"""Makes one HTTP request for a tool, with limits on time and size.

`ToolError` means that the request had no effect, and `ToolboxLost` that it may have arrived. Each
request opens a new connection, because a connection that died while Lambda had frozen the function
would look like a lost call.
"""

import asyncio
import ssl
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import cache

import httpx

from stepwell.errors import ToolError
from stepwell.host import ToolboxLost
from stepwell.tools.http import guard

MAX_BYTES = 2_000_000
MAX_REDIRECTS = 8
_CONNECT_SECONDS = 10
_TEXT_TYPES = ("text/", "json", "xml", "yaml", "javascript", "urlencoded")


@dataclass(frozen=True)
class Reply:
    head: httpx.Response  # The status and headers.
    body: bytes
    is_cut: bool

    @property
    def media_type(self) -> str:
        return str(self.head.headers.get("content-type", "")).partition(";")[0].strip().lower()

    @property
    def status(self) -> str:
        return f"HTTP {self.head.status_code} {self.head.reason_phrase}".strip()

    @property
    def note(self) -> str:
        return f"\n[Only the first {MAX_BYTES:,} bytes were read.]" if self.is_cut else ""

    @property
    def text(self) -> str:
        if self.body and not is_text(self.head):
            return f"[The response is {self.media_type}, which is not text.]"
        return self.body.decode(self.head.encoding or "utf-8", "replace") + self.note


def is_text(response: httpx.Response) -> bool:
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    # The types of Office's files have "xml" in their names.
    return not kind or ("openxml" not in kind and any(word in kind for word in _TEXT_TYPES))


def connector() -> httpx.AsyncBaseTransport:
    """Return a transport for an address that the operator configured. It has no guard."""
    return httpx.AsyncHTTPTransport(_tls(), limits=httpx.Limits(max_keepalive_connections=0))


def guarded(allow: Sequence[str]) -> httpx.AsyncBaseTransport:
    """Return a transport for untrusted URLs, which reaches only public or allowed addresses."""
    return guard.Guard(allow, guard.resolve, connector())


async def exchange(
    request: httpx.Request,
    transport: httpx.AsyncBaseTransport,
    seconds: float,
    *,
    auth: httpx.Auth | None = None,
    roam: bool = False,
    most: int = MAX_BYTES,
    most_binary: int | None = None,
) -> Reply:
    """Send a request, and read up to `most` bytes of the response, or `most_binary` if not text.

    A GET or HEAD follows redirects within its origin, or to any origin if `roam` is set.
    """
    host = request.url.host
    request.headers.setdefault("User-Agent", "Stepwell")
    request.headers["Accept-Encoding"] = "gzip"
    limits = httpx.Timeout(None, connect=min(_CONNECT_SECONDS, seconds / 2))
    request.extensions["timeout"] = limits.as_dict()
    try:
        async with asyncio.timeout(seconds), httpx.AsyncClient(transport=transport) as client:
            return await _follow(client, request, auth, roam, most, most_binary or most)
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise ToolError(f"{host} could not be reached: {str(error) or 'no answer'}.") from None
    # These errors' messages may quote a key.
    except (httpx.LocalProtocolError, httpx.UnsupportedProtocol):
        raise ToolError(f"The request to {host} is not valid HTTP, and was not sent.") from None
    except TimeoutError:
        raise ToolboxLost(f"{host} did not answer within {seconds:g} seconds") from None
    except (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError, UnicodeError) as error:
        raise ToolboxLost(f"{host} gave no whole answer ({type(error).__name__})") from None


async def _follow(
    client: httpx.AsyncClient,
    request: httpx.Request,
    auth: httpx.Auth | None,
    roam: bool,
    most: int,
    most_binary: int,
) -> Reply:
    for _ in range(MAX_REDIRECTS + 1):
        async with aclosing(await client.send(request, stream=True, auth=auth)) as response:
            onward = response.next_request if request.method in ("GET", "HEAD") else None
            if not onward or not (roam or _origin(onward.url) == _origin(request.url)):
                return await _read(response, most if is_text(response) else most_binary)
        request = onward
    raise ToolError(f"{request.url.host} redirected more than {MAX_REDIRECTS} times.")


async def _read(response: httpx.Response, most: int) -> Reply:
    if "," in response.headers.get("content-encoding", ""):  # One chunk could fill the memory.
        raise httpx.DecodingError("The body is compressed more than once.")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk[: most + 1]
        if len(body) > most:
            break
    return Reply(response, bytes(body[:most]), is_cut=len(body) > most)


def _origin(url: httpx.URL) -> tuple[str, bytes]:
    return url.scheme, url.netloc


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()
