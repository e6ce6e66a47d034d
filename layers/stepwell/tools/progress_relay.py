"""Carries a call's progress from the toolbox to its caller, on a host that gets only one reply.

Once a call has run for a second, the toolbox writes its latest reports to a key in the bucket,
which the caller polls. The reply carries those reports too, so a short call never uses the bucket
and the last report is never missed. Reports are numbered, so that each is passed on once.
"""

import asyncio
import json
import logging
import threading
from collections import deque
from contextlib import suppress
from typing import Self

from stepwell.errors import ToolError
from stepwell.host import FileStore, Report
from stepwell.redaction import redact
from stepwell.text import Json
from stepwell.tools.transfer_client import upload

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 1.0
_KEPT_REPORTS = 20
_CLEAN_UP_SECONDS = 0.25  # The longest that either side waits for the bucket when a call ends.


class ProgressSender:
    """The toolbox's side. It uploads from a thread, so a slow bucket does not hold the tool up."""

    def __init__(self, url: str | None) -> None:
        self._url = url
        self._reports: deque[tuple[int, Json]] = deque(maxlen=_KEPT_REPORTS)
        self._count = self._uploaded = 0
        self._has_ended = threading.Event()
        self._thread = threading.Thread(target=self._upload_changes, daemon=True)

    def __enter__(self) -> Self:
        if self._url:
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._has_ended.set()
        if self._url:  # An upload that is under way should land before the caller deletes the key.
            self._thread.join(_CLEAN_UP_SECONDS)

    async def report(self, progress: Json) -> None:
        message = progress["message"] and redact(progress["message"])
        self._reports.append((self._count + 1, progress | {"message": message}))
        self._count += 1

    def for_reply(self) -> Json:
        return {"reports": list(self._reports.copy()), "has_stored_reports": self._uploaded > 0}

    def _upload_changes(self) -> None:
        assert self._url
        while not self._has_ended.wait(INTERVAL_SECONDS):
            if self._count > self._uploaded:
                self._uploaded = self._count
                with suppress(ToolError):
                    upload(self._url, json.dumps(list(self._reports.copy())).encode())


class ProgressReceiver:
    """The caller's side. With no key, it passes on only the reports that come with the reply."""

    def __init__(self, store: FileStore, *, key: str | None, report: Report) -> None:
        self._store, self._key, self._report = store, key, report
        self._passed_on = 0
        self._reporting = asyncio.Lock()
        self._polling = asyncio.create_task(self._poll(key)) if key else None

    async def finish(self, reply: Json) -> None:
        """Stop polling, pass on the remaining reports, and delete the key if it may exist."""
        async with self._reporting:
            if self._polling:
                self._polling.cancel()
        await self._pass_on(reply.get("reports", []))
        if self._key and reply.get("has_stored_reports", True):
            with suppress(Exception):  # A key that is left expires.
                await asyncio.wait_for(self._store.delete_file(self._key), _CLEAN_UP_SECONDS)

    async def _poll(self, key: str) -> None:
        while True:
            await asyncio.sleep(INTERVAL_SECONDS)
            with suppress(Exception):  # The next poll or the reply brings the same reports.
                await self._pass_on(json.loads(await self._store.get_file(key) or "[]"))

    async def _pass_on(self, reports: list[tuple[int, Json]]) -> None:
        async with self._reporting:
            try:
                for number, progress in reports:
                    if number > self._passed_on:
                        self._passed_on = number
                        await self._report(progress)
            except Exception as error:
                log.warning("A tool's progress was not recorded: %s", type(error).__name__)
