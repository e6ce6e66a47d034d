"""Retrying or resuming a batch repeats no tool call."""

import hashlib
import shutil
import threading

import pytest

from stepwell.client import AsyncClient
from stepwell.testing import Call, Fail, Say, harness
from stepwell_infra.local.server import serve
from tests.api.wire import OWNER
from tests.batches.test_batches import rest, tally
from tests.ledger import LAB
from tests.observe import eventually, sql
from tests.triggers.messages import redeploy

CARDS = [f"card{n}" for n in range(4)]
CHARGES = [f"send {card}" for card in CARDS]


@pytest.fixture
async def shop(tmp_path):
    project = shutil.copytree(LAB, tmp_path / "project")
    async with (
        harness(project) as stepwell,
        serve(stepwell.host, owner_keys=[OWNER]) as url,
        AsyncClient(url, OWNER) as stepwell.client,
    ):
        stepwell.worker_file = project / "agents/worker.yaml"
        yield stepwell


def charge_and_then(reply):
    def respond(request):
        return reply if request.turn else Say(calls=[Call("send", {"to": request.prompt})])

    return respond


async def test_a_retry_goes_on_from_each_journal(shop, ledger):
    batches, runs = shop.client.batches, shop.client.runs
    shop.model.respond = charge_and_then(Fail(400))
    batch = await batches.create(CARDS, agent="worker", context=ledger.context)
    assert tally(await rest(batches, batch)) == ("succeeded", 4, 0, 4)
    assert tally(await rest(batches, await batches.retry(batch.id))) == ("succeeded", 4, 0, 4)
    assert ledger.effects == CHARGES

    # One item's run is retried by itself, another's is deleted, and the instructions change.
    shop.model.respond = charge_and_then("charged")
    first, second, *_ = await batches.items(batch.id)
    by_hand = await shop.wait(await runs.retry(first.run))
    sql(shop.database_url, "DELETE FROM runs WHERE id = %s", second.run)
    shop.worker_file.write_text(shop.worker_file.read_text().replace("Use the", "Use your"))
    await redeploy(shop)

    assert tally(await rest(batches, await batches.retry(batch.id))) == ("succeeded", 4, 3, 1)
    first, second, *others = await batches.items(batch.id)
    assert (first.run, second.error.code) == (by_hand.id, "erased")
    assert [item.output for item in (first, *others)] == ["charged"] * 3
    assert ledger.effects == CHARGES
    codes = sql(shop.database_url, "SELECT error ->> 'code' AS code FROM runs")
    assert codes.count({"code": "strategy_changed"}) == 2, "today's definitions are tried first"


async def test_a_resumed_item_goes_on_from_its_journal(shop, ledger):
    batches = shop.client.batches
    shop.model.respond = charge_and_then(Say("a b", chunks=2, hold=threading.Event()))
    batch = await batches.create(CARDS, agent="worker", context=ledger.context, concurrency=2)
    await eventually(lambda: sum(request.turn for request in shop.model.requests) == 2)
    assert (await rest(batches, await batches.cancel(batch.id))).counts.pending == 4

    # A single reply spends this budget.
    dear = Say(calls=[Call("add", {"a": 1, "b": 1})], usage=(1, 100_000))
    shop.model.respond = charge_and_then(dear)
    assert (await rest(batches, await batches.resume(batch.id, budget_usd=0.5))).status == "paused"

    shop.model.respond = charge_and_then("charged")
    batch = await rest(batches, await batches.resume(batch.id, budget_usd=100))
    assert (tally(batch), ledger.effects) == (("succeeded", 4, 4, 0), CHARGES)


async def test_a_call_that_was_cut_short_keeps_its_idempotency_key(shop, ledger):
    batches = shop.client.batches
    calls = [Call("crash_safely"), Call("wire", {"amount": 1})]
    shop.model.respond = lambda request: "done" if request.turn else Say(calls=calls)
    batch = await batches.create(["go"], agent="worker", context=ledger.context)

    async def waiting_run():
        [item] = await batches.items(batch.id)
        run = item.status == "running" and await shop.client.runs.get(item.run)
        return run and run.status == "waiting" and run

    source = await eventually(waiting_run)
    await rest(batches, await batches.cancel(batch.id))
    await batches.resume(batch.id)
    await shop.decide(await eventually(waiting_run), approve=True)
    assert tally(await rest(batches, batch)) == ("succeeded", 1, 1, 0)
    assert ledger.effects == ["crash", "crash", "wire 1"]
    [call] = sql(shop.database_url, "SELECT key FROM decisions WHERE run = %s", source.id)
    source_key = hashlib.sha256(f"{source.id}/{call['key']}".encode()).hexdigest()[:32]
    assert ledger.lines[-1]["key"] == source_key
