"""Runs a tool that is a generator to its end, and reports each item as progress.

The result is the value that the generator returns. If it returns none, and an async generator
never can, the result is the list of its items.
"""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from typing import Any

from stepwell.errors import ToolError
from stepwell.host import Report
from stepwell.redaction import redact
from stepwell.tools.mcp.progress import Throttle
from stepwell.tools.spec import WaitFor
from stepwell.tools.values import MAX_ITEMS, convert

Wait = Callable[[Awaitable[Any]], Any]  # Runs an awaitable on the worker's event loop.


def run_to_end(returned: Any, wait: Wait, report: Report | None) -> Any:
    """Return a tool's result, given what calling its function returned."""
    while inspect.isawaitable(returned):
        returned = wait(returned)
    if isinstance(returned, AsyncIterator):
        return wait(_run_async(returned, _Items(report)))
    # A generator expression that a function returns is data, like any other iterator.
    if inspect.isgenerator(returned) and returned.gi_code.co_name != "<genexpr>":
        return _run_sync(returned, _Items(report), wait)
    return returned


class _Items:
    def __init__(self, report: Report | None) -> None:
        self._throttle = Throttle(report)
        self._items: list[Any] = []
        self._wait_for: WaitFor | None = None

    def add(self, item: Any) -> tuple[float, float | None, str | None]:
        """Keep an item, and return its progress, total and message."""
        if len(self._items) == MAX_ITEMS:
            raise ToolError(f"The tool ran, but was stopped after yielding {MAX_ITEMS:,} items.")
        if isinstance(item, WaitFor):
            self._wait_for, item = item, None
        # The item is copied at once, since the generator may change it and yield it again.
        self._items.append(convert(item))
        fields = self._items[-1] if isinstance(self._items[-1], dict) else {}
        progress, total = fields.get("progress"), fields.get("total")
        message = item if isinstance(item, str) else fields.get("message")
        if type(progress) not in (int, float):  # A row of data may have a `total` of its own.
            progress, total = None, None
        return (
            len(self._items) if progress is None else progress,
            total if type(total) in (int, float) else None,
            redact(message) if isinstance(message, str) else None,
        )

    async def report(self, progress: tuple[float, float | None, str | None]) -> None:
        await self._throttle(*progress)

    def result(self) -> Any:
        return self._wait_for or self._items


def _run_sync(generator: Generator[Any, Any, Any], items: _Items, wait: Wait) -> Any:
    while True:
        try:
            item = next(generator)  # This runs outside the loop, so it may use `asyncio.run`.
        except StopIteration as end:
            return items.result() if end.value is None else end.value
        wait(items.report(items.add(item)))


async def _run_async(generator: AsyncIterator[Any], items: _Items) -> Any:
    async for item in generator:
        await items.report(items.add(item))
    return items.result()
