"""Adds passages to the search index.

A new passage can be found by keywords at once, and `indexer` adds any missing vector. A passage's
text never changes. The trigger `drop_passage` deletes it with the row that owns it.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

from stepwell.memory.search.terms import terms_of
from stepwell.models.vectors import Vector
from stepwell.project.config import Model
from stepwell.store.database import Scope, as_json
from stepwell.text import clean

_DIMENSIONS = 16_000  # The most that pgvector stores.

_ADD = """
    WITH given AS MATERIALIZED (
        SELECT nextval('passages_id_seq') AS id, text, terms, model, embedding
        FROM json_to_recordset(%(rows)s) new (text text, terms text[], model text, embedding text)
    ), added AS (
        INSERT INTO passages (id, shelf, text, terms) SELECT id, %(shelf)s, text, terms FROM given
    ), embedded AS (
        INSERT INTO passage_vectors (passage, shelf, model, embedding)
        SELECT id, %(shelf)s, model, embedding::halfvec FROM given
    )
    SELECT id FROM given ORDER BY id
"""
_MOVE = """
    WITH moved AS (
        UPDATE passage_vectors SET shelf = %(target)s, graphed = NULL WHERE shelf = %(source)s
        RETURNING passage
    )
    UPDATE passages SET shelf = %(target)s WHERE id IN (SELECT passage FROM moved)
"""


@dataclass(frozen=True)
class Embedding:
    """A vector and its model, so that vectors from different models are never compared."""

    model: Model
    vector: Vector


async def add(
    scope: Scope,
    shelf: str,
    texts: Sequence[str],
    embeddings: Sequence[Embedding | None] | None = None,
) -> list[int]:
    """Add passages and return their ids in order. After the commit, call `indexer.index_soon`."""
    given: Sequence[Embedding | None] = embeddings or [None] * len(texts)
    rows = [_row(clean(text), embedding) for text, embedding in zip(texts, given, strict=True)]
    return [row["id"] for row in await scope.rows(_ADD, rows=as_json(rows), shelf=shelf)]


async def move(scope: Scope, source: str, target: str) -> None:
    """Move all passages to another shelf. After the commit, call `indexer.index_soon`."""
    await scope.rows(_MOVE, source=source, target=target)


def digest(model: Model) -> str:
    """Return a hash of every setting that can change the model's vectors."""
    identity = json.dumps([model.name, model.base_url, model.parameters], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def literal(vector: Vector) -> str:
    """Format a vector for pgvector. Half precision holds no more than five digits."""
    return f"[{','.join([f'{number:.5g}' for number in vector[:_DIMENSIONS]])}]"


def _row(text: str, embedding: Embedding | None) -> dict[str, object]:
    return {
        "text": text,
        "terms": terms_of(text),
        "model": digest(embedding.model) if embedding else "",
        "embedding": literal(embedding.vector) if embedding else None,
    }
