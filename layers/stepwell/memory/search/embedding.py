"""Embeds the passages that have no vector from the current model, and stores the vectors."""

import logging
import time
from collections.abc import Mapping, Sequence

from stepwell.host import ModelAccess
from stepwell.memory.search.passages import digest, literal
from stepwell.models.vectors import BATCH, Embed, EmbeddingError, Vector
from stepwell.project.config import Model
from stepwell.store.database import SHARED, Row, Scope

log = logging.getLogger(__name__)

MOST_FOR_A_SEARCH = 256  # A search leaves a longer backlog to the indexing job.
SEARCH_SECONDS = 30  # After this, a search starts no further batch.
_EMBEDDED_CHARACTERS = 8000

# Two ranges, since an index cannot serve `<>`.
_STALE = """
    SELECT id, left(text, %(characters)s) AS text FROM passages WHERE id = ANY(ARRAY(
        (SELECT passage FROM passage_vectors WHERE {0} AND model < %(model)s
         ORDER BY model LIMIT %(most)s)
        UNION ALL
        (SELECT passage FROM passage_vectors WHERE {0} AND model > %(model)s
         ORDER BY model LIMIT %(most)s)
        LIMIT %(most)s
    ))
"""
_STALE_ANYWHERE = _STALE.format("tenant = current_tenant()")
_STALE_ON_SHELVES = """
    SELECT id, tenant, left(text, %(characters)s) AS text FROM passages WHERE id = ANY(ARRAY(
        SELECT passage FROM unnest(%(tenants)s::text[]) owner, unnest(%(shelves)s::text[]) wanted,
        LATERAL (
            (SELECT passage FROM passage_vectors
             WHERE shelf = wanted AND tenant = owner AND model < %(model)s LIMIT %(most)s)
            UNION ALL
            (SELECT passage FROM passage_vectors
             WHERE shelf = wanted AND tenant = owner AND model > %(model)s LIMIT %(most)s)
        ) stale
        LIMIT %(most)s
    ))
"""
# Rows that are locked are being deleted or moved, and waiting for them could deadlock.
_FILL = """
    UPDATE passage_vectors SET model = %(model)s, embedding = new.vector::halfvec, graphed = NULL
    FROM unnest(%(ids)s::bigint[], %(vectors)s::text[]) AS new (id, vector)
    WHERE passage = new.id AND passage = ANY(ARRAY(
        SELECT passage FROM passage_vectors WHERE passage = ANY(%(ids)s::bigint[])
        FOR UPDATE SKIP LOCKED
    )) RETURNING passage
"""


async def stale(scope: Scope, model: Model) -> list[Row]:
    """Return a batch of the tenant's passages that this model has not embedded."""
    limits = {"characters": _EMBEDDED_CHARACTERS, "most": BATCH}
    return await scope.rows(_STALE_ANYWHERE, model=digest(model), **limits)


async def store(
    scope: Scope, model: Model, rows: Sequence[Row], vectors: Mapping[int, Vector | None]
) -> bool:
    """Store vectors, which are keyed by position in `rows`. Returns whether any was stored."""
    if not vectors:
        return False
    ids = [rows[position]["id"] for position in vectors]
    refused = [rows[position]["id"] for position, vector in vectors.items() if not vector]
    if refused:
        log.warning("%s refuses passages %s, so only their words find them.", model.name, refused)
    literals = [literal(vector) if vector else None for vector in vectors.values()]
    return bool(await scope.rows(_FILL, model=digest(model), ids=ids, vectors=literals))


async def embed_pending(
    scope: Scope, host: ModelAccess, model: Model, shelves: Sequence[str], embed: Embed
) -> bool:
    """Embed what the indexing job has yet to reach on these shelves, ahead of a search.

    Returns whether every passage there has now been seen by the model.
    """
    pending = await scope.rows(
        _STALE_ON_SHELVES,
        tenants=sorted({scope.name, SHARED}),
        shelves=list(shelves),
        model=digest(model),
        characters=_EMBEDDED_CHARACTERS,
        most=MOST_FOR_A_SEARCH + 1,
    )
    if len(pending) > MOST_FOR_A_SEARCH:
        return False
    deadline = time.monotonic() + SEARCH_SECONDS
    for tenant in sorted({row["tenant"] for row in pending}):
        owner = scope.database.tenant(tenant)  # Only the project may write to its passages.
        owned = [row for row in pending if row["tenant"] == tenant]
        for start in range(0, len(owned), BATCH):
            rows = owned[start : start + BATCH]
            if time.monotonic() > deadline or not await _embed(owner, host, model, rows, embed):
                return False
    return True


async def _embed(
    scope: Scope, host: ModelAccess, model: Model, rows: Sequence[Row], embed: Embed
) -> bool:
    vectors: Mapping[int, Vector | None]
    try:
        vectors = dict(enumerate(await embed(model, [row["text"] for row in rows], host)))
    except EmbeddingError as error:
        log.warning("Some passages have no vector for this search: %s", error.message)
        vectors = error.embedded.settled()
    await store(scope, model, rows, vectors)
    return len(vectors) == len(rows)
