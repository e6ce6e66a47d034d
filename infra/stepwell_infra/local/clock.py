"""Stands in for EventBridge Scheduler. No timer runs until `start` is called."""

import asyncio
import json
import uuid
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from stepwell.jobs import tick
from stepwell.service.triggers.schedules import Stored
from stepwell.store.database import Database
from stepwell.text import Json
from stepwell.timetable import Timetable

# A timer checks the wall clock this often, since a laptop's sleep stops the event loop's clock.
CHECK_SECONDS = 20
REDELIVERY_SECONDS = (1, 5, 30, 120)
_QUEUE = "arn:aws:sqs:local:000000000000:stepwell-requests"


class Clock:
    def __init__(self, trigger: Callable[[Json], Awaitable[Json]]) -> None:
        self._trigger = trigger
        self._timers: dict[tuple[str, str], tuple[Timetable, asyncio.Task[None]]] = {}
        self._deliveries: set[asyncio.Task[None]] = set()
        self._started = False

    async def start(self, database: Database) -> None:
        self._started = True
        async with await database.as_owner() as owner:
            async for row in await owner.execute("SELECT * FROM stepwell.schedules"):
                stored = Stored.of(row)
                self.keep(stored.owner, stored.name, stored.timetable)

    def keep(self, tenant: str, name: str, timetable: Timetable | None) -> None:
        if old := self._timers.get((tenant, name)):
            if old[0] == timetable:
                return
            self._timers.pop((tenant, name))[1].cancel()
        if timetable and self._started:
            timer = asyncio.create_task(self._tick(tenant, name, timetable))
            self._timers[tenant, name] = timetable, timer

    async def close(self) -> None:
        self._started = False
        tasks = [*(timer for _, timer in self._timers.values()), *self._deliveries]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _tick(self, tenant: str, name: str, timetable: Timetable) -> None:
        """Send a schedule's ticks. Missed ticks are dropped, unless it fires only once."""
        moment = timetable.since if isinstance(timetable.rule, datetime) else _now()
        while due := timetable.next_after(moment):
            while (left := (due - (moment := _now())).total_seconds()) > 0:
                await asyncio.sleep(min(left, CHECK_SECONDS))
            message = tick(tenant, name, timetable, f"{due:%Y-%m-%dT%H:%M:%SZ}")
            self._deliveries.add(delivery := asyncio.create_task(self._deliver(message)))
            delivery.add_done_callback(self._deliveries.discard)

    async def _deliver(self, message: Json) -> None:
        body = json.dumps(message)
        record = {"messageId": str(uuid.uuid4()), "eventSourceARN": _QUEUE, "body": body}
        for delay in (0, *REDELIVERY_SECONDS):
            await asyncio.sleep(delay)
            if not (await self._trigger({"Records": [record]}))["batchItemFailures"]:
                return


def _now() -> datetime:
    return datetime.now(UTC)
