"""Sends messages to a WebSocket client, split into parts that fit API Gateway's frames."""

import json
import logging
from dataclasses import dataclass

from stepwell.errors import RequestError, TooManyRequests, Unavailable
from stepwell.host import SocketSender
from stepwell.runs.events import Event
from stepwell.store import audit
from stepwell.store.ids import new_id
from stepwell.text import Json

log = logging.getLogger(__name__)

FRAME_BYTES = 32_000
_PART = 15_000  # A part is quoted as JSON again, which at most doubles its size.


@dataclass(frozen=True)
class SocketWriter:
    """Sends messages to one client. Sending raises `SocketGone` if the client has left."""

    host: SocketSender
    socket: str

    async def send(self, message: Json) -> None:
        for frame in frames(message):
            await self.host.send_to_socket(self.socket, frame)

    async def send_event(self, event: Event) -> None:
        about = {"run": event.data["run"], "event_id": event.id, "event": event.type}
        await self.send({"type": "event", **about, "data": event.data})

    async def send_error(self, error: Exception, id: str | int | None, run: str | None) -> None:
        """Send an error, and close the connection if the caller is no longer authorized."""
        problem = problem_of(error)
        await self.send({"type": "error", "id": id, "run": run, **problem})
        if problem["status"] == 401:
            await self.host.close_socket(self.socket)


def frames(message: Json) -> list[str]:
    if len(text := _ascii(message)) <= FRAME_BYTES:
        return [text]
    pieces = [text[start : start + _PART] for start in range(0, len(text), _PART)]
    whole = {"type": "part", "message": new_id("msg"), "count": len(pieces)}
    return [_ascii(whole | {"index": n, "text": piece}) for n, piece in enumerate(pieces)]


def problem_of(error: Exception) -> Json:
    """Return the status and code that the HTTP API would give. Unexpected errors are logged."""
    audit.notice(error)
    if isinstance(error, RequestError):
        wait = {"retry_after": error.retry_after} if isinstance(error, TooManyRequests) else {}
        return {"status": error.status, "code": error.code, "detail": error.message, **wait}
    if isinstance(error, Unavailable):
        log.warning("Unavailable: %s", error)
        return {"status": 503, "code": error.code, "detail": error.message}
    log.error("A socket's request failed", exc_info=error)
    detail = "Stepwell failed. The cause is in its log."
    return {"status": 500, "code": "internal_error", "detail": detail}


def _ascii(message: Json) -> str:
    return json.dumps(message, separators=(",", ":"))
