"""Batches concurrent requests into one statement. A lone request is sent at once."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

Send = Callable[[list[Any]], Awaitable[Sequence[Any]]]


class Batcher:
    """Sends one batch at a time. Requests that arrive meanwhile form the next batch.

    `send` returns an answer for each request, in order. If it raises, `submit` raises the same
    error for every request in that batch.
    """

    def __init__(self, send: Send) -> None:
        self._send = send
        self._sending = asyncio.Lock()
        self._next_batch: _Batch | None = None

    async def submit(self, request: Any) -> Any:
        """Add a request to the next batch, and return its answer."""
        batch = self._next_batch = self._next_batch or _Batch(self._send_in_turn)
        index = len(batch.requests)
        batch.requests.append(request)
        batch.waiters += 1
        try:
            return (await asyncio.shield(batch.task))[index]
        finally:
            batch.waiters -= 1
            if not batch.waiters and not batch.task.done():
                await self._cancel(batch)

    async def _send_in_turn(self, requests: list[Any]) -> Sequence[Any]:
        async with self._sending:
            self._next_batch = None
            return await self._send(requests)

    async def _cancel(self, batch: "_Batch") -> None:
        """Stop a batch that has no waiters left, or Lambda could freeze it in mid-statement."""
        if self._next_batch is batch:
            self._next_batch = None
        batch.task.cancel()
        await asyncio.gather(batch.task, return_exceptions=True)


class _Batch:
    def __init__(self, send: Send) -> None:
        self.requests: list[Any] = []
        self.waiters = 0  # The number of callers that are still waiting for an answer.
        self.task = asyncio.ensure_future(send(self.requests))
