"""Chooses the run that a retried item continues from, so that no tool call is repeated."""

from stepwell.errors import RequestError
from stepwell.store.database import Row, Scope

# Someone may have retried the item's run by itself, and that retry may have been retried in turn.
_LAST_RUN = """
    WITH RECURSIVE chain (id, depth) AS (
        SELECT %s::id, 0
        UNION ALL SELECT r.id, depth + 1 FROM chain JOIN runs r ON r.retry_of = chain.id
    )
    SELECT id, error ->> 'code' AS code,
        turn IS NULL OR status = 'succeeded' AND NOT partial AS needs_no_retry,
        EXISTS (SELECT FROM journal WHERE run = runs.id AND kind = 'tool')
            OR EXISTS (SELECT FROM cut_calls WHERE run = runs.id AND begun) AS has_called_tools,
        (status = 'cancelled' OR error ->> 'code' = 'shared_budget_spent') AND EXISTS (
            SELECT FROM journal WHERE run = runs.id AND outcome -> 'reply' IS NOT NULL
        ) AS was_interrupted
    FROM chain JOIN runs USING (id) ORDER BY depth DESC LIMIT 1
"""


async def run_to_continue(scope: Scope, item: Row) -> Row | None:
    """Return the last run of a pending item, or None if the item should start afresh.

    A run that failed before it called any tool is left behind, because a fresh start repeats
    nothing and takes in whatever has been mended since.
    """
    if item["round"] is None:
        return None
    run = await scope.row(_LAST_RUN, item["run"])
    if run is None or item["request"] is None:
        raise RequestError(
            "Its run was deleted, so starting it again might repeat a tool call.", code="erased"
        )
    if run["needs_no_retry"] or run["has_called_tools"] or run["was_interrupted"]:
        return run
    return None
