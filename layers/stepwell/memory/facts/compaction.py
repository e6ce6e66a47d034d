"""Selects facts to compress: old ones that an agent learned, in a namespace that holds many.

Only facts from the same user are merged, so erasing a user leaves none of their words in a summary.
"""

from stepwell.memory.facts.scopes import Namespace
from stepwell.memory.facts.views import Fact, facts_where
from stepwell.project.sections.agent import Memory
from stepwell.store.database import Scope

_HAS_MORE_THAN = (
    "SELECT EXISTS (SELECT FROM facts WHERE shelf = %s AND status = 'active' OFFSET %s)"
)
_COMPRESSIBLE = """
    shelf = %s AND user_id = %s AND status = 'active' AND origin IN ('extraction', 'tool')
    AND expires_at IS NULL AND created_at <= now() - %s * interval '1 day'
"""
_DUE = f"""
    {_COMPRESSIBLE} AND reviewed_at <= now() - %s * interval '1 day' ORDER BY reviewed_at LIMIT 1
"""


async def next_to_review(scope: Scope, namespace: Namespace, memory: Memory) -> Fact | None:
    """Return the fact that is most overdue for compression, if the namespace has too many."""
    most, days = memory.compress_above, memory.compress_after_days
    if not most or not await scope.value(_HAS_MORE_THAN, namespace.shelf, most):
        return None
    return next(
        iter(await facts_where(scope, _DUE, namespace.shelf, namespace.user or "", days, days)),
        None,
    )


async def mark_reviewed(scope: Scope, fact: Fact) -> None:
    """Postpone the fact's next review, so that it does not cost a model call after every run."""
    await scope.rows("UPDATE facts SET reviewed_at = now() WHERE id = %s", fact.id)


async def compressible(
    scope: Scope, namespace: Namespace, memory: Memory, ids: list[str]
) -> list[Fact]:
    """Return the facts among `ids` that may be compressed, in the order of `ids`."""
    values = namespace.shelf, namespace.user or "", memory.compress_after_days, ids
    facts = await facts_where(scope, f"{_COMPRESSIBLE} AND id = ANY(%s)", *values)
    return sorted(facts, key=lambda fact: ids.index(fact.id))
