"""Builds a document's next version on a shelf that is not searched, and publishes it atomically.

Every write checks the lease, so a worker that was overtaken, or whose document was replaced or
deleted, changes nothing.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from stepwell.memory.documents.sections import Section
from stepwell.memory.knowledge.documents import drop_version, with_readers
from stepwell.memory.knowledge.retrieval import indexed_text, shelf_of
from stepwell.memory.search import passages
from stepwell.memory.search.passages import Embedding
from stepwell.store.database import Scope
from stepwell.store.ids import new_id

READERS = 3  # About how many of a tenant's documents are read at once.

_LEASED = """
    SELECT due_at FROM documents
    WHERE tenant = current_tenant() AND lease IS NOT NULL AND due_at > now()
"""
_PENDING = "FROM documents WHERE tenant = current_tenant() AND status = 'pending'"
_CLAIM = f"""
    UPDATE documents
    SET lease = %s, due_at = now() + make_interval(secs => %s), attempts = attempts + 1
    WHERE NOT EXISTS ({_LEASED} OFFSET {READERS - 1}) AND id = (
        SELECT id {_PENDING} AND due_at <= now() ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED
    ) RETURNING id, base, name, draft AS version, file, size, media_type, live_sha256, lease,
        attempts, error, stamp
"""
_NEXT_DUE = f"""
    SELECT extract(epoch FROM coalesce(
        (SELECT min(due_at) FROM ({_LEASED}) leased), (SELECT min(due_at) {_PENDING})
    ) - now())::float8
"""
_ADD = """
    INSERT INTO chunks (document, version, passage, page, heading)
    SELECT %s, %s, * FROM unnest(%s::bigint[], %s::integer[], %s::text[])
"""
_BOOKMARK = """
    SELECT coalesce(page, 1) AS page, count(*) AS stored, sum(count(*)) OVER ()::integer AS total
    FROM chunks WHERE document = %s AND version = %s GROUP BY 1 ORDER BY 1 DESC LIMIT 1
"""
_GO_LIVE = """
    UPDATE documents SET live = draft, live_sha256 = %s, passages = (
        SELECT count(*) FROM chunks WHERE document = documents.id AND version = documents.draft
    ) WHERE id = %s
"""
_SETTLE = """
    UPDATE documents SET status = %s, error = %s, size = %s, draft = NULL, file = NULL,
        lease = NULL, updated_at = now()
    WHERE id = %s
"""
_RELEASE = """
    UPDATE documents SET lease = NULL, due_at = now() + make_interval(secs => %s), error = %s
    WHERE id = %s AND lease = %s
"""


class Overtaken(Exception):
    """This worker has lost its lease on the draft."""


@dataclass
class Draft:
    scope: Scope
    id: str
    base: str
    name: str
    version: str
    file: str
    size: int | None
    media_type: str | None
    live_sha256: str | None
    lease: str
    attempts: int  # Consecutive attempts without progress, including this one.
    error: str | None  # The error of the previous attempt.
    stamp: str

    async def forget_other_readers(self) -> None:
        """Start over if other readers began this draft, since they cut it into other passages."""
        if not self.stamp.startswith(with_readers("")):
            async with self._held() as tx:
                await drop_version(tx, self.id, self.version)
                sql = "UPDATE documents SET stamp = %s WHERE id = %s"
                await tx.rows(sql, with_readers(self.stamp), self.id)

    async def bookmark(self) -> tuple[int, int, int]:
        """Return the last page reached, the passages stored for it, and the total stored."""
        row = await self.scope.row(_BOOKMARK, self.id, self.version)
        return (row["page"], row["stored"], row["total"]) if row else (1, 0, 0)

    async def add(
        self, chunks: Sequence[Section], embeddings: Sequence[Embedding | None] | None
    ) -> None:
        async with self._held() as tx:
            ids = await passages.add(tx, self._shelf, [*map(indexed_text, chunks)], embeddings)
            places = [it.page for it in chunks], [it.heading for it in chunks]
            await tx.rows(_ADD, self.id, self.version, ids, *places)
            await tx.rows("UPDATE documents SET attempts = 0 WHERE id = %s", self.id)

    async def go_live(self, sha256: str) -> None:
        """Replace the live version with this draft, in one transaction."""
        async with self._held() as tx:
            old = await tx.value("SELECT live FROM documents WHERE id = %s", self.id)
            await drop_version(tx, self.id, old)
            await passages.move(tx, self._shelf, shelf_of(self.base))
            await tx.rows(_GO_LIVE, sha256, self.id)
            await tx.rows(_SETTLE, "ready", None, self.size, self.id)

    async def drop(self, status: str, error: str | None = None) -> None:
        """Discard the draft and set the document's status. Any live version stays searchable."""
        async with self._held() as tx:
            await drop_version(tx, self.id, self.version)
            await tx.rows(_SETTLE, status, error, self.size, self.id)

    async def release(self, delay: float = 0, error: str | None = None) -> None:
        """Give up the lease, so that the draft can be claimed again after `delay` seconds."""
        await self.scope.rows(_RELEASE, delay, error, self.id, self.lease)

    @property
    def _shelf(self) -> str:
        return f"draft/{self.version}"

    @asynccontextmanager
    async def _held(self) -> AsyncIterator[Scope]:
        async with self.scope.transaction() as tx:
            sql = "SELECT true FROM documents WHERE id = %s AND lease = %s FOR UPDATE"
            if not await tx.value(sql, self.id, self.lease):
                raise Overtaken
            yield tx


async def claim(scope: Scope, seconds: float) -> Draft | None:
    """Lease the tenant's next pending draft for `seconds`, unless enough are being read already."""
    row = await scope.row(_CLAIM, new_id("lease"), seconds)
    return Draft(scope, **row) if row else None


async def next_due(scope: Scope) -> float | None:
    """Return the seconds until another job is needed, or None if nothing is pending.

    While a worker holds a lease, it reads the other drafts itself, so a job is needed only when
    that lease expires.
    """
    seconds: float | None = await scope.value(_NEXT_DUE)
    return seconds
