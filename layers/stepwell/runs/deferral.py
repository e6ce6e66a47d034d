"""Deferring a run that must wait for its model or its budget.

A deferred run has the status `queued`, holds no place and costs nothing. A watchdog job, sent
before the deferral commits, makes the run eligible again when its time comes.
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
_REQUEUE = "UPDATE runs SET deferred_until = NULL WHERE id = %s"


@dataclass(frozen=True)
class Deferral:
    """Why a run must wait, and for how long."""

    reason: str
    seconds: float
    holds_line: bool = False  # The tenant's other background runs should wait too.
    usd: float = 0  # The dollars that the run is waiting for.
    lost: float = 0  # Seconds of an outage that passed before this wait.

    @classmethod
    def spent(cls, short: Shortfall) -> Self:
        """Return a deferral that lasts until a spent quota resets."""
        holds_line = short.holder == "tenant" and short.is_mostly_spent
        return cls("budget_spent", short.resets_in or 0, holds_line, short.wanted)

    @classmethod
    def reserved(cls, short: Shortfall) -> Self:
        """Return a deferral of a few seconds, in which other runs may release reserved dollars."""
        return cls("budget_reserved", random.uniform(2, 4), holds_line=short.holder != "user")


async def wait_out(
    outage: Outage, scope: Scope, run: str, *, background: bool, lost: float, has_progressed: bool
) -> Deferral | None:
    """Return how a run should wait out its model's outage, or None if it has waited long enough.

    `lost` is the seconds that the failed call took. Progress resets the time waited, and
    `has_progressed` reports progress that may not be committed yet.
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
    # A run that is refused repeatedly backs off for longer, and then stops holding up the others.
    holds_line = background and seconds <= SHORT_HOLD_SECONDS
    return Deferral("throttled", seconds, holds_line=holds_line, lost=lost)


async def defer(platform: Platform, tx: Scope, ticket: Ticket, deferral: Deferral) -> None:
    """Defer a locked run.

    Only `upkeep` can set a long timer, so the first watchdog comes soon and schedules the rest.
    """
    seconds = 0 if await _is_affordable(tx, ticket["run"], deferral) else deferral.seconds
    await lifecycle.send_watchdog(platform, ticket, min(seconds, platform.settings.grace_seconds))
    sql = "SELECT defer_run(%s, %s, %s, %s)"
    await tx.rows(sql, ticket["run"], seconds, deferral.reason, deferral.holds_line)
    if deferral.lost:
        await tx.rows(_ADD_LOST, deferral.lost, ticket["run"])
    lifecycle.follow_up_after_commit(platform, tx, ticket["run"])


async def defer_unrouted(platform: Platform, ticket: Ticket, deferral: Deferral) -> None:
    """Defer a run that is still being routed, and so has no step to defer it."""
    async with platform.database.tenant(ticket["tenant"]).transaction() as tx:
        if lifecycle.is_current(await lifecycle.lock(tx, ticket["run"]), ticket):
            await defer(platform, tx, ticket, deferral)


async def _is_affordable(tx: Scope, run: str, deferral: Deferral) -> bool:
    """Whether the dollars that the run lacked are available after all.

    A limit may have been raised since the refusal. That change could not requeue this run, because
    its deferral had not committed.
    """
    if not deferral.usd:
        return False
    short = await tx.value("SELECT shortfall(%s, %s)", run, deferral.usd)
    return not short or deferral.usd <= Shortfall(**short).unspent


async def requeue_if_due(platform: Platform, tx: Scope, run: RunRow) -> None:
    """Make a locked, deferred run eligible again if its time has come, or else keep watching."""
    assert run["deferred_until"]
    left = (run["deferred_until"] - await tx.value("SELECT clock_timestamp()")).total_seconds()
    if left > 0:
        await lifecycle.send_watchdog(platform, lifecycle.ticket_of(run), left)
    else:
        await tx.rows(_REQUEUE, run["id"])
        tx.after_commit(partial(lifecycle.admit_queued, platform))


async def requeue_for_budget(platform: Platform, tenant: str) -> None:
    """The tenant's limits have changed, so requeue its runs that wait for budget."""
    scope = platform.database.tenant(tenant)
    await scope.rows("SELECT lock_budget(%s)", tenant)  # Let any deferral commit first.
    for run in await scope.rows(_AWAITING_DOLLARS):
        await scope.rows(_REQUEUE, run["id"])
    await lifecycle.admit_queued(platform)


async def requeue_at_deploy(platform: Platform) -> None:
    """A deploy may have raised the limits, so requeue all runs that wait for budget.

    The `migrate` function cannot launch runs, so a watchdog job admits them.
    """
    async with await platform.database.as_owner() as owner:
        runs = await (await owner.execute(_AWAITING_DOLLARS)).fetchall()
    for run in runs:
        await platform.database.tenant(run["tenant"]).rows(_REQUEUE, run["id"])
    if runs:
        ticket = Ticket(tenant=runs[0]["tenant"], run=runs[0]["id"], epoch=runs[0]["epoch"])
        await lifecycle.send_watchdog(platform, ticket, delay=0)
