"""A run that must wait goes back to the queue, where it holds no place and costs nothing.

Its watchdog, which is sent before that commits, puts it back in line when its time has come.
"""

import random
from dataclasses import dataclass
from functools import partial
from typing import Self

from stepwell.errors import Outage
from stepwell.jobs import Ticket
from stepwell.limits.quotas import Shortfall
from stepwell.retries import backoff
from stepwell.runs import lifecycle
from stepwell.runs.platform import Platform
from stepwell.runs.row import RunRow
from stepwell.store.database import Scope

LONGEST_BACKOFF = 300
LONGEST_RETRY_AFTER = 24 * 3600
SHORT_HOLD_SECONDS = 60
LONGEST_INTERACTIVE_BACKOFF = 15
# How long a run waits for its model, counted from when it last made progress.
INTERACTIVE_OUTAGE_SECONDS = 120
BACKGROUND_OUTAGE_SECONDS = 6 * 3600

_AWAITING_DOLLARS = """
    SELECT tenant, id, epoch FROM stepwell.runs
    WHERE status = 'queued' AND deferred_until IS NOT NULL AND 'budget_spent' = (
        SELECT data ->> 'reason' FROM stepwell.events
        WHERE run = runs.id AND type = 'run.deferred' ORDER BY n DESC LIMIT 1
    )
"""
_WAITED = "SELECT deferrals, throttled_seconds FROM runs WHERE id = %s AND deferrals > 0"
_ADD_LOST = "UPDATE runs SET throttled_seconds = throttled_seconds + %s WHERE id = %s"
_RECALL = "UPDATE runs SET deferred_until = NULL WHERE id = %s"


@dataclass(frozen=True)
class Deferral:
    reason: str
    seconds: float
    holds_line: bool = False  # The tenant's other background runs would only find the same.
    usd: float = 0  # What it waits to have unspent.
    lost: float = 0  # Seconds of an outage that passed before this wait.

    @classmethod
    def spent(cls, short: Shortfall) -> Self:
        holds_line = short.holder == "tenant" and short.is_mostly_spent
        return cls("budget_spent", short.resets_in or 0, holds_line, short.wanted)

    @classmethod
    def reserved(cls, short: Shortfall) -> Self:
        return cls("budget_reserved", random.uniform(2, 4), holds_line=short.holder != "user")


async def wait_out(
    outage: Outage, scope: Scope, run: str, *, background: bool, lost: float, has_progressed: bool
) -> Deferral | None:
    """How a run is to wait for its model, or None if it has waited enough and the call fails.

    `lost` is the seconds that the failed call took. Progress starts the count afresh, and
    `has_progressed` tells of progress that may not be committed yet.
    """
    earlier = None if has_progressed else await scope.row(_WAITED, run)
    count, waited = (earlier["deferrals"], earlier["throttled_seconds"]) if earlier else (0, 0)
    usual = BACKGROUND_OUTAGE_SECONDS if background else INTERACTIVE_OUTAGE_SECONDS
    left = (outage.outage_seconds or usual) - waited - lost
    if left <= 0 or (not background and outage.retry_after > left):
        return None
    longest = LONGEST_BACKOFF if background else LONGEST_INTERACTIVE_BACKOFF
    pause = backoff(count, first=1, longest=longest)
    seconds = max(min(outage.retry_after, LONGEST_RETRY_AFTER), pause)
    if not outage.is_throttling:
        return Deferral("model_unavailable", seconds, lost=lost)
    # A run that is refused time after time stops holding up the rest.
    holds_line = background and seconds <= SHORT_HOLD_SECONDS
    return Deferral("throttled", seconds, holds_line=holds_line, lost=lost)


async def defer(platform: Platform, tx: Scope, ticket: Ticket, deferral: Deferral) -> None:
    """For a locked run. A long wait is timed by the watchdog, since only `upkeep` can set one."""
    seconds = 0 if await _has_come(tx, ticket["run"], deferral) else deferral.seconds
    await lifecycle.send_watchdog(platform, ticket, min(seconds, platform.settings.grace_seconds))
    sql = "SELECT defer_run(%s, %s, %s, %s)"
    await tx.rows(sql, ticket["run"], seconds, deferral.reason, deferral.holds_line)
    if deferral.lost:
        await tx.rows(_ADD_LOST, deferral.lost, ticket["run"])
    lifecycle.follow_up_after_commit(platform, tx, ticket["run"])


async def defer_unrouted(platform: Platform, ticket: Ticket, deferral: Deferral) -> None:
    """For a run that has no step to do it."""
    async with platform.database.tenant(ticket["tenant"]).transaction() as tx:
        if lifecycle.is_current(await lifecycle.lock(tx, ticket["run"]), ticket):
            await defer(platform, tx, ticket, deferral)


async def _has_come(tx: Scope, run: str, deferral: Deferral) -> bool:
    """A limit that was raised since the refusal found no run to recall."""
    if not deferral.usd:
        return False
    short = await tx.value("SELECT shortfall(%s, %s)", run, deferral.usd)
    return not short or deferral.usd <= Shortfall(**short).unspent


async def requeue_if_due(platform: Platform, tx: Scope, run: RunRow) -> None:
    """For a locked, deferred run."""
    assert run["deferred_until"]
    left = (run["deferred_until"] - await tx.value("SELECT clock_timestamp()")).total_seconds()
    if left > 0:
        await lifecycle.send_watchdog(platform, lifecycle.ticket_of(run), left)
    else:
        await tx.rows(_RECALL, run["id"])
        tx.after_commit(partial(lifecycle.admit_queued, platform))


async def requeue_for_budget(platform: Platform, tenant: str) -> None:
    """The tenant's limits have changed, so what its runs wait for may have come."""
    scope = platform.database.tenant(tenant)
    await scope.rows("SELECT lock_budget(%s)", tenant)  # A deferral under way commits first.
    for run in await scope.rows(_AWAITING_DOLLARS):
        await scope.rows(_RECALL, run["id"])
    await lifecycle.admit_queued(platform)


async def requeue_at_deploy(platform: Platform) -> None:
    """So may the project's have. `migrate` launches nothing, so a watchdog admits the runs."""
    async with await platform.database.as_owner() as owner:
        runs = await (await owner.execute(_AWAITING_DOLLARS)).fetchall()
    for run in runs:
        await platform.database.tenant(run["tenant"]).rows(_RECALL, run["id"])
    if runs:
        ticket = Ticket(tenant=runs[0]["tenant"], run=runs[0]["id"], epoch=runs[0]["epoch"])
        await lifecycle.send_watchdog(platform, ticket, delay=0)
