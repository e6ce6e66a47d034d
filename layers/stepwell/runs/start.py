"""Starting a run. Every trigger comes through `start`, and one idempotency key starts one run."""

from collections.abc import Awaitable, Callable

from psycopg.errors import ForeignKeyViolation, UniqueViolation

from stepwell.access import contexts
from stepwell.errors import Conflict
from stepwell.limits.rates import count_request
from stepwell.memory.attachments.intake import accept
from stepwell.memory.attachments.store import keep
from stepwell.runs import lifecycle, new_run
from stepwell.runs.platform import Platform
from stepwell.runs.run_request import Name, RunRequest
from stepwell.runs.vetting import vet
from stepwell.store.database import Row, Scope, as_json
from stepwell.store.holds import Erased
from stepwell.store.used_keys import raise_if_key_used

__all__ = ["Name", "RunRequest", "start"]


async def start(
    platform: Platform,
    tenant: str,
    request: RunRequest,
    *,
    idempotency_key: str | None = None,
    reply_to: str | None = None,
    internal: bool = False,
    background: bool = False,
    budget: str | None = None,
    rated: bool = False,
    own_files: bool = False,
    chore: bool = False,
    chore_of: str | None = None,
    traceparent: str | None = None,
    fill_in: Callable[[Scope, str], Awaitable[None]] | None = None,
    agents: list[str] | None = None,
    by_end_user: bool = False,
) -> str:
    """Returns the run's id. From then on, the run will reach a final state or wait for a person."""
    scope = platform.database.tenant(tenant)
    if earlier := await _started_before(scope, request, idempotency_key):
        return earlier
    revision = (await platform.definitions.latest(tenant)).limited_to(agents)
    if rated:
        await count_request(scope, revision.limits, request.user)
    await vet(scope, revision, request, internal=internal)
    files = accept(request.attachments, revision.config, tenant, vouched=own_files)
    run = new_run.row_for(revision, request, files, chore=chore) | {
        "tenant": tenant,
        "idempotency_key": idempotency_key,
        "agents": agents,
        "context": as_json(await contexts.seal(platform.host, tenant, request.context)),
        "by_end_user": by_end_user,
        "background": background or request.background or chore,
        "budget": budget,
        "chore_of": chore_of,
        "reply_to": reply_to,
        "traceparent": traceparent,
    }
    run_id = str(run["id"])
    try:
        async with scope.transaction() as tx:
            await new_run.insert(tx, run)
            await keep(tx, run_id, files)
            if fill_in:
                await fill_in(tx, run_id)
            await _make_way(platform, tx, run, request.if_busy)
            await lifecycle.admit(platform, tx, run)
    except ForeignKeyViolation:
        raise Erased("The schedule or the run that this follows from has been deleted.") from None
    except UniqueViolation as error:
        raise_if_key_used(error)
        if twin := await _started_before(scope, request, idempotency_key):
            return twin
        raise
    return run_id


async def _started_before(scope: Scope, request: RunRequest, key: str | None) -> str | None:
    sql = "SELECT id, request_digest FROM runs WHERE user_id = %s AND idempotency_key = %s"
    if not key or not (run := await scope.row(sql, request.user or "", key)):
        return None
    if run["request_digest"] != request.digest():
        raise Conflict(
            f"This idempotency key started {run['id']}, with a different request. Use a new key.",
            code="idempotency_conflict",
        )
    return str(run["id"])


async def _make_way(platform: Platform, tx: Scope, run: Row, if_busy: str) -> None:
    if if_busy == "enqueue":
        return
    busy = await tx.rows(
        """SELECT id FROM runs
           WHERE user_id = %(user_id)s AND session = %(session)s AND turn IS NULL
               AND status <> 'waiting' AND id <> %(id)s
           ORDER BY created_at""",
        **run,
    )
    if busy and if_busy == "reject":
        raise Conflict(f"The session is busy with {busy[0]['id']}.", code="session_busy")
    for other in busy:
        await lifecycle.cancel_locked(platform, tx, await lifecycle.lock(tx, other["id"]))
