"""A run's changes of status: admitting, renewing, parking, finishing, cancelling and deleting.

No change can strand a run, because a watchdog job is sent before the change commits. What should
follow the commit (launching an execution, admitting the next run, the on-finish hooks) is done at
once by the transaction's `after_commit`. If this process dies first, the watchdog does it.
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
    """How a run ended. `partial` marks an output that a limit cut short."""

    status: FinalStatus
    output: Any = None
    error: dict[str, str] | None = None
    partial: bool = False

    @classmethod
    def failure(cls, error: StepwellError) -> "Ending":
        return cls("failed", error={"code": error.code, "message": error.message})


def ticket_of(run: RunRow, *, ahead: int = 0) -> Ticket:
    """Return the ticket for the run's present epoch, or for the epoch `ahead` of that."""
    return Ticket(tenant=run["tenant"], run=run["id"], epoch=run["epoch"] + ahead)


async def lock(tx: Scope, run_id: str) -> RunRow:
    """Lock the run and its session until the transaction ends, and return the run's row."""
    if run := await tx.row("SELECT * FROM lock_run(%s)", run_id):
        return cast(RunRow, run)
    raise no_such_run(run_id)


async def send_watchdog(platform: Platform, ticket: Ticket, delay: float | None = None) -> None:
    """Schedule a check on this execution.

    Call this with the run locked. The job takes the same lock, so it cannot see the run before the
    caller's change has committed.
    """
    job = WatchJob(job="watch", tenant=ticket["tenant"], run=ticket["run"], epoch=ticket["epoch"])
    await platform.host.enqueue(job, platform.settings.grace_seconds if delay is None else delay)


async def wake_relays(platform: Platform, run: RunRow) -> None:
    """Restart the relays of sockets that follow this run, since they stop while it is not running.

    Like a watchdog, the job is sent before the change commits.
    """
    if run["followed"] and run["status"] != "running":
        job = WakeRelaysJob(job="wake_relays", tenant=run["tenant"], run=run["id"])
        await platform.host.enqueue(job)


async def admit(platform: Platform, tx: Scope, run: RunRow) -> None:
    """Launch a locked, queued run if it is next in the queue and there is room for it."""
    if not await _try_admit(platform, tx, run):
        # A run that ends before this commit cannot see this one in the queue, so look again.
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
    """Numbers one process's calls of `admit_queued`, so that one pass can serve several calls."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    asked: int = 0
    answered: int = 0  # The last call after whose arrival the queue had no run to admit.


_admissions: WeakKeyDictionary[Database, _Admissions] = WeakKeyDictionary()


async def admit_queued(platform: Platform) -> None:
    """Launch queued runs, of any tenant, until there is no room or none is left.

    Callers in one process share one loop. If each had its own, they would all wait to lock the same
    run, and would fill the connection pool.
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
    """Give a locked, running run a new epoch, which stops its old execution, and launch another."""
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
    """Move a run to a new execution, before the state machine's history reaches its limit."""
    async with platform.database.tenant(ticket["tenant"]).transaction() as tx:
        run = await lock(tx, ticket["run"])
        if is_current(run, ticket):
            await renew(platform, tx, run)


async def park(platform: Platform, tx: Scope, run_id: str) -> bool:
    """Set a locked run to `waiting`, freeing its place. Return False if a call can go on."""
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
    """End a run as `finish` does, but leave the follow-up to an immediate watchdog job.

    The `tool` function needs this, because it has no permission to launch the next run.
    """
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
    """Once a run has stopped running, admit the next run and send the `follow_up` job."""
    tx.after_commit(partial(_try_follow_up, platform, tx.name, run_id))


async def _try_follow_up(platform: Platform, tenant: str, run_id: str) -> None:
    """The hooks are left to a job, since only `upkeep` may send results to the outside world."""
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
    """Cancel a locked run, unless it has ended already."""
    if run["turn"] is None:
        await send_watchdog(platform, ticket_of(run))
        await wake_relays(platform, run)
        await finish(platform, tx, run["id"], Ending("cancelled"))


async def delete(platform: Platform, tx: Scope, run_ids: list[str]) -> None:
    """Delete runs in any status, and admit queued runs in their place."""
    await tx.rows("SELECT delete_runs(%s)", run_ids)
    tx.after_commit(partial(admit_queued, platform))


def is_current(run: RunRow, ticket: Ticket) -> bool:
    """Whether the ticket's execution is still the one that may work on the run."""
    return run["status"] == "running" and run["epoch"] == ticket["epoch"]


@asynccontextmanager
async def unless_deleted(platform: Platform, tenant: str, run_id: str) -> AsyncIterator[None]:
    """Swallow any error that a worker meets because its run was deleted while it worked."""
    try:
        yield
    except Unavailable:
        raise  # The work is retried, and the retry notices if the run is gone.
    except Exception:
        if await run_exists(platform.database.tenant(tenant), run_id):
            raise
        log.info("Stopped, since run %s has been deleted", run_id)


def gave_up(attempts: int, trouble: str | None) -> RunError:
    """Return the error for a run that has used up its attempts. `trouble` is the last cause."""
    cause = trouble or "its worker crashed, or ran out of time or memory"
    return RunError(
        f"The run made no progress in {attempts} attempts: {cause}", code="too_many_attempts"
    )
