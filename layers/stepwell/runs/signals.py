"""Signals, by which the outside world ends the waits of tool calls.

A key takes one signal, which is kept for a day. Every call that is waiting for the key gets that
signal, and so does any that begins to wait while it is kept. Sending a signal and beginning a wait
both take the key's lock first, so whichever commits second sees the other.

Ending a wait only makes its call ready. The call is then claimed again, and the executor returns
the wait's outcome without running the tool. So the outcome takes the path of any tool result.

Which guardrails apply depends on the run that receives a signal, and that run may not exist yet.
So a signal is stored encrypted, and is decrypted only on its way to those guardrails.
"""

import hashlib
import json
from datetime import datetime, timedelta
from functools import partial
from typing import Annotated, Any, Literal, Self, cast

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from stepwell.access import contexts
from stepwell.errors import Conflict
from stepwell.event_types import TOOL_WAITING, ToolWaiting
from stepwell.jobs import DropSignalsJob, ExpireJob
from stepwell.runs import lifecycle
from stepwell.runs.events import emit
from stepwell.runs.platform import Platform
from stepwell.runs.request import Name
from stepwell.runs.row import RunRow
from stepwell.store import audit
from stepwell.store.database import Row, Scope, as_json
from stepwell.store.ids import new_id
from stepwell.text import Json, clean_json
from stepwell.tools.executor import Claim, open_outcome
from stepwell.tools.spec import WaitFor, check_signal_key

KEPT = timedelta(days=1)
_DROP_SLACK = timedelta(hours=1)  # A busy tenant's expired signals are deleted this often.

_LOCK_KEY = """
    SELECT pg_advisory_xact_lock(hashtextextended('signal ' || current_tenant() || ' ' || %s, 0))
"""
_KEPT_SIGNAL = "SELECT * FROM signals WHERE key = %s AND expires_at > now()"
# The sessions are locked in the order in which `delete_runs` locks them.
_LOCK_RUNS = """
    SELECT locked.* FROM (
        SELECT id FROM runs
        WHERE id IN (SELECT run FROM waits WHERE signal_key = %s AND outcome IS NULL)
        ORDER BY user_id, session, id
    ) AS waiting, lock_run(waiting.id) AS locked
"""
_STORE = """
    INSERT INTO signals (id, key, user_id, outcome, expires_at)
    VALUES (%(id)s, %(key)s, %(user)s, %(outcome)s, now() + %(kept)s)
    ON CONFLICT (tenant, key) DO UPDATE SET
        id = excluded.id, user_id = excluded.user_id, digest = NULL, outcome = excluded.outcome,
        created_at = excluded.created_at, expires_at = excluded.expires_at
    RETURNING *
"""
# The wait of a cancelled run takes the signal too, so that a retry finds it at any later time.
_END_WAITS = """
    WITH ended AS (
        UPDATE waits SET signal_id = %(id)s, outcome = %(outcome)s
        WHERE signal_key = %(key)s AND outcome IS NULL AND expires_at > now()
        RETURNING run, key, fingerprint
    ), woken AS (
        UPDATE calls c SET state = 'ready', wake_at = NULL FROM ended
        WHERE (c.run, c.key, c.fingerprint) = (ended.run, ended.key, ended.fingerprint)
            AND c.state = 'waiting'
    )
    SELECT DISTINCT run FROM ended JOIN calls USING (run, key, fingerprint)
    WHERE state <> 'done' ORDER BY run
"""
# A call that was cut short while its tool ran gets its wait too, for a retry to take over. A wait
# that is there already keeps its deadline, unless it was copied for a call that was never made.
_BEGIN_WAIT = """
    INSERT INTO waits AS known (run, key, fingerprint, signal_key, expires_at)
    SELECT %(run)s, %(key)s, fingerprint, %(signal_key)s, now() + %(timeout)s FROM (
        SELECT fingerprint FROM calls
        WHERE (run, key, claim, state) = (%(run)s, %(key)s, %(claim)s, 'claimed')
        UNION SELECT fingerprint FROM cut_calls
        WHERE (run, key, claim) = (%(run)s, %(key)s, %(claim)s)
    ) AS call
    ON CONFLICT (run, key) DO UPDATE SET
        fingerprint = excluded.fingerprint, signal_key = excluded.signal_key, signal_id = NULL,
        outcome = NULL, created_at = excluded.created_at, expires_at = excluded.expires_at
    WHERE known.fingerprint <> excluded.fingerprint
"""
_WAIT = "SELECT *, expires_at - now() AS remaining FROM waits WHERE run = %s AND key = %s"
_END_WAIT = "UPDATE waits SET signal_id = %s, outcome = %s WHERE run = %s AND key = %s"
# `paused` records that the call has begun, for the message that a cancellation gives the model.
_SET_ASIDE = """
    UPDATE calls SET
        state = %(state)s, wake_at = %(wake_at)s, attempts = 0, slept_at_claim = claim,
        paused = '{"state": null}'
    WHERE (run, key, claim, state) = (%(run)s, %(key)s, %(claim)s, 'claimed')
    RETURNING id, tool, to_json(wake_at) AS until
"""
# A wait holds a copy of its signal, so it goes too once the journal has the call's result.
_DROP_WAITS = """
    DELETE FROM waits w WHERE signal_id IN (SELECT id FROM signals WHERE expires_at <= now())
        AND NOT EXISTS (SELECT FROM calls WHERE (run, key) = (w.run, w.key))
        AND NOT EXISTS (SELECT FROM cut_calls WHERE (run, key) = (w.run, w.key))
        AND EXISTS (SELECT FROM journal WHERE (run, key) = (w.run, w.key))
"""
# A condition for the signals that were meant for the runs that meet `{}`, received or not. Such a
# signal's key is one that a run waited for, or the `ToolContext.idempotency_key` of a call that is
# open or was cut short, and so may not have begun its wait.
MEANT_FOR = """
    key IN (
        WITH theirs AS (SELECT id AS run, keyed_by FROM runs WHERE {})
        SELECT signal_key FROM theirs JOIN waits USING (run)
        UNION ALL
        SELECT left(encode(sha256(convert_to(call, 'UTF8')), 'hex'), 32) FROM theirs
        JOIN (SELECT run, key FROM calls UNION ALL SELECT run, key FROM cut_calls) made USING (run),
            concat(coalesce(keyed_by, run), '/', made.key) AS call
    )
"""


class Signal(BaseModel):
    """The outcome of something that runs may wait for. It has a `result` or an `error`."""

    model_config = ConfigDict(extra="forbid")

    key: Annotated[str, AfterValidator(check_signal_key)]
    result: Any = Field(default=None, description="Text, or any other JSON value.")
    error: str | None = Field(default=None, min_length=1, description="Why it failed.")
    user: Name | None = Field(default=None, description="Erasing this user erases the signal.")

    @model_validator(mode="after")
    def _one_outcome(self) -> Self:
        has_neither = self.error is None and "result" not in self.model_fields_set
        if has_neither or (self.error is not None and self.result is not None):
            raise ValueError("give either a result or an error")
        return self

    def outcome(self, *, sort_keys: bool = False) -> Json:
        """Return the tool result that this becomes. Anything but text is given as JSON."""
        value = clean_json(self.error or self.result)
        if not isinstance(value, str):
            value = json.dumps(value, ensure_ascii=False, sort_keys=sort_keys)
        return {"content": value, "is_error": self.error is not None}

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.outcome(sort_keys=True)).encode()).hexdigest()


class SignalReceipt(BaseModel):
    id: str
    key: str
    status: Literal["delivered", "kept", "duplicate"] = Field(
        description="`kept` if no run was waiting, and `duplicate` if it had been sent before."
    )
    runs: list[str] = Field(description="The runs that this request woke.")
    expires_at: datetime = Field(description="Until then, a new wait for the key gets this signal.")


async def send(
    platform: Platform, tenant: str, signal: Signal, *, source: str | None = None
) -> SignalReceipt:
    """Store a signal and wake the runs that wait for it, in one commit.

    `source` names the trigger that sent it, for the audit log. Raises Conflict if the key has had
    a different signal.
    """
    outcome = signal.outcome() | {"digest": signal.digest()}
    sealed = await contexts.seal(platform.host, tenant, {"signal": outcome})
    async with platform.database.tenant(tenant).transaction() as tx:
        await tx.rows(_LOCK_KEY, signal.key)
        earlier = await tx.row(_KEPT_SIGNAL, signal.key)
        if not earlier:
            return await _deliver(platform, tx, signal, sealed=sealed, source=source)
        if await _digest_of(platform, earlier) == signal.digest():
            return _receipt(earlier, status="duplicate", runs=[])
        await audit.refuse(tx, None, "signal", earlier["id"], source=source)
    raise Conflict(
        f"key: it has had a different signal, at {earlier['created_at']:%Y-%m-%d %H:%M:%S %Z}. "
        "A key takes one signal.",
        code="signal_conflict",
    )


async def _digest_of(platform: Platform, stored: Row) -> str:
    """Return a stored signal's digest, which has its own column if the signal is not encrypted."""
    outcome = await open_outcome(platform.host, stored["tenant"], stored["outcome"])
    return str(outcome.get("digest") or stored["digest"].hex())


async def _deliver(
    platform: Platform, tx: Scope, signal: Signal, *, sealed: Json, source: str | None
) -> SignalReceipt:
    locked = cast(list[RunRow], await tx.rows(_LOCK_RUNS, signal.key))
    await _expect_drop(platform, tx)
    fields = {"id": new_id("sig"), "key": signal.key, "outcome": as_json(sealed)}
    [stored] = await tx.rows(_STORE, **fields, user=signal.user, kept=KEPT)
    woken = [row["run"] for row in await tx.rows(_END_WAITS, **fields)]
    # The key is hashed because it may hold a user's name or address, and the log outlives erasure.
    await audit.record(
        tx,
        None,
        "signal.sent",
        stored["id"],
        key=audit.digest(signal.key),
        failed=signal.error is not None,
        source=source,
        runs=woken[:100],
    )
    parked = [run for run in locked if run["status"] == "waiting" and run["id"] in woken]
    await _requeue(platform, tx, parked)
    return _receipt(stored, status="delivered" if woken else "kept", runs=woken)


async def _requeue(platform: Platform, tx: Scope, runs: list[RunRow]) -> None:
    """Queue parked runs. If this process dies, the first one's watchdog admits all of them."""
    if not runs:
        return
    ids = [run["id"] for run in runs]
    await tx.rows("UPDATE runs SET status = 'queued' WHERE id = ANY (%s::text[])", ids)
    await lifecycle.admit(platform, tx, runs[0])
    if len(runs) > 1:
        tx.after_commit(partial(lifecycle.admit_queued, platform))


def _receipt(stored: Row, **fields: Any) -> SignalReceipt:
    return SignalReceipt.model_validate(stored | fields)


async def wait(platform: Platform, claim: Claim, request: WaitFor) -> None:
    """Set a claimed call aside until its signal or its deadline.

    If either has come already, the call is made ready again, and its next claim has the outcome.
    """
    call = {"run": claim.run, "key": claim.key, "claim": claim.claim}
    async with platform.database.tenant(claim.tenant).transaction() as tx:
        await tx.rows(_LOCK_KEY, request.key)
        await lifecycle.lock(tx, claim.run)
        timeout = timedelta(seconds=request.seconds)
        await tx.rows(_BEGIN_WAIT, **call, signal_key=request.key, timeout=timeout)
        row = await tx.row(_WAIT, claim.run, claim.key)
        if not row:  # The claim has lapsed.
            return
        if row["outcome"] or await _end_if_due(tx, row):
            await tx.rows(_SET_ASIDE, **call, state="ready", wake_at=None)
            return
        waiting = await tx.row(_SET_ASIDE, **call, state="waiting", wake_at=row["expires_at"])
        if waiting:
            event = cast(ToolWaiting, waiting | {"signal": request.key})
            await emit(tx, claim.run, TOOL_WAITING, event)
            timer = ExpireJob(job="expire", tenant=claim.tenant, run=claim.run)
            await platform.host.enqueue(timer, row["remaining"].total_seconds())


async def _end_if_due(tx: Scope, wait: Row) -> bool:
    """End a wait whose signal is being kept or whose deadline has passed. Return whether it did."""
    signal = await tx.row(_KEPT_SIGNAL, wait["signal_key"])
    if signal and signal["created_at"] < wait["expires_at"]:
        signal_id, outcome = signal["id"], signal["outcome"]
    elif wait["remaining"] <= timedelta():
        content = (
            f"The wait for the signal {wait['signal_key']!r} timed out. The work that it was for "
            "may still finish, so check before you start it again, or tell the user."
        )
        signal_id, outcome = None, {"content": content, "is_error": True}
    else:
        return False
    await tx.rows(_END_WAIT, signal_id, as_json(outcome), wait["run"], wait["key"])
    return True


async def drop_expired(platform: Platform, tenant: str) -> None:
    """Delete a tenant's expired signals, and send this job again if any others are left."""
    async with platform.database.tenant(tenant).transaction() as tx:
        await tx.rows(_DROP_WAITS)
        await tx.rows("DELETE FROM signals WHERE expires_at <= now()")
        remaining = await tx.value("SELECT min(expires_at) - now() FROM signals")
    if remaining is not None:
        await _send_drop(platform, tenant, max(remaining, _DROP_SLACK))


async def _expect_drop(platform: Platform, tx: Scope) -> None:
    """Schedule the deletion of a new signal, unless a job is on its way for an older one."""
    if not await tx.row("SELECT 1 FROM signals WHERE expires_at > now() + '1 minute' LIMIT 1"):
        await _send_drop(platform, tx.name, KEPT)


async def _send_drop(platform: Platform, tenant: str, delay: timedelta) -> None:
    job = DropSignalsJob(job="drop_signals", tenant=tenant)
    await platform.host.enqueue(job, delay.total_seconds())
