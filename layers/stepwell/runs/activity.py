"""Runs listed by when their status last changed, which is how A2A lists its tasks."""

from datetime import datetime

from stepwell.runs.views import no_such_run
from stepwell.store.database import Row, Scope
from stepwell.tools.auth import pausing

_FACTS = """
    SELECT id, idempotency_key, events > 0 AS has_begun, coalesce(finished_at, (
        SELECT at FROM events WHERE run = r.id AND starts_with(type, 'run.') ORDER BY n DESC LIMIT 1
    ), created_at) AS changed_at
    FROM runs r
"""
_LIST = f"""
    WITH found AS (
        SELECT *, (extract(epoch FROM changed_at) * 1e6)::bigint AS place FROM ({_FACTS}
            WHERE NOT chore AND user_id = coalesce(%(user)s, user_id)
                AND session = coalesce(%(session)s, session)
                AND (%(agent)s::text IS NULL OR agent = %(agent)s)
                AND (%(agents)s::text[] IS NULL OR within_reach(r, %(agents)s::text[]))
                AND (%(state)s::text IS NULL OR %(state)s = CASE
                    WHEN status = 'succeeded' THEN 'COMPLETED'
                    WHEN status = 'failed' THEN 'FAILED'
                    WHEN status = 'cancelled' THEN 'CANCELED'
                    WHEN status = 'queued' AND events = 0 THEN 'SUBMITTED'
                    ELSE coalesce((
                        SELECT CASE kind WHEN '{pausing.KIND}' THEN 'AUTH' ELSE 'INPUT' END
                        FROM decisions d
                        WHERE d.run = r.id AND d.status = 'pending' AND r.status = 'waiting'
                        ORDER BY string_to_array(key, '.')::int[] LIMIT 1
                    ) || '_REQUIRED', 'WORKING')
                END)
        ) AS facts WHERE changed_at >= coalesce(%(since)s, changed_at)
    )
    SELECT page.*, total FROM (SELECT count(*) AS total FROM found) AS counted LEFT JOIN (
        SELECT * FROM found
        WHERE %(place)s::bigint IS NULL OR (place, id) < (%(place)s::bigint, %(id)s)
        ORDER BY place DESC, id DESC LIMIT %(limit)s
    ) AS page ON true ORDER BY place DESC, id DESC
"""


async def activity_of(scope: Scope, run_id: str) -> Row:
    """Return the run's `id`, `idempotency_key`, `has_begun` and `changed_at`."""
    row = await scope.row(f"{_FACTS} WHERE id = %s", run_id)
    if not row:
        raise no_such_run(run_id)
    return row


async def list_activity(
    scope: Scope,
    *,
    user: str | None,
    agents: list[str] | None,
    agent: str | None,
    session: str | None,
    state: str | None,
    since: datetime | None,
    place: int | None,
    id: str | None,
    limit: int,
) -> list[Row]:
    """Return a page of rows like those of `activity_of`, the most recently changed first.

    `state` is the name of an A2A task state, such as `WORKING`. Each row also has the `total` that
    match, and a `place`: pass the last row's `place` and `id` to get the next page. An empty page
    is one row that has only its `total`.
    """
    return await scope.rows(
        _LIST,
        user=user,
        agents=agents,
        agent=agent,
        session=session,
        state=state,
        since=since,
        place=place,
        id=id,
        limit=limit,
    )
