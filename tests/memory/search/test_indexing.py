import asyncio

import pytest

from stepwell.memory.search import graphs, indexer
from stepwell.memory.search.passages import add, digest
from stepwell.memory.search.query import embed_query, search
from stepwell.models.embeddings import embed
from stepwell.testing import harness
from stepwell_infra.local.model import DEFAULT_EMBEDDING_MODEL
from tests.models.embedding_server import embedding_server
from tests.observe import eventually, sql
from tests.project.folders import write

TEXTS = ["The forecast is for rain", "Your parcel is late", "Send the money back"]
GRAPHS = "SELECT relname FROM pg_class WHERE starts_with(relname, 'graph_')"
SETTLED = """SELECT bool_and(model = %s AND (graphed IS NOT NULL OR embedding IS NULL)) AS settled
             FROM passage_vectors"""


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(indexer, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(indexer, "_LONGEST_WAIT", 0.3)
    with embedding_server() as server:
        yield server


@pytest.fixture(autouse=True)
def the_projects_own_model(monkeypatch):
    monkeypatch.delenv("STEPWELL_EMBEDDING_MODEL")


def project(folder, model):
    files = {"stepwell.yaml": f"embedding_model: {model}", "agents/idle.yaml": "tools: []"}
    return write(folder, files)


def served(server, name):
    return f"{{name: openai/{name}, base_url: '{server.url}', retries: 0}}"


async def shelve(running, texts, tenant="acme"):
    runtime = running.host.runtime
    await add(runtime.database.tenant(tenant), "s", texts)
    await indexer.index_soon(runtime.host, await runtime.definitions.latest(tenant))


async def current_model(running):
    return (await running.host.runtime.definitions.latest("acme")).embedding_model


async def settled(running, seconds=30):
    model = digest(await current_model(running))
    await eventually(lambda: sql(running.database_url, SETTLED, model)[0]["settled"], seconds)


async def best(running, query, *, by_meaning=True):
    model = await current_model(running) if by_meaning else None
    embedding = await embed_query(model, query, running.host, embed)
    hits = await search(running.host.runtime.database.tenant("acme"), ["s"], query, embedding, 1)
    return hits[0].text if hits and hits[0].is_relevant() else None


async def test_an_outage_or_a_refused_text_loses_nothing(tmp_path, server):
    async with harness(project(tmp_path, served(server, "one"))) as running:
        server.reply = 503, {"error": "down"}
        await shelve(running, [*TEXTS, "Something unembeddable", "Something crashing"])
        await eventually(lambda: len(server.requests) > 2)
        assert await best(running, "parcel") == "Your parcel is late"
        server.reply = None
        await settled(running)
        assert await best(running, "delivery") == "Your parcel is late"
        bare = "SELECT text FROM passages JOIN passage_vectors ON passage = id AND embedding ISNULL"
        texts = sorted(row["text"] for row in sql(running.database_url, bare))
        assert texts == ["Something crashing", "Something unembeddable"]
        assert await best(running, "unembeddable") == "Something unembeddable"


async def test_indexing_finishes_under_a_quota_smaller_than_a_batch(tmp_path, server, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "made-up")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    titan = f"{{name: 'bedrock/amazon.titan-embed-text-v2:0', base_url: '{server.url}'}}"
    embedded = "SELECT count(embedding) FROM passage_vectors"
    async with harness(project(tmp_path, titan)) as running:
        server.quota = 0
        await shelve(running, [f"Parcel {number}" for number in range(100)])
        for total in (60, 100):  # Two minutes, at 60 requests in each.
            server.quota = 60
            done = [{"count": total}]
            await eventually(lambda done=done: sql(running.database_url, embedded) == done)
        assert server.quota == 20  # No text was paid for twice.


@pytest.mark.parametrize("status", [400, 401, 402])
async def test_a_lasting_failure_lets_the_database_pause(tmp_path, server, status):
    resting = "SELECT holder FROM indexing_leases WHERE expires_at > now() + '1 hour'"
    async with harness(project(tmp_path, served(server, "one"))) as running:
        server.reply = status, {"error": "no"}
        await shelve(running, TEXTS)
        await eventually(lambda: sql(running.database_url, resting))
        assert len(server.requests) <= 2
        server.reply = None
        await running.host.reload()
        await settled(running)
        assert await best(running, "delivery") == "Your parcel is late"


async def test_another_model_takes_over_in_the_background(tmp_path, server, monkeypatch):
    monkeypatch.setattr(graphs, "EXACT", 2)
    monkeypatch.setattr(indexer, "JOB_SECONDS", 0)  # Each piece is a job.
    async with harness(project(tmp_path, served(server, "one"))) as running:
        await asyncio.gather(shelve(running, TEXTS), shelve(running, TEXTS[:1] * 70, "other"))
        await settled(running)
        assert len(sql(running.database_url, GRAPHS)) == 1

        server.open.clear()
        project(tmp_path, served(server, "two"))
        await running.host.reload()
        assert await best(running, "parcel", by_meaning=False) == "Your parcel is late"
        server.open.set()
        await settled(running)
        assert await best(running, "umbrella") == "The forecast is for rain"
        graph = f"graph_{digest(await current_model(running))}_4"
        await eventually(lambda: sql(running.database_url, GRAPHS) == [{"relname": graph}])


async def test_a_deploy_takes_up_what_a_dead_job_left(tmp_path, server):
    async with harness(project(tmp_path, served(server, "one"))) as running:
        sql(running.database_url, "INSERT INTO indexing_leases VALUES ('acme', 'dead', 'infinity')")
        await add(running.host.runtime.database.tenant("acme"), "s", TEXTS)
        await running.host.reload()
        await settled(running)
        assert await best(running, "reimburse") == "Send the money back"


@pytest.mark.interop
async def test_the_local_model_finds_paraphrases_and_knows_what_is_irrelevant(tmp_path):
    orders = [f"Order A-{number} was sent by courier." for number in range(1000, 1030)]
    answers = {
        "Which foods must I avoid?": "The user is allergic to peanuts.",
        "What do I do for a living?": "The user works as a nurse in a hospital.",
        "Do I have any pets?": "The user owns a beagle called Biscuit.",
        "How can I get my money back?": "Refunds are paid within 14 days of a return.",
        "Has my parcel #A1017 shipped yet?": orders[17],
        "Who is Zoe Okonkwo?": "Zoë Okonkwo manages the account.",
        "我住在哪个城市": "用户住在北京这个城市",
    }
    strangers = ["Explain quantum entanglement", "What is 17 times 23?", "Write a haiku"]
    async with harness(project(tmp_path, DEFAULT_EMBEDDING_MODEL)) as running:
        await shelve(running, [*{*orders, *answers.values()}, "Zoe Okafor manages the account."])
        await settled(running, seconds=200)
        found = {query: await best(running, query) for query in [*answers, *strangers]}
        assert found == answers | dict.fromkeys(strangers)
