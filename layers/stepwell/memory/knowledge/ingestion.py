"""The job that reads a tenant's pending documents, a batch of passages at a time.

The remaining work is read from the tables, so a job may be killed or repeated. While any document
is pending, a job queues one more job before it ends.
"""

import asyncio
import hashlib
import logging
import time
from contextlib import aclosing, suppress
from dataclasses import dataclass

from stepwell import isolation
from stepwell.errors import StepwellError
from stepwell.host import Host
from stepwell.limits.tenant_payer import TenantPayer
from stepwell.memory.documents.extraction import read_passages
from stepwell.memory.documents.sections import Section, Unreadable, too_costly
from stepwell.memory.knowledge import documents, drafts
from stepwell.memory.knowledge.drafts import Draft, Overtaken
from stepwell.memory.knowledge.retrieval import indexed_text
from stepwell.memory.search.indexer import index_soon
from stepwell.memory.search.passages import Embedding
from stepwell.models.vectors import BATCH
from stepwell.project.config import Model
from stepwell.project.sections.attachments import split_s3
from stepwell.retries import backoff
from stepwell.store.database import Scope
from stepwell.store.definitions import Revision

log = logging.getLogger(__name__)

MAX_PASSAGES = 20_000  # Going live is one transaction, and must fit in the time that is left.
MAX_ATTEMPTS = 5
BATCH_SECONDS = 20  # The processor time allowed for reading one batch of passages.
RETRY_SECONDS = 1.0  # Doubled at each attempt.
WORKING_SHARE = 0.5  # No batch is started after this share of the function's time.
_LEAST_SECONDS = 90  # With less than this left, the work goes to a fresh invocation.
_EMBEDDING_SHARE = 0.3
_DIED = "its reader kept running out of time or memory. Split the file."


async def ingest(host: Host, scope: Scope, revision: Revision, seconds: float) -> None:
    """Read pending documents. `seconds` is the time that the function has left."""
    if seconds < _LEAST_SECONDS:
        await documents.wake(host, scope.name)
        return
    until = time.monotonic() + seconds * WORKING_SHARE
    reader = _Reader(
        host, TenantPayer(scope), revision.embedding_model, until, seconds * _EMBEDDING_SHARE
    )
    while draft := await drafts.claim(scope, seconds):
        with suppress(Overtaken):
            await reader.attempt(draft)
        await index_soon(host, revision)
        if reader.is_late:
            await documents.wake(host, scope.name)
            return
    if (delay := await drafts.next_due(scope)) is not None:
        await documents.wake(host, scope.name, max(delay, RETRY_SECONDS))


def _hash_of(data: bytes) -> str:
    return documents.with_readers(hashlib.sha256(data).hexdigest())


@dataclass
class _Reader:
    host: Host
    payer: TenantPayer
    model: Model | None
    until: float
    embedding_seconds: float

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self.until

    async def attempt(self, draft: Draft) -> None:
        try:
            if not await self._read(draft):
                await draft.release()
                return
        except Unreadable as error:
            await draft.drop(error.status, error.message)
        except isolation.LimitExceeded as limit:
            refusal = too_costly(draft.name, limit)
            await draft.drop(refusal.status, refusal.message)
        except StepwellError as error:
            log.warning("%s is not read yet: %s", draft.name, error.message)
            wait = backoff(draft.attempts - 1, first=RETRY_SECONDS, jitter=False)
            await draft.release(wait, error.message)
            return
        await documents.discard(self.host, draft.file)

    async def _read(self, draft: Draft) -> bool:
        """Read the draft. Return False if time ran out before it was published or dropped."""
        if draft.attempts > MAX_ATTEMPTS:
            await draft.drop("failed", f"{draft.name} was not read: {draft.error or _DIED}")
        elif (data := await self._fetch(draft)) is None:
            await draft.drop("failed", f"{draft.name}: its file is not there. Send it again.")
        elif (sha256 := _hash_of(data)) == draft.live_sha256:
            await draft.drop("ready")
        elif await self._store(draft, data):
            await draft.go_live(sha256)
        else:
            return False
        return True

    async def _fetch(self, draft: Draft) -> bytes | None:
        if (draft.size or 0) > documents.MAX_BYTES:
            raise Unreadable("unsupported", documents.too_large(draft.name))
        if draft.file.startswith("s3://"):
            data = await self.host.get_s3(*split_s3(draft.file))
        else:
            data = await self.host.get_file(draft.file)
        draft.size = None if data is None else len(data)
        return data

    async def _store(self, draft: Draft, data: bytes) -> bool:
        """Store passages from where the last attempt stopped. Return False if time ran out."""
        await draft.forget_other_readers()
        page, stored, total = await draft.bookmark()
        source = draft.name, data, draft.media_type, page, stored
        batches = isolation.batches(read_passages, *source, size=BATCH, seconds=BATCH_SECONDS)
        async with aclosing(batches):
            async for batch in batches:
                total += len(batch)
                if total > MAX_PASSAGES:
                    problem = f"{draft.name} makes over {MAX_PASSAGES:,} passages. Split it."
                    raise Unreadable("unsupported", problem)
                await draft.add(batch, await self._embed(batch))
                if self.is_late:  # Even after the last batch, since going live takes time too.
                    return False
        return True

    async def _embed(self, batch: list[Section]) -> list[Embedding | None] | None:
        """Embed a batch. If the model fails, the indexing job adds the vectors later."""
        if not (model := self.model):
            return None
        try:
            async with asyncio.timeout(self.embedding_seconds):
                embedded = await self.payer.embed_batch(
                    model, [*map(indexed_text, batch)], self.host
                )
        except TimeoutError:
            log.warning("Documents get their vectors later, since %s is slow.", model.name)
            self.model = None
            return None
        if embedded.needs_retry(embedded.settled()):
            log.warning("Documents get their vectors later: %s", embedded.error)
            self.model = None
        return [Embedding(model, vector) if vector else None for vector in embedded.vectors]
