"""Attempts a delivery, and schedules its retries.

A pending delivery has exactly one valid job: the one whose `turn` matches the row's. An attempt is
counted and leased before it is made, and holds no database connection while it waits for the
receiver. The next job is enqueued before the attempt's record commits, so a crash cannot leave a
pending delivery without a job.
"""

import logging
import random
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from stepwell.delivery import destinations
from stepwell.delivery.destinations import Destination
from stepwell.errors import StepwellError, Unavailable
from stepwell.jobs import DeliverJob
from stepwell.runs.outbox import job_for, lock_delivery
from stepwell.runs.platform import Platform
from stepwell.runs.retention import expect_sweep
from stepwell.store.database import Row, as_json
from stepwell.text import Json

log = logging.getLogger(__name__)

ATTEMPT_SECONDS = 10
BACKOFF_SECONDS = (5, 60, 300, 1800, 2 * 3600, 5 * 3600, 8 * 3600, 10 * 3600)
_LEASE = timedelta(seconds=3 * ATTEMPT_SECONDS)
_LONGEST_WAIT = 24 * 3600  # The longest delay, even if Retry-After asks for more.

_CURRENT = "id = %(delivery)s AND turn = %(turn)s AND status = 'pending'"
_CLAIM = f"""
    UPDATE deliveries SET tries = tries + 1, due_at = clock_timestamp() + %(lease)s
    WHERE {_CURRENT} AND due_at <= clock_timestamp() RETURNING *
"""
_LEFT = f"SELECT due_at - clock_timestamp() FROM deliveries WHERE {_CURRENT}"
_RECORD = f"""
    UPDATE deliveries SET status = %(status)s, turn = turn + 1,
        due_at = now() + make_interval(secs => %(wait)s), attempts = attempts || %(attempt)s::jsonb
    WHERE {_CURRENT} RETURNING tenant, id, turn, (SELECT enabled FROM retention_timer) AS expires
"""


@dataclass(frozen=True)
class Outcome:
    error: str | None = None  # None if it was delivered.
    status: int | None = None  # The HTTP status, if the destination gave one.
    retry_after: float = 0
    is_final: bool = False  # No retry would help.
    is_gone: bool = False  # The destination no longer exists, so it is to be disabled.


# A sender receives the event's id and payload. It may take ATTEMPT_SECONDS, and may raise a
# StepwellError.
Sender = Callable[[Platform, Destination, str, Json], Awaitable[Outcome]]


async def attempt(platform: Platform, job: DeliverJob, senders: Mapping[str, Sender]) -> None:
    if not (delivery := await _claim(platform, job)):
        return
    began, owner = datetime.now(UTC), platform.database.tenant(delivery["owner"])
    if not (to := await destinations.find(owner, delivery["destination"])):
        return  # The destination was just removed, which deleted this delivery too.
    outcome = await _send(platform, senders[to.kind], to, delivery)
    if outcome.is_gone:
        await destinations.disable(owner, to)
    await _record(platform, job, outcome, began, next_wait(delivery["tries"], outcome))


def next_wait(tries: int, outcome: Outcome) -> float | None:
    """Return the seconds until the next attempt, or None if there is to be none.

    The jitter spreads out the deliveries that piled up during an outage.
    """
    if not outcome.error or outcome.is_final or outcome.is_gone or tries > len(BACKOFF_SECONDS):
        return None
    backoff = BACKOFF_SECONDS[tries - 1] * random.uniform(1, 1.1)
    return max(backoff, min(outcome.retry_after, _LONGEST_WAIT))


async def _claim(platform: Platform, job: DeliverJob) -> Row | None:
    async with platform.database.tenant(job["tenant"]).transaction() as tx:
        await lock_delivery(tx, job["delivery"])
        if delivery := await tx.row(_CLAIM, **job, lease=_LEASE):
            return delivery
        left = await tx.value(_LEFT, **job)
    # The job came early, or another worker holds the lease. That worker may die, so check again
    # later.
    if left is not None:
        await platform.host.enqueue(job, max(left.total_seconds(), 0.1))
    return None


async def _send(platform: Platform, send: Sender, to: Destination, delivery: Row) -> Outcome:
    if not to.enabled:
        return Outcome("It was not sent, since its destination is disabled.", is_final=True)
    try:
        return await send(platform, to, delivery["event"], delivery["payload"])
    except Unavailable:
        raise
    except StepwellError as error:
        return Outcome(error.message)
    except Exception:
        log.exception("The delivery %s could not be sent", delivery["id"])
        return Outcome("Stepwell failed. The cause is in its log.")


async def _record(
    platform: Platform, job: DeliverJob, outcome: Outcome, began: datetime, wait: float | None
) -> None:
    status = "pending" if wait is not None else "failed" if outcome.error else "delivered"
    entry = {"at": began.isoformat(), "status": outcome.status, "error": outcome.error}
    async with platform.database.tenant(job["tenant"]).transaction() as tx:
        await lock_delivery(tx, job["delivery"])
        delivery = await tx.row(_RECORD, **job, status=status, wait=wait, attempt=as_json([entry]))
        if delivery and wait is not None:
            await platform.host.enqueue(job_for(delivery), wait)
        elif delivery and delivery["expires"]:
            # Retention kept the run while this delivery was pending.
            await expect_sweep(platform, tx)
    if delivery and status == "failed":
        log.warning("Gave up on the delivery %s: %s", delivery["id"], outcome.error)
