"""Deletes data in small pieces. Each is a short transaction, so it is safe to stop anywhere."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from stepwell.errors import Unavailable
from stepwell.runs import lifecycle
from stepwell.runs.platform import Platform
from stepwell.service.erasure.inventory import COUNTED_AS
from stepwell.store.database import Scope

PIECE = 50  # The most runs, or rows of another table, that one transaction deletes.

# Postgres's own count of deleted rows, which includes cascades and triggers.
_TALLY = """
    SELECT name, pg_stat_get_xact_tuples_deleted(name::regclass) AS deleted
    FROM unnest(%s::text[]) AS name
"""

Step = Callable[[], Awaitable[bool]]  # Deletes one piece, and says whether it found any.


@dataclass
class Deletion:
    """One erasure in progress. Each `where` argument is SQL, with parameters from `values`."""

    platform: Platform
    scope: Scope
    values: dict[str, str]
    counts: Counter[str] = field(default_factory=Counter)

    async def exhaust(self, steps: Sequence[Step]) -> bool:
        """Repeat all the steps until none finds anything, and return whether any ever did.

        A run that starts during one round may copy data that is not deleted yet. The next round
        deletes that copy.
        """
        deadline = time.monotonic() + self.platform.settings.wait_seconds
        found = False
        while any([await _repeat(step, deadline) for step in steps]):
            found = True
        return found

    async def runs(self, where: str) -> bool:
        select = f"SELECT id FROM runs WHERE {where} LIMIT {PIECE}"
        if not (runs := await self.scope.rows(select, **self.values)):
            return False
        async with self.counting() as tx:
            await lifecycle.delete(self.platform, tx, [run["id"] for run in runs])
        return True

    async def runs_in_flight(self, where: str) -> bool:
        """Delete unfinished runs, queued ones first, or deleting a run would start the next."""
        return await self.runs(f"{where} AND turn IS NULL ORDER BY status = 'running'")

    async def rows(self, table: str, where: str) -> bool:
        select = f"SELECT ctid FROM {table} WHERE {where} LIMIT {PIECE}"
        if not await self.scope.row(select, **self.values):
            return False
        async with self.counting() as tx:
            await tx.rows(f"DELETE FROM {table} WHERE ctid = ANY (ARRAY({select}))", **self.values)
        return True

    @asynccontextmanager
    async def counting(self) -> AsyncIterator[Scope]:
        async with self.scope.transaction() as tx:
            before = await _tally(tx)
            yield tx
            deleted = await _tally(tx) - before
        self.counts += deleted


async def _repeat(step: Step, deadline: float) -> bool:
    found = False
    while await step():
        found = True
        if time.monotonic() > deadline:
            message = "There was no time to delete it all. Send this request again, to go on."
            raise Unavailable(message, code="erasure_unfinished")
    return found


async def _tally(tx: Scope) -> Counter[str]:
    rows = await tx.rows(_TALLY, list(COUNTED_AS))
    return Counter({COUNTED_AS[row["name"]]: row["deleted"] for row in rows})
