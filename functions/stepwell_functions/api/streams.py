"""Streaming and long-waiting responses. They only read a run, so a disconnect never stops it."""

import asyncio
import json
from collections.abc import AsyncGenerator, Coroutine, Mapping
from contextlib import aclosing
from typing import Any, TypeVar

from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from stepwell.runs.events import Event
from stepwell_functions.api.dependencies import Services
from stepwell_functions.api.problems import problem_of

T = TypeVar("T")

HEARTBEAT = ": heartbeat\n\n"
_UNBUFFERED = {"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"}


class TextStream(StreamingResponse):
    """A server-sent event stream that ends when the client leaves or the server stops."""

    media_type = "text/event-stream"

    def __init__(
        self, frames: AsyncGenerator[str, None], closing: asyncio.Event, headers: Mapping[str, str]
    ) -> None:
        self._frames, self._closing = frames, closing
        super().__init__(self._frames, headers={**_UNBUFFERED, **headers})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Send the stream.

        Starlette's version is replaced because, after a disconnect, it cancels every await,
        including those that release the stream's database connection.
        """
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await _write(send, HEARTBEAT)  # A gateway holds the headers back until there is a body.
        await while_wanted(self._relay(send), receive, self._closing)
        await send({"type": "http.response.body"})

    async def _relay(self, send: Send) -> None:
        async with aclosing(self._frames) as frames:
            async for text in frames:
                await _write(send, text)


class EventStream(TextStream):
    """The events of one run, from the one after number `after`."""

    def __init__(
        self, services: Services, tenant: str, run_id: str, after: int, headers: Mapping[str, str]
    ) -> None:
        frames = _frames(services.relay.follow(tenant, run_id, after), run_id)
        super().__init__(frames, services.closing, headers)


async def while_wanted(
    work: Coroutine[Any, Any, T], receive: Receive, closing: asyncio.Event
) -> T | None:
    """Return the result of `work`, or None if the client leaves or the server stops first."""
    working = asyncio.create_task(work)
    tasks = [working, asyncio.create_task(_gone(receive)), asyncio.create_task(closing.wait())]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    return None if working.cancelled() else working.result()


async def _gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _write(send: Send, text: str) -> None:
    await send({"type": "http.response.body", "body": text.encode(), "more_body": True})


async def _frames(
    batches: AsyncGenerator[list[Event], None], run_id: str
) -> AsyncGenerator[str, None]:
    try:
        async with aclosing(batches):
            async for batch in batches:
                yield "".join(f"id: {e.id}\n{_frame(e.type, e.data)}" for e in batch) or HEARTBEAT
    except Exception as error:
        # The error frame has no id, so the client resumes after the last real event.
        yield _frame("error", {"run": run_id, **problem_of(error).model_dump()})


def _frame(event: str, data: dict[str, Any]) -> str:
    """Format an event in ASCII, because some clients split lines at characters such as U+2028."""
    return f"event: {event}\ndata: {json.dumps(data, separators=(',', ':'))}\n\n"
