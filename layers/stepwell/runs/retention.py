"""Deletes runs, batches, events, files and deleted facts' digests, after their retention periods.

Nothing polls: one timer is set for whatever is due next. A sweep that finds nothing to wait for
leaves the timer off, and the next write turns it on. As with a watchdog, the job is sent before the
timer's change commits.
"""

import time
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta

from stepwell.jobs import SweepJob
from stepwell.project.sections.operations import Retention
from stepwell.runs.platform import Platform
from stepwell.store.database import SHARED, Scope

Periods = Mapping[str, timedelta]

PIECE = 50  # How many runs or files one transaction deletes.
SWEEP_SECONDS = 30  # After this long, a sweep leaves the rest to another job.
SLACK = timedelta(hours=1)  # How late a deletion may be, so that a busy deployment sweeps in bulk.

_DELETE = {
    "runs": "SELECT delete_runs(%(keys)s)",
    "batches": "DELETE FROM batches WHERE id = ANY (%(keys)s) AND finished_at IS NOT NULL",
    "forgotten_facts": "DELETE FROM forgotten_facts WHERE id = ANY (%(keys)s)",
    "events": "SELECT expire_events(%(keys)s)",
    "files": """DELETE FROM files f WHERE ctid = ANY (%(keys)s::text[]::tid[])
                AND updated_at <= now() - %(period)s AND NOT is_in_use(f)""",
}
_TIMER = "SELECT due_at FROM retention_timer FOR UPDATE"


async def adopt(platform: Platform, retention: Retention) -> None:
    """Take the project's retention periods at a deploy, and sweep at once, as they may be new."""
    async with platform.database.tenant(SHARED).transaction() as tx:
        await tx.rows("UPDATE retention_timer SET enabled = %s", bool(retention.periods))
        await _set_timer(platform, tx, timedelta() if retention.periods else None)


async def expect_sweep(platform: Platform, tx: Scope) -> None:
    """Make sure that a sweep is scheduled. Call this last in a transaction whose writes expire."""
    if due := await tx.value("SELECT hasten_sweep(%s)", SLACK):
        await _send(platform, due, SLACK)


async def sweep(platform: Platform, due: str) -> None:
    """Delete what is overdue and reset the timer. Do nothing if the timer has moved from `due`."""
    shared = platform.database.tenant(SHARED)
    if await shared.value(_TIMER) != datetime.fromisoformat(due):
        return
    periods = (await platform.definitions.latest(SHARED)).config.retention.periods
    pause = await _delete_overdue(shared, periods)
    async with shared.transaction() as tx:
        if await tx.value(_TIMER) == datetime.fromisoformat(due):
            left = await _until_next(tx, periods)
            await _set_timer(platform, tx, None if left is None else max(left, pause))


async def _delete_overdue(shared: Scope, periods: Periods) -> timedelta:
    """Delete for up to `SWEEP_SECONDS`, and return the shortest pause before the next sweep."""
    deadline, pause = time.monotonic() + SWEEP_SECONDS, timedelta()
    for kind, period in periods.items():
        while await _delete_piece(shared, kind, period):
            if time.monotonic() > deadline:
                return timedelta()
            pause = SLACK
    return pause


async def _delete_piece(shared: Scope, kind: str, period: timedelta) -> bool:
    by_tenant = defaultdict(list)
    overdue = f"SELECT tenant, key FROM oldest_{kind}(%s) WHERE since <= now() - %s"
    for row in await shared.rows(overdue, PIECE, period):
        by_tenant[row["tenant"]].append(row["key"])
    for tenant, keys in by_tenant.items():
        await shared.database.tenant(tenant).rows(_DELETE[kind], keys=keys, period=period)
    return bool(by_tenant)


async def _until_next(shared: Scope, periods: Periods) -> timedelta | None:
    waits = [
        await shared.value(f"SELECT since + %s - now() FROM oldest_{kind}(1)", period)
        for kind, period in periods.items()
    ]
    return min((wait for wait in waits if wait is not None), default=None)


async def _set_timer(platform: Platform, tx: Scope, delay: timedelta | None) -> None:
    sql = "UPDATE retention_timer SET due_at = now() + %s::interval RETURNING due_at"
    due = await tx.value(sql, delay)
    if delay is not None:
        await _send(platform, due, delay)


async def _send(platform: Platform, due: datetime, delay: timedelta) -> None:
    await platform.host.enqueue(SweepJob(job="sweep", due=due.isoformat()), delay.total_seconds())
