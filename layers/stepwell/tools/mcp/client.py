"""Lists and calls an MCP server's tools through the SDK.

After a broken connection, a call is sent again only if it is idempotent or certainly did not run.
"""

import asyncio

import httpx2
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from stepwell.errors import LoginNeeded, StepwellError
from stepwell.host import ToolboxLost
from stepwell.text import Json, clean
from stepwell.tools.mcp.connection import Connection, connect
from stepwell.tools.mcp.exchange import Inputs, LeftOut, Peer, Round
from stepwell.tools.mcp.listing import offered
from stepwell.tools.mcp.requests import send
from stepwell.tools.mcp.transport import HttpStatus
from stepwell.tools.spec import ToolResult, ToolSpec

CONNECT_SECONDS = 20


class _Broken(Exception):
    """The connection failed during a request."""

    def __init__(self, reason: str, *, may_have_run: bool) -> None:
        super().__init__(reason)
        self.may_have_run = may_have_run


async def list_tools(peer: Peer) -> tuple[list[ToolSpec], list[LeftOut]]:
    try:
        async with asyncio.timeout(max(peer.server.timeout, CONNECT_SECONDS)):
            try:
                return await _list_once(peer)
            except _Broken:
                return await _list_once(peer)
    except (_Broken, TimeoutError) as error:
        raise _down(peer.source, error) from None


async def call_tool(
    peer: Peer, spec: ToolSpec, arguments: Json, round: Round
) -> ToolResult | Inputs:
    may_have_run = False
    try:
        async with asyncio.timeout(spec.timeout + CONNECT_SECONDS):
            try:
                return await _call_once(peer, spec, arguments, round)
            except _Broken as first:
                may_have_run = first.may_have_run
                if may_have_run and not spec.idempotent:
                    raise
            return await _call_once(peer, spec, arguments, round)
    except TimeoutError:
        raise ToolboxLost(f"{spec.name} gave no answer in {spec.timeout:g} seconds.") from None
    except (_Broken, StepwellError) as error:
        if may_have_run or (isinstance(error, _Broken) and error.may_have_run):
            raise ToolboxLost(f"{spec.name} was cut off: {str(error).rstrip('.')}.") from None
        raise (_down(peer.source, error) if isinstance(error, _Broken) else error) from None


async def _list_once(peer: Peer) -> tuple[list[ToolSpec], list[LeftOut]]:
    async with connect(peer) as connection:
        client = await _client(peer.source, connection)
        try:
            return await offered(client, peer)
        except (MCPError, ValueError) as error:
            connection.retire()
            raise _Broken(_reason(error), may_have_run=False) from None


async def _call_once(
    peer: Peer, spec: ToolSpec, arguments: Json, round: Round
) -> ToolResult | Inputs:
    async with connect(peer) as connection:
        client = await _client(peer.source, connection, CONNECT_SECONDS - 3)
        try:
            async with asyncio.timeout(spec.timeout):
                return await send(client, peer, spec, arguments, round)
        except (ConnectionClosedError, SessionNotFoundError) as error:
            connection.retire()
            raise _Broken(_reason(error), may_have_run=not _never_arrived(error)) from None
        except MCPError as error:
            return ToolResult(clean(error.message), is_error=True)
        except (ValueError, RuntimeError):
            raise ToolboxLost(f"{spec.name} gave an answer that could not be read.") from None


async def _client(source: str, connection: Connection, seconds: float | None = None) -> Client:
    try:
        async with asyncio.timeout(seconds):
            return await connection.client()
    except LoginNeeded:
        raise
    except Exception as error:
        raise _down(source, error) from None


def _never_arrived(error: MCPError) -> bool:
    if isinstance(cause := error.__cause__, HttpStatus):
        return cause.status < 500
    unsent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
    return unsent or isinstance(error, SessionNotFoundError)


def _down(source: str, error: Exception) -> StepwellError:
    message = f"MCP server {source!r} is not available: {_reason(error)}."
    return StepwellError(clean(message), code="mcp_error")


def _reason(error: BaseException) -> str:
    match error:
        case BaseExceptionGroup():
            return _reason(error.exceptions[0])
        case ConnectionClosedError(__cause__=Exception() as cause):
            return _reason(cause)
        case ConnectionClosedError():
            return "it exited, or closed the connection"
        case TimeoutError():
            return "it gave no answer in time"
        case httpx2.LocalProtocolError() | httpx2.InvalidURL() | UnicodeError():
            return "its url or a header holds a character that HTTP does not allow"
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
