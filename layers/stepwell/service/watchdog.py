"""The watchdog: a delayed job for each running run, which restarts the run if its work is overdue.

The same job requeues a deferred run, and follows up a stopped run if its own process could not.
"""

from stepwell.errors import NotFound
from stepwell.jobs import Ticket
from stepwell.redaction import redact
from stepwell.runs import deferral, lifecycle, queries
from stepwell.runs.lifecycle import Ending, gave_up
from stepwell.runs.platform import Platform
from stepwell.runs.row import RunRow
from stepwell.service.on_finish import follow_up
from stepwell.store.database import Scope


async def watch(platform: Platform, ticket: Ticket, trouble: str | None = None) -> None:
    """Check on one execution of a run.

    `trouble` is the host's report that the execution has failed. With it, the run is restarted at
    once and not when it falls overdue.
    """
    trouble = trouble and redact(trouble)
    try:
        async with platform.database.tenant(ticket["tenant"]).transaction() as tx:
            run = await lifecycle.lock(tx, ticket["run"])
            if (
                run["status"] == "queued"
                and run["deferred_until"]
                and run["epoch"] == ticket["epoch"]
            ):
                await deferral.requeue_if_due(platform, tx, run)
            current = lifecycle.is_current(run, ticket)
            acted = current and await _wake_if_overdue(platform, tx, run, trouble)
    except NotFound:  # The run was never committed, or was deleted and has left a free place.
        await lifecycle.admit_queued(platform)
        return
    if not acted:
        await lifecycle.admit_queued(platform)
        await follow_up(platform, ticket["tenant"], ticket["run"])


async def _wake_if_overdue(platform: Platform, tx: Scope, run: RunRow, trouble: str | None) -> bool:
    """Restart an overdue run, or fail it if it has no attempts left. Return whether it did so."""
    assert run["due_at"]
    left = (run["due_at"] - await tx.value("SELECT clock_timestamp()")).total_seconds()
    if left > 0 and not trouble:
        # A step that hands over early brings `due_at` forward, so check again before long.
        delay = min(left, 4 * platform.settings.grace_seconds)
        await lifecycle.send_watchdog(platform, lifecycle.ticket_of(run), delay)
        return False
    trouble = trouble or run["trouble"]
    if run["attempts"] >= platform.settings.max_attempts:
        ending = Ending.failure(gave_up(run["attempts"], trouble))
        await lifecycle.finish_via_watchdog(platform, tx, lifecycle.ticket_of(run), ending)
        return True
    # A step counts its own attempt. This counts the executions that never reached a step.
    attempts = run["attempts"] + (run["stepped_epoch"] < run["epoch"])
    await queries.record_attempts(tx, run["id"], attempts=attempts, trouble=trouble)
    await lifecycle.renew(platform, tx, run)
    return True
