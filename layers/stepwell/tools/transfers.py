"""Moves a call's files to and from the toolbox, which has no database and no right to the bucket.

The function that makes a call lends the toolbox signed URLs for a few keys in a folder that belongs
to that attempt alone, and deletes those keys when the call ends.

- To read a file, the toolbox writes its name to `request`. The calling function, which polls that
  key, copies the file from the caller's workspace to `data` and then says so in `answer`.
- A reply that is too large for Lambda is written to `reply`.
- The part of a journal that an agent's `code` must replay is read from `journal`, if it is large.
- A tool's progress is written to a key of its own. See `progress_relay.py`.

`transfer_client.py` is the toolbox's side.
"""

import asyncio
import hashlib
import json
import logging
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress

from stepwell.errors import StepwellError
from stepwell.host import TRANSFERS, Host, Report, ToolboxLost
from stepwell.store.database import Scope
from stepwell.store.ids import new_id
from stepwell.text import Json
from stepwell.tools.context import ToolContext
from stepwell.tools.progress_relay import ProgressReceiver
from stepwell.tools.spec import ToolSpec
from stepwell.tools.transfer_client import poll_delay
from stepwell.tools.workspace import Workspace

log = logging.getLogger(__name__)

MAX_JOURNAL_BYTES = 4_000_000  # Lambda takes 6 MB, which must hold the rest of the request too.


def transfers_of(tenant: str, *whose: str) -> str:
    """Return the prefix of a tenant's transfers, or of those of a user, or a user and a session."""
    digests = (hashlib.sha256(name.encode()).hexdigest()[:32] for name in whose)
    return TRANSFERS + "".join(f"{part}/" for part in (tenant, *digests))


class ToolboxWithFiles:
    """Sends one call's requests to the toolbox, and serves that call's files meanwhile."""

    def __init__(self, host: Host, scope: Scope, caller: ToolContext, spec: ToolSpec) -> None:
        self._host = host
        self._workspace = Workspace.of(scope, caller)
        self._may_read = spec.takes_caller
        self._is_generator = bool(spec.settings.get("is_generator"))
        session = transfers_of(caller.tenant, caller.user or "", caller.session)
        self._folder = f"{session}{new_id('call')}/"

    async def toolbox(self, request: Json, timeout: float, report: Report | None = None) -> Json:
        reply_url = await self._host.transfer_upload_url(f"{self._folder}reply")
        async with self._lending_files() as files:
            request = request | {"reply_url": reply_url, "files": files}
            try:
                async with self._within_lambdas_limit(request) as sent:
                    reply = await self._ask(sent, timeout, report)
            except ToolboxLost:
                await self._delete("reply")
                raise
        return await self._stored_reply() if reply.get("is_stored") else reply

    async def _ask(self, request: Json, timeout: float, report: Report | None) -> Json:
        """Send the request, and relay its progress if the host cannot."""
        if report is None or self._host.streams_progress:
            return await self._host.toolbox(request, timeout, report)
        may_report = self._is_generator or request["action"] == "call_server"
        key = self._folder + new_id("call") if may_report else None
        url = await self._host.transfer_upload_url(key) if key else None
        receiver = ProgressReceiver(self._host, key=key, report=report)
        reply: Json = {}
        try:
            reply = await self._host.toolbox(request | {"progress_url": url}, timeout)
        finally:
            await receiver.finish(reply)
        return reply

    @asynccontextmanager
    async def _within_lambdas_limit(self, request: Json) -> AsyncIterator[Json]:
        """Yield the request, with an agent's journal in the bucket if that is too large to send."""
        journal = {key: request[key] for key in ("waves", "inputs") if request.get(key)}
        body = json.dumps(journal).encode()
        if len(body) <= MAX_JOURNAL_BYTES:
            yield request
            return
        await self._host.put_file(f"{self._folder}journal", body)
        try:
            url = await self._host.transfer_download_url(f"{self._folder}journal")
            yield request | dict.fromkeys(journal) | {"journal_url": url}
        finally:
            await self._delete("journal")

    async def _stored_reply(self) -> Json:
        """Fetch a large reply. The tool has run, so a failure must not look like a refusal."""
        try:
            stored = await self._host.get_file(f"{self._folder}reply")
        except StepwellError:
            stored = None
        await self._delete("reply")
        if stored is None:
            raise ToolboxLost("its result could not be fetched from the bucket")
        return dict(json.loads(stored))

    @asynccontextmanager
    async def _lending_files(self) -> AsyncIterator[Json | None]:
        """Yield what the toolbox needs to read the workspace, or None if it has nothing to read."""
        names = list(await self._workspace.files()) if self._may_read else []
        if not names:
            yield None
            return
        lent = {
            "names": names,
            "request_url": await self._host.transfer_upload_url(f"{self._folder}request"),
            "answer_url": await self._host.transfer_download_url(f"{self._folder}answer"),
            "data_url": await self._host.transfer_download_url(f"{self._folder}data"),
        }
        has_ended = asyncio.Event()
        serving = asyncio.create_task(self._serve(names, has_ended))
        try:
            yield lent
        finally:
            # Cancelling would leave a write running in its thread, to land after the deletion.
            has_ended.set()
            await asyncio.wait([serving])
            await self._delete("request", "answer", "data")

    async def _serve(self, names: Collection[str], has_ended: asyncio.Event) -> None:
        answered, quiet_since = None, time.monotonic()
        while not await _is_set_within(has_ended, poll_delay(quiet_since)):
            try:
                request = await self._host.get_file(f"{self._folder}request")
                if request and request != answered:
                    await self._answer(json.loads(request), names)
                    answered, quiet_since = request, time.monotonic()
            except Exception as error:
                log.warning("A tool's file is not served yet: %s", type(error).__name__)

    async def _answer(self, request: Json, names: Collection[str]) -> None:
        file = await self._workspace.file(request["name"]) if request["name"] in names else None
        if file:
            await self._host.put_file(f"{self._folder}data", file.data)
        answer = {"id": request["id"], "found": bool(file), "media_type": file and file.media_type}
        await self._host.put_file(f"{self._folder}answer", json.dumps(answer).encode())

    async def _delete(self, *names: str) -> None:
        """Delete these keys. A failure must not cost the call its result, and the keys expire."""
        deletions = (self._host.delete_file(self._folder + name) for name in names)
        await asyncio.gather(*deletions, return_exceptions=True)


async def _is_set_within(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()
