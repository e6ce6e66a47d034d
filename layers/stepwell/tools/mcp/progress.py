"""Limits a tool's progress reports to two a second, plus the one that reports completion."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from stepwell.host import Report
from stepwell.text import clean_json

INTERVAL_SECONDS = 0.5


class Throttle:
    def __init__(self, report: Report | None) -> None:
        self.report = report
        self.turn = asyncio.Lock()  # The SDK gives each report a task, and waits for none.
        self._sent_at = -math.inf
        self._was_complete = False

    async def __call__(self, progress: float, total: float | None, message: str | None) -> None:
        completes = progress == total and not self._was_complete
        is_due = time.monotonic() - self._sent_at >= INTERVAL_SECONDS and not self.turn.locked()
        if completes or is_due:
            self._sent_at, self._was_complete = time.monotonic(), self._was_complete or completes
            fields = {"progress": progress, "total": total, "message": message and message[:500]}
            async with self.turn:
                if self.report:
                    await self.report(clean_json(fields))


@asynccontextmanager
async def throttled(report: Report | None) -> AsyncIterator[Throttle]:
    throttle = Throttle(report)
    try:
        yield throttle
        # Wait for a report that is being written, since it would be dropped after the result.
        await throttle.turn.acquire()
        throttle.turn.release()
    finally:
        throttle.report = None  # In the toolbox, a late report would reach the next caller.
