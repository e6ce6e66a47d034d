"""A run's events. Each is given once, however often the connection is lost."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass

import httpx

from stepwell.client import failures
from stepwell.client.failures import Backoff
from stepwell.client.wire import Wire
from stepwell.errors import RunError
from stepwell.sse import END_OF_EVENT, FieldReader
from stepwell.text import Json

_REOPEN_SECONDS = 0.1


@dataclass(frozen=True)
class Event:
    id: int
    type: str
    data: Json


async def follow(
    wire: Wire, run_id: str, after: int, has_ended: Callable[[], Awaitable[bool]]
) -> AsyncGenerator[Event, None]:
    ended = False
    while True:
        async with aclosing(_until_closed(wire, run_id, after)) as events:
            async for event in events:
                after = event.id
                yield event
                if event.type == "run.finished":
                    return
        if ended:  # It had ended before this stream opened, so `after` is its last event.
            return
        ended = await has_ended()
        await asyncio.sleep(_REOPEN_SECONDS)


class Transcript:
    """Turns events into text that is only ever added to."""

    def __init__(self) -> None:
        self._given = ""  # Of the reply in progress.
        self._to_repeat = ""  # Given before a reset, and not yet said again by the retry.
        self._gap = ""

    def add(self, event: Event) -> str:
        match event.type:
            case "text.delta":
                return self._new_part(event)
            case "text.reset":
                self._to_repeat = self._given
            case "text.done" | "run.finished" if self._to_repeat and not event.data.get("error"):
                raise _taken_back(event)
            case "text.done" if self._given:
                self._given, self._gap = "", "\n\n"
        return ""

    def _new_part(self, event: Event) -> str:
        text: str = event.data["text"]
        old, new = text[: len(self._to_repeat)], text[len(self._to_repeat) :]
        if not self._to_repeat.startswith(old):
            raise _taken_back(event)
        self._to_repeat = self._to_repeat.removeprefix(old)
        if not new:
            return ""
        gap, self._gap, self._given = self._gap, "", self._given + new
        return gap + new


def _taken_back(event: Event) -> RunError:
    return RunError(
        "The model's reply broke off, and its text so far does not count. "
        f"For the whole answer, call runs.wait({event.data['run']!r}).",
        code="text_reset",
    )


async def _until_closed(wire: Wire, run_id: str, after: int) -> AsyncGenerator[Event, None]:
    """Until the server ends a stream in good order. A broken one is opened again."""
    patience = Backoff()
    while True:
        headers = {"accept": "text/event-stream", "last-event-id": str(after)}
        try:
            async with wire.stream("GET /v1/runs/{}/events", run_id, headers=headers) as response:
                if not response.headers.get("content-type", "").startswith("text/event-stream"):
                    await response.aread()
                    await patience.bear(response)
                    continue
                beats = 0
                async for frame in _frames(response.aiter_bytes()):
                    if "id" in frame:
                        patience, after = Backoff(), int(frame["id"])
                        yield Event(after, frame["event"], json.loads(frame["data"]))
                    elif "data" in frame:  # The stream's own trouble.
                        await patience.pause(failures.error_in(json.loads(frame["data"])))
                        break
                    elif (beats := beats + 1) > 1:  # Even a stream that fails at once has one.
                        patience = Backoff()
                else:
                    return
        except httpx.RequestError as error:
            await patience.bear(error)


async def _frames(chunks: AsyncIterator[bytes]) -> AsyncIterator[dict[str, str]]:
    """Yield the fields of each whole event. A heartbeat is an event with no fields."""
    reader = FieldReader()
    frame: dict[str, str] = {}
    async for chunk in chunks:
        for name, value in reader.feed(chunk):
            if (name, value) == END_OF_EVENT:
                yield frame
                frame = {}
            else:
                frame[name] = value
