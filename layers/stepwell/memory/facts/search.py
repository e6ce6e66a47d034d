"""Searches facts. A search that could not use vectors is marked partial, as it may miss facts."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from stepwell.host import Host
from stepwell.memory.facts import decay
from stepwell.memory.facts.scopes import Namespace
from stepwell.memory.facts.views import Fact, facts_where
from stepwell.memory.search.embedding import embed_pending
from stepwell.memory.search.indexer import index_soon
from stepwell.memory.search.passages import Embedding
from stepwell.memory.search.query import embed_query, search
from stepwell.models.vectors import Embed
from stepwell.store.database import Scope
from stepwell.store.definitions import Revision
from stepwell.text import Json

STORING_SECONDS = 5  # How long a new fact waits for its vector, before it is stored without.


@dataclass(frozen=True)
class Found:
    facts: list[Fact]  # Best first.
    # The ids of the facts that are relevant to the query, and not merely the nearest.
    relevant: list[str]
    # The ids of the facts that are certainly irrelevant. Only vectors can show that.
    unrelated: list[str]
    partial: bool  # The query or some facts had no vector, so only their words were compared.


@dataclass(frozen=True)
class Index:
    """Searches a tenant's facts. `embed` is the calling function's way to embed text."""

    scope: Scope
    host: Host
    revision: Revision
    embed: Embed

    async def embedding(self, text: str) -> Embedding | None:
        """Embed a fact that is about to be stored.

        On a timeout return None; it is embedded later.
        """
        try:
            async with asyncio.timeout(STORING_SECONDS):
                return await embed_query(self.revision.embedding_model, text, self.host, self.embed)
        except TimeoutError:
            return None

    async def catch_up(self) -> None:
        """Queue the indexing of facts that lack a vector. Call this after committing a change."""
        await index_soon(self.host, self.revision)

    async def search(self, namespaces: Sequence[Namespace], query: str, limit: int) -> Found:
        model, shelves = (
            self.revision.embedding_model,
            [namespace.shelf for namespace in namespaces],
        )
        embedding = await embed_query(model, query, self.host, self.embed)
        partial = bool(model and query.strip())
        if model and embedding:
            partial = not await embed_pending(self.scope, self.host, model, shelves, self.embed)
        await decay.sweep(self.scope)
        hits = await search(self.scope, shelves, query, embedding, limit)
        owners = await facts_where(self.scope, "passage = ANY(%s)", [hit.id for hit in hits])
        held = {fact.passage: fact for fact in owners}
        hits = [hit for hit in hits if hit.id in held]
        return Found(
            [held[hit.id].model_copy(update={"score": round(hit.score, 4)}) for hit in hits],
            relevant=[held[hit.id].id for hit in hits if hit.is_relevant()],
            unrelated=[
                held[hit.id].id
                for hit in hits
                if hit.similarity is not None and not hit.is_relevant()
            ],
            partial=partial,
        )

    async def nearest(self, namespaces: Sequence[Namespace], query: str, limit: int) -> Found:
        """Like `search`, but fill up to `limit` with the newest facts, as keywords miss
        paraphrases.
        """
        found = await self.search(namespaces, query, limit)
        facts = found.facts
        for namespace in namespaces:
            if room := limit - len(facts):
                test = (
                    "shelf = %s AND status = 'active' AND id <> ALL(%s) ORDER BY id DESC LIMIT %s"
                )
                seen = [fact.id for fact in facts]
                facts = facts + await facts_where(self.scope, test, namespace.shelf, seen, room)
        return replace(found, facts=facts)


def quotation(fact: Fact) -> Json:
    """Format a fact for a model.

    The text is JSON, so it cannot close its quotes or start a line.
    """
    quoted = json.dumps(fact.text, ensure_ascii=False)
    return {"scope": fact.scope, "date": f"{fact.updated_at:%Y-%m-%d}", "quoted": quoted}
