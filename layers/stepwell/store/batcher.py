"""Many small requests in one statement, with no wait for company when there is none."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

Send = Callable[[list[Any]], Awaitable[Sequence[Any]]]


class Batcher:
    """A request leaves at once or, while a trip is under way, with all that gather meanwhile.

    `send` gives an answer for each request, in order. If it raises, so does each of their `take`s.
    """

    def __init__(self, send: Send) -> None:
        self._send = send
        self._road = asyncio.Lock()
        self._boarding: _Trip | None = None

    async def take(self, request: Any) -> Any:
        trip = self._boarding = self._boarding or _Trip(self._go)
        seat = len(trip.requests)
        trip.requests.append(request)
        trip.riders += 1
        try:
            return (await asyncio.shield(trip.task))[seat]
        finally:
            trip.riders -= 1
            if not trip.riders and not trip.task.done():
                await self._call_off(trip)

    async def _go(self, requests: list[Any]) -> Sequence[Any]:
        async with self._road:
            self._boarding = None
            return await self._send(requests)

    async def _call_off(self, trip: "_Trip") -> None:
        """Nothing may outlive its callers, since Lambda would freeze it in mid-statement."""
        if self._boarding is trip:
            self._boarding = None
        trip.task.cancel()
        await asyncio.gather(trip.task, return_exceptions=True)


class _Trip:
    def __init__(self, go: Send) -> None:
        self.requests: list[Any] = []
        self.riders = 0  # Those who still wait for an answer.
        self.task = asyncio.ensure_future(go(self.requests))
