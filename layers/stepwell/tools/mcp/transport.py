"""The MCP transports: stdio, streamable HTTP and SSE.

Errors omit the URL, which may hold a secret.
"""

import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from stepwell.project.config import McpServer
from stepwell.tools.mcp.exchange import Peer
from stepwell.tools.mcp.process import command_for
from stepwell.tools.mcp.supervisor import supervised

_EXIT_SECONDS = 1


class HttpStatus(httpx2.RequestError):
    """An HTTP error status. The SDK would hide it and report a failure of the tool itself."""

    def __init__(self, status: int) -> None:
        super().__init__(f"it answered HTTP {status} {httpx2.codes.get_reason_phrase(status)}")
        self.status = status


@asynccontextmanager
async def transport(peer: Peer, *, sse: bool = False) -> AsyncIterator[Any]:
    url = peer.server.url
    if not url:
        async with stdio_client(_parameters(peer.server, peer.root), errlog=sys.stderr) as streams:
            yield streams
    elif sse:
        http = _http_client(peer, _check_sse_status)

        def given(*_: Any, **__: Any) -> httpx2.AsyncClient:
            return http

        async with sse_client(url, httpx_client_factory=given, max_sse_event_size=None) as streams:
            yield streams
    else:
        async with (
            _http_client(peer, _check_status) as http,
            streamable_http_client(
                url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams


def _http_client(peer: Peer, check: Callable[[httpx2.Response], Any]) -> httpx2.AsyncClient:
    """Make the HTTP client for a server.

    `check` inspects each response that auth does not handle.
    """

    async def unless_handled(response: httpx2.Response) -> None:
        if not (peer.auth and peer.auth.handles(response)):
            await check(response)

    return httpx2.AsyncClient(
        auth=peer.auth,
        headers={name: value.strip() for name, value in peer.server.headers.items()},
        timeout=httpx2.Timeout(None, connect=10),
        event_hooks={"response": [unless_handled]},
    )


async def _check_sse_status(response: httpx2.Response) -> None:
    if response.is_error:  # The SDK's own error would quote the address.
        raise HttpStatus(response.status_code)


async def _check_status(response: httpx2.Response) -> None:
    request, status = response.request, response.status_code
    if request.method != "POST" or request.headers.get("mcp-method") == "server/discover":
        return  # Older servers refuse these in all sorts of ways, and the SDK copes.
    # Many servers say 400, not 404, about a session that they have forgotten.
    forgotten = status == 400 and "mcp-session-id" in request.headers
    if forgotten or status in (401, 403, 429) or status >= 500:
        raise HttpStatus(status)


def _parameters(server: McpServer, root: Path) -> StdioServerParameters:
    cwd = root / (server.cwd or "")
    words, env = command_for(server, root, cwd)
    command, *args = supervised(words, _EXIT_SECONDS)
    return StdioServerParameters(command=command, args=args, env=env, cwd=cwd)
