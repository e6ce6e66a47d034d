"""Deletes facts that have expired or faded.

It runs when a tenant's memory is used, not on a timer.
"""

from collections.abc import Sequence

from stepwell.store.database import Scope

_SWEEP = """
    DELETE FROM facts WHERE id = ANY(ARRAY(
        SELECT id FROM facts WHERE expires_at <= now() OR fades_at <= now()
        LIMIT 200 FOR UPDATE SKIP LOCKED
    ))
"""
# A locked fact is being used or changed right now, so it is skipped and not waited for.
_REINFORCE = """
    UPDATE facts SET uses = uses + 1,
        fades_at = now() + decay_days * (1 + ln(uses + 2)) * interval '1 day'
    WHERE id = ANY(ARRAY(
        SELECT id FROM facts WHERE id = ANY(%s) AND status = 'active' FOR NO KEY UPDATE SKIP LOCKED
    )) AND NOT EXISTS (SELECT FROM runs WHERE runs.id = %s AND evaluation)
"""


async def sweep(scope: Scope) -> None:
    await scope.rows(_SWEEP)


async def reinforce(scope: Scope, ids: Sequence[str], run: str | None = None) -> None:
    """Restart the decay of these facts. The more often a fact is used, the slower it fades."""
    if ids:
        await scope.rows(_REINFORCE, list(ids), run)
