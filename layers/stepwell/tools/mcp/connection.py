"""A pool of MCP connections. Callers with the same `Peer.key` share one for as long as it works."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types import EmptyResult, Implementation, PingRequest

from stepwell.errors import LoginNeeded, StepwellError
from stepwell.tools.mcp.callbacks import callbacks
from stepwell.tools.mcp.entries import shield_tool_entries
from stepwell.tools.mcp.exchange import Peer
from stepwell.tools.mcp.transport import transport

MAX_KEPT = 64  # With bound headers there is one for each caller.
_PING_SECONDS = 2

_kept: dict[tuple[object, ...], "Connection"] = {}  # Ordered from least to most recently used.
_tasks: set[asyncio.Task[None]] = set()


class Connection:
    """One connection to a server.

    A dedicated task holds the SDK's client, which must be closed by the task that opened it.
    """

    def __init__(self, peer: Peer) -> None:
        self.is_piped = not peer.server.url  # True if all replies arrive on one long-lived stream.
        self._key = _key(peer)
        self._users = 0
        self._settled = asyncio.Event()
        self._client: Client | None = None
        self._failure: Exception = ConnectionError("the connection was closed")
        self._task = asyncio.create_task(self._hold(peer))
        _tasks.add(self._task)
        self._task.add_done_callback(_tasks.discard)

    @asynccontextmanager
    async def use(self) -> AsyncIterator["Connection"]:
        self._users += 1
        try:
            yield self
        finally:
            self._users -= 1
            if _kept.get(self._key) is not self or not self._client:
                self.close_if_idle()

    async def client(self) -> Client:
        await self._settled.wait()
        if self._client is None:
            raise self._failure
        return self._client

    def retire(self) -> None:
        """Remove this connection from the pool. It closes when its last caller is done."""
        if _kept.get(self._key) is self:
            del _kept[self._key]

    def close_if_idle(self) -> None:
        if not self._users:
            self.retire()
            self._task.cancel()

    async def answers(self) -> bool:
        try:
            async with asyncio.timeout(_PING_SECONDS):
                await (await self.client()).session.send_request(PingRequest(), EmptyResult)
        except MCPError as error:  # Newer servers have no ping, but a refusal is an answer too.
            return not isinstance(error, ConnectionClosedError)
        except Exception:
            return False
        return True

    async def _hold(self, peer: Peer) -> None:
        try:
            await self._try_each_way(peer)
        finally:
            self._client = None
            self.retire()
            self._settled.set()

    async def _try_each_way(self, peer: Peer) -> None:
        if peer.server.type == "sse":
            self._failure = await self._serve(peer, "legacy", sse=True)
            return
        # Some servers crash on the discovery request that "auto" sends first.
        for mode in ("auto", "legacy"):
            self._failure = await self._serve(peer, mode)
            if self._client or isinstance(self._failure, LoginNeeded | StepwellError):
                # It connected, or it needs something, such as a login, in any mode.
                return
        if peer.server.url and _is_refusal(self._failure):
            await self._serve(peer, "legacy", sse=True)

    async def _serve(self, peer: Peer, mode: str, *, sse: bool = False) -> Exception:
        """Open the connection and hold it. Returns the error that prevented or ended it."""
        self.is_piped |= sse
        try:
            async with Client(
                transport(peer, sse=sse),
                mode=mode,
                client_info=Implementation(name="stepwell", version="1"),
                validate_tool_results=False,
                middleware=[_complete_unless_told, shield_tool_entries],
                **callbacks(peer),
            ) as self._client:
                self._settled.set()
                await asyncio.Future()
        except Exception as error:
            return error
        return self._failure


@asynccontextmanager
async def connect(peer: Peer) -> AsyncIterator[Connection]:
    key = _key(peer)
    # Ping a stream before reusing it. If it failed during the call instead, there would be no
    # telling whether the tool had run.
    if (kept := _kept.get(key)) and kept.is_piped:
        async with kept.use():
            if not await kept.answers():
                kept.retire()
    connection = _kept.pop(key) if key in _kept else Connection(peer)
    _kept[key] = connection
    async with connection.use():
        _make_room()
        yield connection


async def close_all() -> None:
    tasks = [task for task in _tasks if task.get_loop() is asyncio.get_running_loop()]
    for task in tasks:
        if not task.cancelling():
            task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def _key(peer: Peer) -> tuple[object, ...]:
    return asyncio.get_running_loop(), *peer.key


def _make_room() -> None:
    loop = asyncio.get_running_loop()
    for connection in [kept for key, kept in _kept.items() if key[0] is loop][:-MAX_KEPT]:
        connection.close_if_idle()


def _is_refusal(error: BaseException) -> bool:
    """Return whether the server answered but refused the POST, so it may use the older SSE."""
    if isinstance(error, BaseExceptionGroup):
        return _is_refusal(error.exceptions[0])
    return isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError)


async def _complete_unless_told(message: Any, call_next: Any) -> Any:
    """Treat a result with no type as complete, as the protocol says. The SDK would reject it."""
    result = await call_next(message)
    return {"resultType": "complete", **result} if message.method == "tools/call" else result
