import json

import pytest
import pytest_asyncio

from stepwell.project.config import Agent
from stepwell.runs.agent_match import RoutingInput, Turn
from stepwell.testing import Fail, Say, harness
from tests.models.embedding_server import embedding_server
from tests.project.folders import write

AGENTS = {
    "billing": {"description": "Invoices, refunds and money.", "limits": {"usd": 1}},
    "shipping": {"description": "Tracks a parcel with its courier."},
    "auditor": {"description": "Audits ledgers and accounts.", "routable": False},
    "plain": {},
}
shared = pytest.mark.asyncio(loop_scope="module")


def matter(input, *turns, default=None):
    agents = {name: Agent(name=name, **body) for name, body in AGENTS.items()}
    return RoutingInput(input, agents, default, turns)


def chosen(it, **closeness):
    choice = it.match_by_rules() or it.by_meaning(closeness, 0.1) or it.as_follow_up(closeness, 0.1)
    return choice and (choice.agent, choice.method)


TOLD, ASKED = Turn("billing", "hi", "Done."), Turn("billing", "hi", "Which one? Tell me.")
HANDED = Turn("auditor", "hi", "Hello.", expects_reply=True)


@pytest.mark.parametrize(
    ("it", "closeness", "expected"),
    [
        (matter("REFUND my invoice"), {}, ("billing", "words")),
        (matter("refund the invoice for the parcel"), {"billing": 0.9, "shipping": 0}, None),
        (matter("audit the ledger"), {}, None),
        (matter("I was overcharged"), {"billing": 0.4, "shipping": 0.2}, ("billing", "meaning")),
        (matter("I was overcharged"), {"billing": 0.27, "shipping": 0.2}, None),
        (matter("a refund"), {"billing": 0.27, "shipping": 0.2}, ("billing", "meaning")),
        (matter("and then?", TOLD), {}, ("billing", "follow_up")),
        (matter("track my parcel", TOLD), {}, ("shipping", "words")),
        (matter("the parcel that the courier lost", ASKED), {}, None),
        (matter("the blue one from last week", ASKED), {}, ("billing", "follow_up")),
        (matter("the blue one from last week", TOLD), {}, None),
        (matter("my package", ASKED), {"billing": 0.1, "shipping": 0.5}, None),
        (matter("yes please", HANDED), {}, ("auditor", "follow_up")),
        (matter("and then?", Turn("removed", "hi", "Well?")), {}, None),
    ],
)
def test_what_is_clear(it, closeness, expected):
    assert chosen(it, **closeness) == expected


def test_the_fallback_is_the_last_agent_then_the_default_then_the_best_match():
    close = {"billing": 0.1, "shipping": 0.11}
    assert matter("hm", TOLD, default="plain").fallback(close, "").agent == "billing"
    assert matter("hm", default="plain").fallback(close, "").agent == "plain"
    assert matter("hm").fallback(close, "").agent == "shipping"
    assert matter("my parcel").fallback({}, "").agent == "shipping"


@pytest.fixture(scope="module")
def embedder():
    with embedding_server() as server:
        yield server


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def desk(tmp_path_factory, embedder):
    settings = {
        "model": {"name": "openai/scripted", "price": {"input": 1, "output": 10}, "retries": 0},
        "embedding_model": {
            "name": "openai/topics",
            "base_url": embedder.url,
            "price": {"input": 0, "output": 0},
        },
        "default_agent": "plain",
    }
    files = {f"agents/{name}.yaml": json.dumps(body) for name, body in AGENTS.items()}
    files["stepwell.yaml"] = json.dumps(settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("STEPWELL_EMBEDDING_MODEL", raising=False)
        async with harness(write(tmp_path_factory.mktemp("desk"), files)) as running:
            yield running


async def routed(desk, input, *replies, **fields):
    desk.model.script(*replies)
    run = await desk.run(input, **fields)
    [event] = [it.data for it in await desk.events(run) if it.type == "run.routed"]
    assert (run.status, run.agent) == ("succeeded", event["agent"])
    desk.model.verify()
    return run, (event["agent"], event["method"]), event["reason"]


@shared
async def test_a_conversation_stays_and_moves(desk):
    turns = [
        ("Please reimburse me", ["Which order?"], ("billing", "meaning")),
        ("A1002", ["Done."], ("billing", "follow_up")),
        ("Now track my parcel", ["Where to?"], ("shipping", "words")),
        ("the one on my refunded invoice", ['{"agent": "shipping"}', "Ok."], ("shipping", "model")),
    ]
    for input, replies, expected in turns:
        assert (await routed(desk, input, *replies, session="s"))[1] == expected
    asked = desk.model.requests[-2].prompt
    assert "User: Now track my parcel\nshipping: Where to?" in asked
    assert "auditor" not in asked


@shared
async def test_a_follow_up_goes_where_the_conversation_was_handed(desk):
    run, *_ = await routed(desk, "refund my invoice", "Hello.", session="handed")
    sql = "UPDATE runs SET handed_to = 'auditor' WHERE id = %s"
    await desk.host.runtime.database.tenant(run.tenant).rows(sql, run.id)
    _, choice, _ = await routed(desk, "go ahead", "Done.", session="handed")
    assert choice == ("auditor", "follow_up")


@shared
async def test_the_model_settles_a_doubt_at_the_runs_expense(desk):
    verdict = Say('{"agent": "billing", "reason": "A charge."}', usage=(1000, 100))
    run, choice, reason = await routed(desk, "I was overcharged", verdict, "Sorry.")
    assert (choice, reason) == (("billing", "model"), "A charge.")
    assert (run.usage.input_tokens, run.usage.usd) == (1100, pytest.approx(0.0022))
    assert [message.content for message in await desk.messages(run)][1:] == ["Sorry."]


@shared
@pytest.mark.parametrize("reply", [Fail(500), "Hm", '{"agent": "auditor"}', '{"agent": []}', "[1]"])
async def test_a_useless_model_leaves_the_default(desk, reply):
    assert (await routed(desk, "I was overcharged", reply, "Sorry."))[1] == ("plain", "fallback")


@shared
async def test_the_model_is_asked_when_embeddings_fail(desk):
    _, choice, _ = await routed(desk, "unembeddable delivery", '{"agent": "shipping"}', "Ok.")
    assert choice == ("shipping", "model")
