"""A run's changes of status.

No change can strand a run, because a watchdog is sent before it commits. Whatever should follow
the commit (a launch, the next run's turn, word to the outside) is done at once by the transaction's
`after_commit`, and is done by that watchdog if this process dies first.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast
from weakref import WeakKeyDictionary

from stepwell.errors import NotFound, RunError, StepwellError, Unavailable
from stepwell.event_types import FinalStatus
from stepwell.jobs import FollowUpJob, Ticket, WakeRelaysJob, WatchJob
from stepwell.runs.platform import Platform
from stepwell.runs.queries import run_exists
from stepwell.runs.row import RunRow
from stepwell.runs.views import RunView, get_run, no_such_run
from stepwell.store.database import NOBODY, Database, Scope, as_json

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ending:
    status: FinalStatus
    output: Any = None
    error: dict[str, str] | None = None
    partial: bool = False

    @classmethod
    def failure(cls, error: StepwellError) -> "Ending":
        return cls("failed", error={"code": error.code, "message": error.message})


def ticket_of(run: RunRow, *, ahead: int = 0) -> Ticket:
    return Ticket(tenant=run["tenant"], run=run["id"], epoch=run["epoch"] + ahead)


async def lock(tx: Scope, run_id: str) -> RunRow:
    if run := await tx.row("SELECT * FROM lock_run(%s)", run_id):
        return cast(RunRow, run)
    raise no_such_run(run_id)


async def send_watchdog(platform: Platform, ticket: Ticket, delay: float | None = None) -> None:
    """Sent with the run locked, it can't arrive to find the change still uncommitted."""
    job = WatchJob(job="watch", tenant=ticket["tenant"], run=ticket["run"], epoch=ticket["epoch"])
    await platform.host.enqueue(job, platform.settings.grace_seconds if delay is None else delay)


async def wake_relays(platform: Platform, run: RunRow) -> None:
    """Nothing relays a resting run to its sockets. Like a watchdog, this precedes the commit."""
    if run["followed"] and run["status"] != "running":
        job = WakeRelaysJob(job="wake_relays", tenant=run["tenant"], run=run["id"])
        await platform.host.enqueue(job)


async def admit(platform: Platform, tx: Scope, run: RunRow) -> None:
    """Let a locked, queued run go on, if it may."""
    if not await _try_admit(platform, tx, run):
        # A run that ends meanwhile may miss this one in the queue.
        tx.after_commit(partial(admit_queued, platform))


async def _try_admit(platform: Platform, tx: Scope, run: RunRow) -> bool:
    settings = platform.settings
    await send_watchdog(platform, ticket_of(run, ahead=1))
    await wake_relays(platform, run)
    sql = "SELECT admit_run(%s, %s, %s)"
    if not await tx.value(sql, run["id"], settings.max_runs, 2 * settings.grace_seconds):
        return False
    tx.after_commit(partial(_launch, platform, run))
    return True


async def _launch(platform: Platform, run: RunRow) -> None:
    """Start the execution for the epoch after `run`'s, which has just been committed."""
    route = run["agent"] is None or run["unread"] or bool(run["unscreened"])
    try:
        await platform.host.launch(ticket_of(run, ahead=1), route=route)
    except Unavailable as error:
        log.warning("Run %s is left to its watchdog: %s", run["id"], error)


@dataclass
class _Admissions:
    """One process's calls of `admit_queued`, numbered as they arrive."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    asked: int = 0
    answered: int = 0  # No run could go on at some moment after this call had arrived.


_admissions: WeakKeyDictionary[Database, _Admissions] = WeakKeyDictionary()


async def admit_queued(platform: Platform) -> None:
    """Give free places to the runs that are next in line, whoever's they are.

    Callers in one process share a loop. Side by side they would all lock the same run, and fill
    the connection pool with that wait.
    """
    admissions = _admissions.setdefault(platform.database, _Admissions())
    admissions.asked += 1
    number, everyone = admissions.asked, platform.database.tenant(NOBODY)
    async with admissions.lock:
        while admissions.answered < number:
            asked = admissions.asked
            place = await everyone.row("SELECT * FROM next_in_line(%s)", platform.settings.max_runs)
            if place:
                await _admit_one(platform, place["tenant"], place["run"])
            else:
                admissions.answered = asked


async def _admit_one(platform: Platform, tenant: str, run_id: str) -> None:
    with suppress(NotFound):
        async with platform.database.tenant(tenant).transaction() as tx:
            run = await lock(tx, run_id)
            if run["status"] == "queued":
                await _try_admit(platform, tx, run)


async def renew(platform: Platform, tx: Scope, run: RunRow) -> None:
    """Fence out a locked, running run's execution, and launch another."""
    await send_watchdog(platform, ticket_of(run, ahead=1))
    await tx.rows(
        """UPDATE runs SET epoch = epoch + 1, token = token + 1, ticked_at = now(),
               due_at = now() + make_interval(secs => %s)
           WHERE id = %s""",
        2 * platform.settings.grace_seconds,
        run["id"],
    )
    tx.after_commit(partial(_launch, platform, run))


async def continue_afresh(platform: Platform, ticket: Ticket) -> None:
    """Move a run to a new execution, before this one's history is full."""
    async with platform.database.tenant(ticket["tenant"]).transaction() as tx:
        run = await lock(tx, ticket["run"])
        if is_current(run, ticket):
            await renew(platform, tx, run)


async def park(platform: Platform, tx: Scope, run_id: str) -> bool:
    """Let a locked run wait, holding no place. False if it has a call that can go on."""
    if not await tx.value("SELECT park_run(%s)", run_id):
        return False
    follow_up_after_commit(platform, tx, run_id)
    return True


async def finish(platform: Platform, tx: Scope, run_id: str, ending: Ending) -> None:
    """End a locked run, unless it has ended already."""
    await _record_ending(tx, run_id, ending)
    follow_up_after_commit(platform, tx, run_id)


async def finish_via_watchdog(
    platform: Platform, tx: Scope, ticket: Ticket, ending: Ending
) -> None:
    """As `finish`, but a watchdog follows up at once. `tool` needs this, as it can't launch."""
    await _record_ending(tx, ticket["run"], ending)
    tx.after_commit(partial(send_watchdog, platform, ticket, delay=0))


async def _record_ending(tx: Scope, run_id: str, ending: Ending) -> None:
    await tx.rows(
        "SELECT finish_run(%s, %s, %s, %s, %s)",
        run_id,
        ending.status,
        as_json(ending.output),
        as_json(ending.error),
        ending.partial,
    )


def follow_up_after_commit(platform: Platform, tx: Scope, run_id: str) -> None:
    """For a run that stops running: its place goes to the next, and the outside is told."""
    tx.after_commit(partial(_try_follow_up, platform, tx.name, run_id))


async def _try_follow_up(platform: Platform, tenant: str, run_id: str) -> None:
    """Leaves the outbox to `upkeep`, the one function that may tell the outside world."""
    try:
        await admit_queued(platform)
        await platform.host.enqueue(FollowUpJob(job="follow_up", tenant=tenant, run=run_id))
    except Unavailable as error:
        log.warning("The end of run %s is left to its watchdog: %s", run_id, error)


async def cancel(platform: Platform, tenant: str, run_id: str) -> RunView:
    scope = platform.database.tenant(tenant)
    async with scope.transaction() as tx:
        await cancel_locked(platform, tx, await lock(tx, run_id))
    return await get_run(scope, run_id)


async def cancel_locked(platform: Platform, tx: Scope, run: RunRow) -> None:
    if run["turn"] is None:
        await send_watchdog(platform, ticket_of(run))
        await wake_relays(platform, run)
        await finish(platform, tx, run["id"], Ending("cancelled"))


async def delete(platform: Platform, tx: Scope, run_ids: list[str]) -> None:
    """Delete runs in any state, and give their places to the next in line."""
    await tx.rows("SELECT delete_runs(%s)", run_ids)
    tx.after_commit(partial(admit_queued, platform))


def is_current(run: RunRow, ticket: Ticket) -> bool:
    return run["status"] == "running" and run["epoch"] == ticket["epoch"]


# A worker whose run is deleted under it stops, however that shows: it is nobody's failure.


@asynccontextmanager
async def unless_deleted(platform: Platform, tenant: str, run_id: str) -> AsyncIterator[None]:
    try:
        yield
    except Unavailable:
        raise  # It is tried again, and then finds no run to work on.
    except Exception:
        if await run_exists(platform.database.tenant(tenant), run_id):
            raise
        log.info("Stopped, since run %s has been deleted", run_id)


def gave_up(attempts: int, trouble: str | None) -> RunError:
    cause = trouble or "its worker crashed, or ran out of time or memory"
    return RunError(
        f"The run made no progress in {attempts} attempts: {cause}", code="too_many_attempts"
    )
