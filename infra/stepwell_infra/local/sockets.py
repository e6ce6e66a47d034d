"""Stands in for API Gateway's WebSocket API: holds connections and passes on their events."""

import asyncio
import uuid
from contextlib import suppress
from dataclasses import dataclass, field

from starlette.responses import Response
from starlette.websockets import WebSocket, WebSocketDisconnect

from stepwell.host import SocketGone
from stepwell.jobs import RelayJob
from stepwell.service.sockets.dispatcher import Dispatcher
from stepwell.text import Json
from stepwell_functions.runtime import logger
from stepwell_functions.websocket import answer

MESSAGE_BYTES = 128 * 1024
LIFE_SECONDS = 2 * 3600
STALL_SECONDS = 10  # A client that accepts no data for this long counts as gone.
_GOING_AWAY, _NOT_TEXT = 1001, 1003


@dataclass
class _Connection:
    websocket: WebSocket
    dispatcher: Dispatcher
    relays: set[asyncio.Task[None]] = field(default_factory=set)


class Sockets:
    def __init__(self) -> None:
        self._open: dict[str, _Connection] = {}

    async def serve(self, websocket: WebSocket, dispatcher: Dispatcher) -> None:
        if not await _admit(websocket, dispatcher, id := uuid.uuid4().hex):
            return
        self._open[id] = connection = _Connection(websocket, dispatcher)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(LIFE_SECONDS):
                    await self._listen(id, connection)
        finally:
            await self.close(id)
            for relay in connection.relays:
                relay.cancel()
            await asyncio.gather(*connection.relays, return_exceptions=True)

    async def send(self, id: str, text: str) -> None:
        if not (connection := self._open.get(id)):
            raise SocketGone
        try:
            async with asyncio.timeout(STALL_SECONDS):
                await connection.websocket.send_text(text)
        except (TimeoutError, WebSocketDisconnect, RuntimeError):
            await self.close(id)
            raise SocketGone from None

    async def close(self, id: str, code: int = _GOING_AWAY) -> None:
        if connection := self._open.pop(id, None):
            # The client may already have left.
            with suppress(TimeoutError, WebSocketDisconnect, RuntimeError):
                async with asyncio.timeout(STALL_SECONDS):
                    await connection.websocket.close(code)

    def start_relay(self, job: RelayJob) -> None:
        """Start a relay as a task. It needs no recovery, as connections end with the process."""
        if connection := self._open.get(job["socket"]):
            connection.relays.add(relay := asyncio.create_task(_relay(connection, job)))
            relay.add_done_callback(connection.relays.discard)

    async def _listen(self, id: str, connection: _Connection) -> None:
        while id in self._open:
            if (frame := await connection.websocket.receive())["type"] != "websocket.receive":
                return
            if (text := frame.get("text")) is None:
                await self.close(id, _NOT_TEXT)
            else:
                await answer(connection.dispatcher, _event("MESSAGE", id) | {"body": text})


async def _admit(websocket: WebSocket, dispatcher: Dispatcher, id: str) -> bool:
    request = {
        "headers": dict(websocket.headers),
        "queryStringParameters": dict(websocket.query_params),
    }
    reply = await answer(dispatcher, _event("CONNECT", id) | request)
    if (status := reply["statusCode"]) == 200:
        await websocket.accept()
    else:
        await websocket.send_denial_response(
            Response(reply["body"], status, None, "application/json")
        )
    return bool(status == 200)


async def _relay(connection: _Connection, job: RelayJob) -> None:
    try:
        await answer(connection.dispatcher, dict(job))
    except Exception:
        logger.exception("The function failed")


def _event(kind: str, id: str) -> Json:
    return {"requestContext": {"eventType": kind, "connectionId": id}}
