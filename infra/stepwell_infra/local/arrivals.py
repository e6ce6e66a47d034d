"""What S3's notifications do on AWS: tell `trigger` of each file, once it has stopped changing.

Folders are compared with a record of what has been told, so it does not matter when a file came.
A file is recorded after it is told. If that is lost, `trigger` knows the repeat.
"""

import asyncio
import json
import re
import uuid
from collections.abc import Awaitable, Callable
from pathlib import Path
from urllib.parse import quote_plus

from stepwell.host import S3Object
from stepwell.project.config import ProjectConfig
from stepwell.project.sections.attachments import split_s3
from stepwell.project.sections.triggers import Inbox
from stepwell.text import Json
from stepwell_functions.runtime import logger
from stepwell_infra.local.buckets import Buckets

QUIET_SECONDS = 2.0  # Between looks. A file must be the same at two in a row.
TRIES = 8  # As many as a queue gives. Then it is left until it changes, or the host restarts.

# What editors, browsers, copying programs and desktops write on their way.
_UNFINISHED = re.compile(
    r"(^|/)(\.|~\$|thumbs\.db$|desktop\.ini$)|(\.(tmp|part|partial|crdownload|download)|~)$", re.I
)

Sighting = tuple[str, str, str]  # A trigger, a key and a tag.


class Arrivals:
    def __init__(
        self, buckets: Buckets, record: Path, trigger: Callable[[Json], Awaitable[Json]]
    ) -> None:
        self._buckets, self._record, self._trigger = buckets, record, trigger
        self._inboxes: dict[str, Inbox] = {}
        self._seen: dict[Sighting, int] = {}  # At how many looks in a row.
        self._told: set[Sighting] | None = None
        self._watcher: asyncio.Task[None] | None = None
        self._started = False

    def keep(self, config: ProjectConfig) -> None:
        self._inboxes = {name: it.s3 for name, it in config.triggers.items() if it.s3}
        for inbox in self._inboxes.values():
            for prefix in filter(None, (inbox.prefix, inbox.results)):
                self._buckets.make(*split_s3(prefix))
        if self._started:
            self.start()

    def start(self) -> None:
        self._started = True
        if self._inboxes and not self._watcher:
            self._watcher = asyncio.create_task(self._watch())

    async def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
            await asyncio.gather(self._watcher, return_exceptions=True)

    async def look(self) -> None:
        inboxes = self._inboxes
        found = await asyncio.to_thread(self._files, inboxes)
        told = self._told = self._read_record() if self._told is None else self._told
        self._seen = {it: self._seen.get(it, 0) + 1 for it in found if it not in told}
        for sighting in sorted(it for it, looks in self._seen.items() if 1 < looks <= 1 + TRIES):
            event = _event(name := sighting[0], inboxes[name].bucket, found[sighting])
            if not (await self._trigger(event))["batchItemFailures"]:
                told.add(sighting)
                with self._record.open("a") as file:
                    file.write(f"\n{json.dumps(sighting)}")

    async def _watch(self) -> None:
        while True:
            try:
                await self.look()
            except Exception:
                logger.exception("The folders that stand in for buckets could not be read")
            await asyncio.sleep(QUIET_SECONDS)

    def _files(self, inboxes: dict[str, Inbox]) -> dict[Sighting, S3Object]:
        return {
            (name, it["key"], it["etag"]): it
            for name, inbox in inboxes.items()
            for it in self._buckets.objects(*split_s3(inbox.prefix))
            if inbox.takes(f"s3://{inbox.bucket}/{it['key']}") and not _UNFINISHED.search(it["key"])
        }

    def _read_record(self) -> set[Sighting]:
        lines = self._record.read_text().splitlines() if self._record.exists() else []
        # Each is begun on a new line, so one that a crash cut short spoils no other.
        return {tuple(json.loads(line)) for line in lines if re.search(r'-\d+"\]$', line)}


def _event(trigger: str, bucket: str, found: S3Object) -> Json:
    key, tag = quote_plus(found["key"], safe="/", errors="replace"), found["etag"]
    about = {"key": key, "size": found["size"], "eTag": tag, "sequencer": tag}
    s3 = {"bucket": {"name": bucket}, "object": about}
    body = {"Records": [{"eventSource": "aws:s3", "eventName": "ObjectCreated:Put", "s3": s3}]}
    queue = f"arn:aws:sqs:local:000000000000:stepwell-trigger-{trigger}"
    record = {"messageId": str(uuid.uuid4()), "eventSourceARN": queue, "body": json.dumps(body)}
    return {"Records": [record]}
