"""A run waits for what its search needs, and is told if that cannot be had."""

import asyncio
import math

import pytest

from stepwell.memory.knowledge import retrieval
from stepwell.memory.search import embedding
from stepwell.memory.search.passages import digest
from tests.memory.knowledge.test_bases import put
from tests.observe import eventually, sql

pytestmark = pytest.mark.asyncio(loop_scope="module")

QUESTION = "Is my money safe?"  # It shares no word with the answer.
ANSWER = "We reimburse unused goods"
NOTE = "could not be searched in full"


async def ask(shop, tenant, question=QUESTION):
    """What the model was given, and whether the client was told that it is partial."""
    shop.stepwell.model.script("Done.")
    run = await shop.stepwell.run(question, tenant=tenant)
    [event] = [it for it in await shop.stepwell.events(run) if it.type == "knowledge.retrieved"]
    return shop.stepwell.model.requests[-1].prompt, event.data["partial"]


def forget_vectors(shop):
    sql(shop.stepwell.database_url, "UPDATE passage_vectors SET model = '', embedding = NULL")


async def test_a_run_waits_out_a_throttled_model(shop, tenant, monkeypatch):
    monkeypatch.setattr(shop.embedder, "quota", 0)
    before = len(shop.embedder.requests)
    asking = asyncio.create_task(ask(shop, tenant))
    await eventually(lambda: len(shop.embedder.requests) > before + 1)
    shop.embedder.quota = math.inf
    prompt, partial = await asking
    assert ANSWER in prompt and NOTE not in prompt and not partial


@pytest.mark.interop
async def test_a_run_waits_for_a_cold_model_and_for_the_document_behind_it(shop, api, tenant):
    shop.embedder.open.clear()
    await api.put("/manuals/documents/post.txt", content="A parcel takes two days.")
    asking = asyncio.create_task(ask(shop, tenant, "When is delivery?"))
    await eventually(lambda: "When is delivery?" in str(shop.embedder.requests))
    await asyncio.wait([asking], timeout=6)  # Longer than a search might be expected to take.
    shop.embedder.open.set()
    prompt, partial = await asking
    assert "two days" in prompt and not partial


async def test_a_run_embeds_the_passages_that_have_no_vector_yet(shop, api, tenant):
    await put(api, "bank.txt", "The bank will reimburse you.")
    url = shop.stepwell.database_url
    await eventually(lambda: not sql(url, "SELECT holder FROM indexing_leases"))
    forget_vectors(shop)
    prompt, partial = await ask(shop, tenant)
    assert ANSWER in prompt and "The bank" in prompt and not partial
    model = (await shop.stepwell.host.runtime.definitions.latest(tenant)).embedding_model
    stored = "SELECT DISTINCT model FROM passage_vectors WHERE tenant IN ('*', %s)"
    assert sql(url, stored, tenant) == [{"model": digest(model)}]


async def test_the_model_and_the_client_are_told_of_a_failure(shop, tenant, monkeypatch):
    monkeypatch.setattr(shop.embedder, "reply", (401, {}))
    prompt, partial = await ask(shop, tenant)
    assert NOTE in prompt and partial


async def test_they_are_told_of_a_long_backlog(shop, tenant, monkeypatch):
    monkeypatch.setattr(embedding, "MOST_FOR_A_SEARCH", 0)
    forget_vectors(shop)
    prompt, partial = await ask(shop, tenant)
    assert NOTE in prompt and partial


async def test_they_are_told_of_a_document_that_stays_unread(shop, tenant, monkeypatch):
    monkeypatch.setattr(retrieval, "READING_SECONDS", 0)
    unread = "INSERT INTO documents (id, tenant, base, name) VALUES ('unread', %s, 'manuals', 'a')"
    sql(shop.stepwell.database_url, unread, tenant)
    prompt, partial = await ask(shop, tenant)
    assert ANSWER in prompt and NOTE in prompt and partial
