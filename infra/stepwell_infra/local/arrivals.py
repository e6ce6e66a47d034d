"""Stands in for S3's notifications: reports each file to `trigger` once it stops changing.

Folders are compared with a record of the files already reported, so files that arrived while the
host was stopped are found too. A file is recorded after it is reported. If a crash loses the
record, `trigger` recognizes the repeat.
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

# This is the time between scans. A file must be unchanged in two scans in a row.
QUIET_SECONDS = 2.0
# This matches the queues on AWS. A file that still fails waits for a change or a restart.
TRIES = 8

# Editors, browsers, copying programs and desktops write temporary files with these names.
_UNFINISHED = re.compile(
    r"(^|/)(\.|~\$|thumbs\.db$|desktop\.ini$)|(\.(tmp|part|partial|crdownload|download)|~)$", re.I
)

FileVersion = tuple[str, str, str]  # This holds a trigger's name, an object's key and its ETag.


class Arrivals:
    def __init__(
        self, buckets: Buckets, record: Path, trigger: Callable[[Json], Awaitable[Json]]
    ) -> None:
        self._buckets, self._record, self._trigger = buckets, record, trigger
        self._inboxes: dict[str, Inbox] = {}
        self._seen: dict[
            FileVersion, int
        ] = {}  # This counts the scans in a row that found each file.
        self._reported: set[FileVersion] | None = None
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
        reported = self._reported = (
            self._read_record() if self._reported is None else self._reported
        )
        self._seen = {it: self._seen.get(it, 0) + 1 for it in found if it not in reported}
        for version in sorted(it for it, looks in self._seen.items() if 1 < looks <= 1 + TRIES):
            event = _event(name := version[0], inboxes[name].bucket, found[version])
            if not (await self._trigger(event))["batchItemFailures"]:
                reported.add(version)
                with self._record.open("a") as file:
                    file.write(f"\n{json.dumps(version)}")

    async def _watch(self) -> None:
        while True:
            try:
                await self.look()
            except Exception:
                logger.exception("The folders that stand in for buckets could not be read")
            await asyncio.sleep(QUIET_SECONDS)

    def _files(self, inboxes: dict[str, Inbox]) -> dict[FileVersion, S3Object]:
        return {
            (name, it["key"], it["etag"]): it
            for name, inbox in inboxes.items()
            for it in self._buckets.objects(*split_s3(inbox.prefix))
            if inbox.takes(f"s3://{inbox.bucket}/{it['key']}") and not _UNFINISHED.search(it["key"])
        }

    def _read_record(self) -> set[FileVersion]:
        lines = self._record.read_text().splitlines() if self._record.exists() else []
        # Each entry starts a new line, so an entry that a crash cut short spoils no other.
        return {tuple(json.loads(line)) for line in lines if re.search(r'-\d+"\]$', line)}


def _event(trigger: str, bucket: str, found: S3Object) -> Json:
    key, tag = quote_plus(found["key"], safe="/", errors="replace"), found["etag"]
    about = {"key": key, "size": found["size"], "eTag": tag, "sequencer": tag}
    s3 = {"bucket": {"name": bucket}, "object": about}
    body = {"Records": [{"eventSource": "aws:s3", "eventName": "ObjectCreated:Put", "s3": s3}]}
    queue = f"arn:aws:sqs:local:000000000000:stepwell-trigger-{trigger}"
    record = {"messageId": str(uuid.uuid4()), "eventSourceARN": queue, "body": json.dumps(body)}
    return {"Records": [record]}
