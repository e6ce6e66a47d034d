"""Wakes the readers of a run's events, when the events were written by this same process.

The SQL routine `wake_readers` raises a notice, which comes back with the statement's result.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_AT_ONCE, _SOON = "SW001", "SW002"  # The codes of the notices.
_SOON_SECONDS = 0.08


class Wakeups:
    def __init__(self) -> None:
        self._readers: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._timers: dict[str, asyncio.TimerHandle] = {}

    @contextmanager
    def subscribe(self, run_id: str) -> Iterator[asyncio.Event]:
        woken = asyncio.Event()
        self._readers[run_id].add(woken)
        try:
            yield woken
        finally:
            self._readers[run_id].remove(woken)
            if not self._readers[run_id]:
                del self._readers[run_id]

    def deliver(self, notices: Iterable[tuple[str | None, str | None]]) -> None:
        for code, run_id in notices:
            if run_id is None or run_id not in self._readers:
                continue
            if code == _AT_ONCE:
                self._wake(run_id)
            elif code == _SOON and run_id not in self._timers:
                loop = asyncio.get_running_loop()
                self._timers[run_id] = loop.call_later(_SOON_SECONDS, self._wake, run_id)

    def _wake(self, run_id: str) -> None:
        if run_id in self._timers:
            self._timers.pop(run_id).cancel()
        for woken in self._readers.get(run_id, ()):
            woken.set()
