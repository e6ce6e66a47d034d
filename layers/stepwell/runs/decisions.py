"""Tool calls that wait, either for a person's decision or until a time.

A decision belongs to one call, and is settled once.
"""

from datetime import timedelta
from typing import Any, cast

from pydantic import BaseModel, ConfigDict, Field, StrictBool, model_validator

from stepwell.access.approvals import FOR_THE_USER
from stepwell.errors import Conflict, NotFound, RequestError, ToolError
from stepwell.event_types import (
    DECISION_REQUESTED,
    DECISION_SETTLED,
    TOOL_SLEEPING,
    DecisionRequested,
    DecisionSettled,
    ToolSleeping,
)
from stepwell.jobs import ExpireJob
from stepwell.project.schemas import schema_problems
from stepwell.project.sections.approval import ApprovalRule
from stepwell.runs import lifecycle
from stepwell.runs.events import emit
from stepwell.runs.outbox import announce_decision, notify_decision
from stepwell.runs.platform import Platform
from stepwell.runs.row import RunRow
from stepwell.runs.views import DeciderView, DecisionView, RunView, get_run
from stepwell.store import audit
from stepwell.store.database import Row, Scope, as_json
from stepwell.store.ids import new_id
from stepwell.text import check_identifiers, clean_json
from stepwell.tools.arguments import validate_arguments
from stepwell.tools.executor import Claim, Question, Timer
from stepwell.tools.gates import approvers_of, triggered
from stepwell.tools.spec import ToolSpec

_OUTCOME = {"decided_at", "decided_by", "approved_arguments", "reason"}


class Decision(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: str
    approve: StrictBool
    arguments: dict[str, Any] | None = Field(
        default=None, description="Used in place of the model's."
    )
    answer: Any = Field(
        default=None, description="To a question. With a denial, the model is told it."
    )
    reason: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _clean(cls, body: Any) -> Any:
        check_identifiers(body)
        return clean_json(body)


async def request(platform: Platform, claim: Claim, question: Question) -> None:
    """Set a claimed call aside until a person has answered, or the question expires."""
    async with platform.database.tenant(claim.tenant).transaction() as tx:
        pause = question.pause
        if not await _set_aside(tx, claim, {"state": pause.state} if pause else None):
            return
        row = await tx.row(
            """INSERT INTO decisions
                   (run, key, call, tool, id, kind, arguments, details, approvers, expires_at)
               SELECT run, key, id, tool, %(id)s, %(kind)s, %(arguments)s, %(details)s,
                   %(approvers)s, now() + %(wait)s
               FROM calls WHERE run = %(run)s AND key = %(key)s RETURNING *, has_destinations()""",
            id=new_id("dec"),
            kind=question.kind,
            arguments=as_json(question.arguments),
            details=as_json(pause.details if pause else {}),
            approvers=as_json(question.approvers),
            wait=timedelta(seconds=question.seconds),
            run=claim.run,
            key=claim.key,
        )
        shown = DecisionView.model_validate(row).model_dump(
            mode="json", exclude={"said_since", *_OUTCOME}
        )
        await emit(tx, claim.run, DECISION_REQUESTED, cast(DecisionRequested, shown))
        await _set_timer(platform, claim.tenant, claim.run, question.seconds)
        if row and row["has_destinations"]:
            view = DecisionView.model_validate(row)
            await announce_decision(platform.host, tx, view)
            await notify_decision(platform, tx, view)


async def sleep(platform: Platform, claim: Claim, timer: Timer) -> None:
    """Set a claimed call aside until its timer is due."""
    async with platform.database.tenant(claim.tenant).transaction() as tx:
        if not await _set_aside(tx, claim, {"state": timer.state}):
            return
        verdict = {"kind": "timer", "status": "approved", "arguments": timer.arguments}
        call = await tx.row(
            """UPDATE calls SET wake_at = now() + %(wait)s, verdict = %(verdict)s,
                   slept_at_claim = claim
               WHERE run = %(run)s AND key = %(key)s
               RETURNING id, tool, to_json(wake_at) AS until""",
            wait=timedelta(seconds=timer.seconds),
            verdict=as_json(verdict),
            run=claim.run,
            key=claim.key,
        )
        await emit(tx, claim.run, TOOL_SLEEPING, cast(ToolSleeping, call))
        await _set_timer(platform, claim.tenant, claim.run, timer.seconds)


async def decide(
    platform: Platform, tenant: str, run_id: str, decision: Decision, by: DeciderView | None = None
) -> RunView:
    """Approve or deny a pending decision, and requeue its run. `by` is who decided.

    Their right to do so is not checked here: `RunService.decide` does that.
    """
    scope = platform.database.tenant(tenant)
    if decision.approve and decision.arguments is not None:
        await approvers_of_edit(platform, scope, run_id, decision.id, decision.arguments)
    async with scope.transaction() as tx:
        run = await lifecycle.lock(tx, run_id)
        pending = await _pending(tx, run_id, decision.id)
        _check_fit(pending, decision)
        status = "approved" if decision.approve else "denied"
        # A paused tool is called again even after a denial, and any member may deny. So a denial
        # must not be able to change the arguments.
        heeded = {"answer", "reason", *(["arguments"] if decision.approve else [])}
        details = decision.model_dump(include=heeded, exclude_none=True)
        await _settle(platform, tx, pending, status, details | _signature(by))
        await _requeue(platform, tx, run)
    return await get_run(scope, run_id)


async def answer_locked(
    platform: Platform,
    tx: Scope,
    run: RunRow,
    decision_id: str,
    *,
    answer: str | None,
    by: DeciderView | None,
) -> None:
    """Settle a locked run's question with a typed reply, which need not be one of its options."""
    details = ({"answer": answer} if answer else {}) | _signature(by)
    await _settle(platform, tx, await _pending(tx, run["id"], decision_id), "approved", details)
    await _requeue(platform, tx, run)


async def expire(platform: Platform, tenant: str, run_id: str) -> None:
    """Deny the run's overdue decisions, and wake its calls that have slept long enough."""
    async with platform.database.tenant(tenant).transaction() as tx:
        run = cast(RunRow | None, await tx.row("SELECT * FROM lock_run(%s)", run_id))
        overdue = await tx.rows(f"{_SELECT} AND status = 'pending' AND expires_at <= now()", run_id)
        for row in overdue:
            await _settle(platform, tx, row, "expired", {})
        woken = await tx.rows(_WAKE, run_id)
        if (left := await tx.value(_NEXT_DUE, run=run_id)) is not None:
            await _set_timer(platform, tenant, run_id, max(left.total_seconds(), 0.1))
        if not run or not (overdue or woken):
            return
        await _requeue(platform, tx, run)


_SELECT = """
    SELECT *, expires_at <= clock_timestamp() AS overdue,
        (SELECT user_id FROM runs WHERE runs.id = decisions.run) AS user
    FROM decisions WHERE run = %s
"""
_RULES = """
    SELECT revision, rules, spec FROM runs LEFT JOIN calls ON run = runs.id AND key = %s
    WHERE runs.id = %s
"""
_WAKE = """
    UPDATE calls SET state = 'ready', wake_at = NULL
    WHERE run = %s AND state = 'waiting' AND wake_at <= now() RETURNING key
"""
_NEXT_DUE = """
    SELECT least(
        (SELECT min(expires_at) FROM decisions WHERE run = %(run)s AND status = 'pending'),
        (SELECT min(wake_at) FROM calls WHERE run = %(run)s AND state = 'waiting')
    ) - now()
"""


async def _set_aside(tx: Scope, claim: Claim, paused: dict[str, Any] | None) -> bool:
    """Lock the run and set its call to `waiting`. Return False if the claim has lapsed."""
    await lifecycle.lock(tx, claim.run)
    return bool(
        await tx.row(
            """UPDATE calls SET state = 'waiting', attempts = 0, paused = %(paused)s
               WHERE run = %(run)s AND key = %(key)s AND claim = %(claim)s AND state = 'claimed'
               RETURNING key""",
            paused=as_json(paused),
            run=claim.run,
            key=claim.key,
            claim=claim.claim,
        )
    )


def _check_fit(pending: Row, decision: Decision) -> None:
    """Raise unless an approval suits a paused call: no new arguments, and a valid answer."""
    if not decision.approve or not (details := pending["details"]):
        return
    if decision.arguments is not None:
        raise RequestError("arguments: this call has begun, so they can't be changed.")
    if "schema" in details and (problems := schema_problems(details["schema"], decision.answer)):
        raise RequestError(f"answer: {'; '.join(problems)}", code="invalid_answer")


async def _set_timer(platform: Platform, tenant: str, run_id: str, seconds: float) -> None:
    await platform.host.enqueue(ExpireJob(job="expire", tenant=tenant, run=run_id), seconds)


async def _pending(scope: Scope, run_id: str, decision_id: str) -> Row:
    row = await scope.row(f"{_SELECT} AND id = %s", run_id, decision_id)
    if not row:
        raise NotFound(f"id: this run has no decision {decision_id!r}.", code="decision_not_found")
    if row["status"] != "pending" or row["overdue"]:
        status = "expired" if row["status"] == "pending" else row["status"]
        raise Conflict(f"This decision is already {status}.", code="decision_settled")
    return row


async def approvers_of_edit(
    platform: Platform, scope: Scope, run_id: str, decision_id: str, arguments: dict[str, Any]
) -> list[list[str]]:
    """Validate new arguments for a waiting call, and return the groups that they would need."""
    pending = await _pending(scope, run_id, decision_id)
    [call] = await scope.rows(_RULES, pending["key"], run_id)
    revision = await platform.definitions.at(scope.name, call["revision"])
    try:
        if call["spec"]:
            spec = ToolSpec.from_json(call["spec"])
        else:
            spec = await platform.catalog.find(revision, pending["tool"], run_id)
        validate_arguments(spec, arguments)
    except ToolError as error:
        raise RequestError(f"arguments: {error.message}", code="invalid_arguments") from error
    rules = map(ApprovalRule.model_validate, call["rules"] or ())
    return approvers_of(triggered(rules, revision, spec, arguments))


def _signature(by: DeciderView | None) -> dict[str, str]:
    return {"by": by.id, "by_name": by.name} if by else {}


async def _settle(
    platform: Platform, tx: Scope, pending: Row, status: str, details: dict[str, Any]
) -> None:
    """Record the verdict, make the call ready again, and write the event and the audit entry."""
    verdict = {"kind": pending["kind"], "status": status, "arguments": pending["arguments"]}
    [settled] = await tx.rows(
        """WITH decided AS (
               UPDATE decisions SET status = %(status)s, verdict = %(verdict)s, decided_at = now()
               WHERE id = %(id)s RETURNING *
           ), readied AS (
               UPDATE calls SET state = 'ready', verdict = decided.verdict FROM decided
               WHERE (calls.run, calls.key) = (decided.run, decided.key)
           )
           SELECT *, has_destinations() FROM decided""",
        id=pending["id"],
        status=status,
        verdict=as_json(verdict | details),
    )
    event = cast(DecisionSettled, {"id": pending["id"], "status": status, **details})
    view = DecisionView.model_validate(settled)
    if view.approved_arguments is not None and view.kind not in FOR_THE_USER:
        event["approved_arguments"] = view.approved_arguments
    await emit(tx, pending["run"], DECISION_SETTLED, event)
    if settled["has_destinations"]:
        await announce_decision(platform.host, tx, view)
    about = {name: pending[name] for name in ("user", "run", "kind")}
    about |= {"tool": audit.safe_name(pending["tool"]), "edited": "arguments" in details}
    about |= {"approvers": view.approvers} if view.approvers else {}
    # An end user's name is stored only as the entry's `user`, which erasure removes.
    if view.decided_by and view.decided_by.name not in (pending["user"], view.decided_by.id):
        about["by_name"] = view.decided_by.name
    await audit.record(tx, None, f"decision.{status}", pending["id"], **about)


async def _requeue(platform: Platform, tx: Scope, run: RunRow) -> None:
    """Put a waiting run back in the queue.

    A run in any other status needs no waking, since `park_run` refuses while a call is ready.
    """
    if run["status"] != "waiting":
        return
    await tx.rows("UPDATE runs SET status = 'queued' WHERE id = %s", run["id"])
    await lifecycle.admit(platform, tx, run)
