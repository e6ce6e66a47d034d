"""A background run that waits is woken by whatever ends its wait, and holds up nobody in vain."""

import json
import shutil

import pytest

from stepwell.limits.quotas import Shortfall
from stepwell.runs import lifecycle
from stepwell.runs.deferral import Deferral, defer_unrouted
from stepwell.runs.events import Relay
from stepwell.testing import Call, Fail, Say, harness
from stepwell.testing.harness import scripted
from stepwell_infra.local.host import local_host
from tests.ledger import LAB
from tests.limits.test_dollars import limit
from tests.observe import eventually, sql
from tests.project.folders import write
from tests.triggers.messages import redeploy


async def reason_of(lab, run):
    return (await lab.events(run, until="run.deferred"))[-1].data["reason"]


async def test_a_timer_fires_unaided_and_outlives_a_restart(tmp_path):
    async with harness(LAB) as lab:
        lab.model.script(Fail(429, retry_after=2.1), "done", Fail(429, retry_after=7200), "again")
        run = await lab.run("go", background=True)
        assert (run.output, await reason_of(lab, run)) == ("done", "throttled")

        await reason_of(lab, run := await lab.start("go", background=True))
        await lab.host.close()
        sql(
            lab.database_url, "UPDATE runs SET deferred_until = now() + '1 s' WHERE id = %s", run.id
        )
        where = {"data": tmp_path, "database_url": lab.database_url}
        async with local_host(LAB, **where, default_embedding_model="none") as host:
            host.runtime.swap_model = lambda real: scripted(real, lab.model.url)
            relay = Relay(host.runtime)
            assert (await relay.wait(run.tenant, run.id)).output == "again"


async def test_a_deploy_that_raises_the_limit_ends_the_wait(tmp_path):
    project = shutil.copytree(LAB, tmp_path / "project")
    file = project / "stepwell.yaml"
    unlimited = file.read_text()
    file.write_text(unlimited + "limits: {tenant: {usd_per_month: 0}}")
    async with harness(project) as lab:
        lab.model.script("done")
        assert await reason_of(lab, run := await lab.start("go", background=True)) == "budget_spent"
        file.write_text(unlimited)
        await redeploy(lab)
        assert (await lab.wait(run)).output == "done"


async def test_a_limit_raised_between_the_refusal_and_the_deferral_is_not_missed(lab, monkeypatch):
    await limit(lab, tenant={"usd_per_day": 1})
    lab.model.script("done")
    with monkeypatch.context() as patch:
        patch.setattr(lab.host.executions, "launch", lambda ticket, routed: None)
        run = await lab.start("go", background=True)
    refusal = Shortfall("tenant", "day", usd=0, spent=0, resets_in=86_400, wanted=0.1)
    ticket = lifecycle.ticket_of({"tenant": run.tenant, "id": run.id, "epoch": 1})
    await defer_unrouted(lab.host.runtime, ticket, Deferral.spent(refusal))
    assert (await lab.wait(run)).output == "done"


async def test_a_call_too_dear_for_the_purse_holds_up_no_other(lab):
    await limit(lab, tenant={"usd_per_day": 0.03})  # Less than a whole reply.
    lab.model.respond = lambda request: "x"
    await lab.run("go")
    hopeless = await lab.run("word " * 10_000, background=True)
    assert hopeless.error.code == "quota_exceeded"
    assert (await lab.run("go", background=True)).output == "x"
    assert lab.model.requests[-1].body["max_tokens"] < 3000


@pytest.mark.parametrize(
    ("holder", "spent", "holds"), [("tenant", 9, True), ("tenant", 1, False), ("user", 9, False)]
)
def test_only_what_others_would_meet_too_holds_the_line(holder, spent, holds):
    short = Shortfall(holder, "day", usd=10, spent=spent, resets_in=60, wanted=9.5)
    assert Deferral.spent(short).holds_line is holds
    assert Deferral.reserved(short).holds_line is (holder == "tenant")


async def test_the_router_waits_and_does_not_guess(tmp_path):
    model = {"name": "openai/scripted", "price": {"input": 1, "output": 10}}
    files = {
        "stepwell.yaml": json.dumps({"model": model, "default_agent": "billing"}),
        "agents/billing.yaml": "description: Invoices.",
        "agents/shipping.yaml": "description: Parcels.",
    }
    async with harness(write(tmp_path, files)) as lab:
        await limit(lab, tenant={"usd_per_day": 0})
        lab.model.script(Fail(429, retry_after=7200), '{"agent": "shipping"}', "done")
        run = await lab.start("Where is it?", background=True)
        assert await reason_of(lab, run) == "budget_spent"
        await limit(lab, tenant={"usd_per_day": 1})
        hasten = "UPDATE runs SET deferred_until = now() WHERE deferrals = 2 RETURNING epoch"
        [due] = await eventually(lambda: sql(lab.database_url, hasten))
        await lab.host.enqueue({"job": "watch", "tenant": run.tenant, "run": run.id, **due})
        run = await lab.wait(run)
        assert (run.agent, run.output) == ("shipping", "done")


async def hasten(lab, run, epoch):
    """End the run's wait in that epoch, once it has begun."""
    due = """UPDATE runs SET deferred_until = now()
             WHERE id = %s AND epoch = %s AND deferred_until IS NOT NULL RETURNING id"""
    await eventually(lambda: sql(lab.database_url, due, run.id, epoch))
    await lab.host.enqueue({"job": "watch", "tenant": run.tenant, "run": run.id, "epoch": epoch})


async def test_throttling_ends_a_run_after_six_hours_without_progress(tmp_path):
    files = {
        "stepwell.yaml": "{model: openai/scripted, default_agent: billing}",
        "agents/billing.yaml": "{description: Invoices., tools: []}",
        "agents/shipping.yaml": "description: Parcels.",
    }
    busy = Fail(429, message="Slow down.", retry_after=4 * 3600)
    progress = Say(calls=[Call("no_such_tool")])
    cases = [
        ({"agent": "billing"}, [busy] * 3, 2),
        ({"agent": "billing"}, [busy, busy, progress, busy, busy, busy], 4),
        ({}, [busy] * 4, 2),  # The router gives up, and then so does its fallback agent.
    ]
    async with harness(write(tmp_path, files)) as lab:
        for fields, replies, deferrals in cases:
            lab.model.script(*replies)
            run = await lab.start("Where is it?", background=True, **fields)
            for epoch in range(1, deferrals + 1):
                await hasten(lab, run, epoch)
            error = (await lab.wait(run)).error
            assert error.code == "model_rate_limited" and "Slow down." in error.message
            lab.model.verify()
