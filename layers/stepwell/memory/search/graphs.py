"""Decides which vectors go in the HNSW graph: only those of large shelves.

A small shelf is quick to search exactly, and a graph of all tenants' vectors would miss many of its
passages. Vectors that have not been placed yet are also searched exactly, so results are correct
while placing is under way.
"""

from stepwell.store.database import Scope

EXACT = 3000  # Passages on a shelf, up to which it is searched exactly.
_PIECE = 200

_UNPLACED = """
    SELECT shelf, vector_dims(embedding) AS dimensions FROM passage_vectors
    WHERE tenant = current_tenant() AND model = %s AND graphed IS NULL AND embedding IS NOT NULL
    LIMIT 1
"""
_IS_LARGE = """
    SELECT true FROM passage_vectors WHERE shelf = %s AND tenant = current_tenant()
    OFFSET %s LIMIT 1
"""
# Rows that are locked are being deleted or moved, and waiting for them could deadlock.
_PLACE = """
    UPDATE passage_vectors SET graphed = %(graphed)s WHERE passage = ANY(ARRAY(
        SELECT passage FROM passage_vectors
        WHERE shelf = %(shelf)s AND tenant = current_tenant() AND model = %(model)s
            AND embedding IS NOT NULL AND {}
        LIMIT %(piece)s FOR UPDATE SKIP LOCKED
    )) RETURNING passage
"""
_PLACE_NEW = _PLACE.format("graphed IS NULL")
_PLACE_OUTGROWN = _PLACE.format("graphed = false")


async def has_unplaced(scope: Scope, model: str) -> bool:
    return await scope.row(_UNPLACED, model) is not None


async def place_some(scope: Scope, model: str) -> bool:
    """Decide for one batch of vectors whether they go in the graph.

    Return False if none was left.

    A shelf's new vectors are placed last, because they are what marks the shelf as unfinished.
    """
    if not (unplaced := await scope.row(_UNPLACED, model)):
        return False
    large = bool(await scope.value(_IS_LARGE, unplaced["shelf"], EXACT))
    values = {"graphed": large, "shelf": unplaced["shelf"], "model": model, "piece": _PIECE}
    if large:
        await scope.rows("SELECT make_graph(%s, %s)", model, unplaced["dimensions"])
        if await scope.rows(_PLACE_OUTGROWN, **values):
            return True
    return bool(await scope.rows(_PLACE_NEW, **values))
