"""Listeners: plug-ins that are given a run's events in order, at least once, after they commit.

They run in `upkeep`, so a slow or broken listener cannot affect the run.
"""

import asyncio
import copy
import inspect
import logging
import time
from typing import Any

from stepwell import plugins
from stepwell.runs.events import advance_listeners, events_for_listeners
from stepwell.store.database import Scope

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 20  # The time that one listener has for all the events of one job.


async def tell_listeners(scope: Scope, run_id: str) -> None:
    """Give every listener the run's events since the last time that the run stopped."""
    names = plugins.names("listeners")
    events = await events_for_listeners(scope, run_id) if names else []
    if events:
        await asyncio.gather(*(_tell(name, events) for name in names))
        await advance_listeners(scope, run_id, events[-1]["id"])


async def _tell(name: str, events: list[dict[str, Any]]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    for event in copy.deepcopy(events):
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                if inspect.isawaitable(heard := await asyncio.to_thread(_call, name, event)):
                    await heard
        except Exception:
            log.exception("The listener %s failed on %s", name, event["type"])
            if time.monotonic() >= deadline:
                return


def _call(name: str, event: dict[str, Any]) -> object:
    return plugins.load("listeners", name)(event)
