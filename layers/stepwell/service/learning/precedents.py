"""Earlier runs on similar tasks. Only figures pass between users: words stay with their own."""

import json
import re
from collections.abc import Sequence
from functools import partial
from typing import Literal

from stepwell.engine.lookups import LookupContext
from stepwell.host import Host
from stepwell.memory.search import passages
from stepwell.memory.search.indexer import index_soon
from stepwell.memory.search.query import MIN_OVERLAP, Hit, embed_query, search
from stepwell.models.embeddings import embed
from stepwell.store.database import Row, Scope
from stepwell.store.definitions import Revision
from stepwell.text import Json

_CHARACTERS = 2000  # Of a task, by which it is found.
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_NEAREST = 80  # From each shelf.
_LATEST, _LATEST_WEIGHT = 30, 0.02  # They say a little, even of a task that is like no other.

_RUNS = """
    SELECT p.passage, r.id AS run, r.answered_by AS strategy, f.score, r.usd, {}
    FROM precedents p JOIN runs r ON r.id = p.run LEFT JOIN feedback f ON f.run = r.id
"""
_OWN = f"""{_RUNS.format("r.input, r.output")}
    WHERE passage = ANY(%s) AND user_id = %s AND status = 'succeeded' AND NOT partial
        AND score >= %s
"""
_FIGURES = """
    status = 'succeeded' AND NOT partial AS finished, input_tokens + output_tokens AS tokens
"""
_ANYONES = f"""{_RUNS.format(_FIGURES)}
    WHERE status IN ('succeeded', 'failed') AND passage = ANY(%s::bigint[] || ARRAY(
        SELECT passage FROM unnest(%s::text[]) wanted, LATERAL (
            SELECT passage FROM precedents WHERE shelf = wanted ORDER BY run DESC LIMIT {_LATEST}
        ) latest
    ))
    ORDER BY r.id
"""


async def similar_runs(
    reach: LookupContext, query: str, limit: int = 3, min_score: float = 0.5
) -> list[Json]:
    """A look-up: this user's rated runs of this agent, the most like `query` first.

    Each has run, input, output, strategy, score, usd and similarity. A run with no user has none,
    since those who name no user may be many people.
    """
    if not reach.user:
        return []
    embedding = await _embedding(reach, query)
    shelf = _shelf("own", reach.agent.name, reach.user)
    hits = await search(reach.scope, [shelf], query, embedding, _NEAREST)
    scores = {hit.id: round(hit.score, 4) for hit in hits if hit.is_relevant()}
    rows = await reach.scope.rows(_OWN, list(scores), reach.user, min_score)
    for row in rows:
        row["similarity"] = scores[row.pop("passage")]
    return sorted(rows, key=lambda row: (row["similarity"], row["run"]), reverse=True)[:limit]


async def outcomes(reach: LookupContext, query: str) -> list[Row]:
    """How the agent's runs went, for any user, each with a `weight` up to 1 for its likeness.

    Rated runs have a shelf of their own, lest the many unrated ones crowd them out.
    """
    gist, shelves = _gist(query), [_shelf(it, reach.agent.name) for it in ("rated", "tried")]
    embedding = await _embedding(reach, gist)
    found = [await search(reach.scope, [shelf], gist, embedding, _NEAREST) for shelf in shelves]
    weights = _weights([hit for hits in found for hit in hits])
    rows = await reach.scope.rows(_ANYONES, list(weights), shelves)
    for row in rows:
        row["weight"] = max(_LATEST_WEIGHT, weights.get(row["passage"], 0))
    lightest_first = sorted(rows, key=lambda row: row["weight"])
    return list({row["run"]: row for row in lightest_first}.values())  # Some are on both shelves.


async def note_choice(reach: LookupContext, strategy: str) -> None:
    """Have the run count as a trial of `strategy`. Safe to repeat."""
    sql = "UPDATE runs SET answered_by = %s WHERE id = %s AND turn IS NULL RETURNING *"
    async with reach.scope.transaction() as tx:
        if (run := await tx.row(sql, strategy, reach.run)) and not run["evaluation"]:
            await _shelve(tx, run, _shelf("tried", run["agent"]), _gist(run["input"]))
    await index_soon(reach.host, reach.revision)


async def note_rated(host: Host, revision: Revision, tx: Scope, run: Row) -> None:
    """For a locked run."""
    strategy = run["answered_by"]
    if not strategy or strategy.startswith("_") or run["cached_from"] or run["evaluation"]:
        return
    tx.after_commit(partial(index_soon, host, revision))
    await _shelve(tx, run, _shelf("rated", run["agent"]), _gist(run["input"]))
    if user := run["user_id"]:
        await _shelve(tx, run, _shelf("own", run["agent"], user), run["input"][:_CHARACTERS])


async def _shelve(tx: Scope, run: Row, shelf: str, text: str) -> None:
    if not await tx.row(
        "SELECT run FROM precedents WHERE run = %s AND shelf = %s", run["id"], shelf
    ):
        [passage] = await passages.add(tx, shelf, [text])
        sql = "INSERT INTO precedents (run, shelf, passage) VALUES (%s, %s, %s)"
        await tx.rows(sql, run["id"], shelf, passage)


async def _embedding(reach: LookupContext, text: str) -> passages.Embedding | None:
    return await embed_query(reach.revision.embedding_model, text, reach.host, embed)


def _shelf(kind: Literal["own", "rated", "tried"], *owners: str) -> str:
    return f"precedents:{kind}:{json.dumps(owners, ensure_ascii=False)}"


def _gist(task: str) -> str:
    """Two sums are alike whatever their figures, which a search would weigh above all else."""
    return _NUMBER.sub(" number ", task[:_CHARACTERS])


def _weights(hits: Sequence[Hit]) -> dict[int, float]:
    """Against the best hit, since scores run lower for long tasks, and with some models."""
    best = max([MIN_OVERLAP, *(hit.score for hit in hits)])
    return {hit.id: (max(0, hit.score) / best) ** 3 for hit in hits}
