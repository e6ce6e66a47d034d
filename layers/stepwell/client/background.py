"""A background event loop, which runs blocking calls and projects that are hosted in-process.

The loop has a thread of its own, so a blocking call works even where the caller's thread already
runs a loop, as in a notebook.
"""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, Coroutine, Generator
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

# Keyed by process id, because the loop's thread does not survive a fork.
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Schedule `work` on the background loop, and start that loop if this is its first use."""
    with _starting:
        if not (loop := _loops.get(os.getpid())):
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="stepwell", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(work, loop)


def finish(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on the background loop, and block until it returns."""
    future = submit(work)
    try:
        return future.result()
    finally:
        future.cancel()  # Stop the work if the wait was interrupted, as by Ctrl-C.


def iterate(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """Turn an async generator into a blocking one.

    If the caller stops early, the background loop closes `items` when it is garbage-collected.
    """

    async def take() -> list[T]:
        async for item in items:
            return [item]
        return []

    while taken := finish(take()):
        yield from taken
