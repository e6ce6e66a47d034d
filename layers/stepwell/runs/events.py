"""Reading a run's events. They are numbered rows, which a reader polls by primary key.

A write in the reader's own process, as on the local host, wakes it at once.
"""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from stepwell.runs.platform import Platform
from stepwell.runs.views import RunView, get_run, no_such_run
from stepwell.store.database import Row, Scope, with_retry

_BATCH = 500
# The pause between polls grows with the run's silence, so a late event is late by a small share.
_PAUSE_PER_SILENT_SECOND = 0.1
_SHORTEST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0
_READ = f"""
    SELECT (
        SELECT json_build_object('status', status, 'last', events, 'batch', ARRAY(
            SELECT json_build_array(n, type, data) FROM events
            WHERE run = runs.id AND n > (asked ->> 'after')::bigint ORDER BY n LIMIT {_BATCH}
        ))
        FROM runs WHERE id = asked ->> 'run'
    )
    FROM json_array_elements(%s) AS asked
"""
_FINAL = ("succeeded", "failed", "cancelled")


@dataclass(frozen=True)
class Event:
    id: int
    type: str
    data: dict[str, Any]


class Relay:
    """Follows any number of runs and holds no connection between reads."""

    def __init__(self, platform: Platform) -> None:
        self._platform = platform

    async def follow(
        self, tenant: str, run_id: str, after: int = 0
    ) -> AsyncGenerator[list[Event], None]:
        """Batches of events, and an empty one whenever a heartbeat is due.

        Ends after `run.finished`, or earlier when the stream has been open or parked too long.
        """
        settings, scope = self._platform.settings, self._platform.database.tenant(tenant)
        close_at = time.monotonic() + settings.stream_seconds
        active_at = news_at = yielded_at = time.monotonic()
        written_here = False
        with self._platform.database.wakeups.subscribe(run_id) as woken:
            while (now := time.monotonic()) < close_at:
                was_woken = woken.is_set()
                woken.clear()
                run = await _read(scope, run_id, after)
                events = [Event(n, type, {"run": run_id, **data}) for n, type, data in run["batch"]]
                if events:
                    after = events[-1].id
                    written_here = was_woken or woken.is_set()
                    yield events
                    news_at = yielded_at = time.monotonic()
                if after < run["last"]:
                    continue
                if events or run["status"] != "waiting":
                    active_at = now
                if run["status"] in _FINAL or now - active_at > settings.parked_stream_seconds:
                    return
                if now - yielded_at >= settings.heartbeat_seconds:
                    yield []
                    yielded_at = time.monotonic()
                pause = _LONGEST_PAUSE if written_here else _pause_after(now - news_at)
                wake_at = min(close_at, yielded_at + settings.heartbeat_seconds)
                await _sleep_unless(woken, min(pause, wake_at - time.monotonic()))

    async def wait(self, tenant: str, run_id: str) -> RunView:
        """The run once it is final or waiting, or as it stands when `wait_seconds` are up."""
        scope = self._platform.database.tenant(tenant)
        with suppress(TimeoutError):
            async with (
                asyncio.timeout(self._platform.settings.wait_seconds),
                aclosing(self.follow(tenant, run_id)) as batches,
            ):
                async for events in batches:
                    if any(event.type == "run.waiting" for event in events):
                        run = await get_run(scope, run_id)
                        if run.status == "waiting":
                            return run
        return await get_run(scope, run_id)


def _pause_after(silence: float) -> float:
    return min(max(silence * _PAUSE_PER_SILENT_SECOND, _SHORTEST_PAUSE), _LONGEST_PAUSE)


async def _read(scope: Scope, run_id: str, after: int) -> Row:
    run: Row | None = await with_retry(partial(scope.batched, _READ, run=run_id, after=after))
    if not run:
        raise no_such_run(run_id)
    return run


async def _sleep_unless(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
