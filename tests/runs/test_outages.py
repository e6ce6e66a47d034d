"""A run rides out its provider's outage, and an interrupted call is charged only what it used."""

import json
import threading

import pytest

from stepwell.testing import Fail, Say, harness
from tests.observe import eventually, shown_text, sql
from tests.project.folders import write

PRICE = {"input": 3, "output": 15}
LONG_PROMPT = "word " * 24_000  # 120 kB, which is about $0.12 at three bytes a token.


def project(folder, usd=0.5, **settings):
    model = {"name": "openai/scripted", "price": PRICE, "retries": 0, **settings}
    agent = {"instructions": "Help.", "limits": {"usd": usd}}
    files = {"stepwell.yaml": json.dumps({"model": model}), "agents/a.yaml": json.dumps(agent)}
    return write(folder, files)


async def skip_waits(lab, run):
    """End each of the run's waits as soon as it begins. Returns the run once it is final."""
    due = """UPDATE runs SET deferred_until = now()
             WHERE id = %s AND deferred_until > now() RETURNING epoch"""

    async def is_final():
        for row in sql(lab.database_url, due, run.id):
            await lab.host.enqueue({"job": "watch", "tenant": run.tenant, "run": run.id, **row})
        return sql(lab.database_url, "SELECT id FROM runs WHERE id = %s AND turn > 0", run.id)

    await eventually(is_final)
    return await lab.wait(run)


async def reasons(lab, run):
    return [it.data["reason"] for it in await lab.events(run) if it.type == "run.deferred"]


async def test_every_kind_of_outage_is_waited_for_in_the_queue(tmp_path):
    async with harness(project(tmp_path)) as lab:
        lab.model.script(Fail(503), Fail(429), Say("Half", cut=1), "Whole.")
        run = await skip_waits(lab, await lab.start("Hi"))
        events = await lab.events(run)
        assert run.output == shown_text(events) == "Whole."
        assert await reasons(lab, run) == ["model_unavailable", "throttled", "model_unavailable"]
        assert "HTTP 503" in next(it.data["reason"] for it in events if it.type == "model.retrying")


@pytest.mark.parametrize(
    ("settings", "background", "seconds"),
    [({}, False, 120), ({"outage_seconds": 500}, True, 500), ({"outage_seconds": 0}, True, 0)],
)
async def test_an_outage_that_lasts_ends_the_run(tmp_path, settings, background, seconds):
    async with harness(project(tmp_path, **settings)) as lab:
        lab.model.respond = lambda request: Fail(503, message="We are down.")
        run = await skip_waits(lab, await lab.start("Hi", background=background))
        assert run.error.code == "model_unavailable" and "We are down." in run.error.message
        [row] = sql(lab.database_url, "SELECT throttled_seconds AS waited FROM runs")
        # The last failed call also counts, but only the waits before it are stored.
        assert seconds * 0.8 <= row["waited"] <= seconds + (300 if background else 15)
        assert bool(await reasons(lab, run)) == bool(seconds)


async def test_a_model_that_goes_silent_is_given_up_on(tmp_path):
    async with harness(project(tmp_path, first_token_timeout=1.5, retries=3)) as lab:
        lab.model.script(Say("x", delay=600))
        lab.model.respond = lambda request: "Whole."
        run = await skip_waits(lab, await lab.start("Hi"))
        said = " ".join(it.data.get("reason", "") for it in await lab.events(run))
        assert run.output == "Whole."
        assert "nothing for 1.5 seconds" in said
        assert "model_unavailable" in await reasons(lab, run)


async def test_a_broken_stream_costs_its_prompt_and_not_its_reservation(tmp_path):
    async with harness(project(tmp_path, retries=1)) as lab:
        lab.model.script(Say("Half", cut=1), Say("Whole.", usage=(24_000, 2)))
        run = await lab.run(LONG_PROMPT)
        assert run.output == "Whole."
        assert run.usage.usd == pytest.approx(0.12 + 0.072, abs=0.002)


async def test_a_lost_step_costs_its_estimate_which_follows_the_reply(tmp_path):
    async with harness(project(tmp_path, usd=0.7)) as lab:
        reply = "word " * 4000
        lab.model.script(Say(reply, chunks=2, hold=threading.Event()), Say("Whole.", usage=(0, 0)))
        run = await lab.start(LONG_PROMPT)
        await lab.events(run, until="text.delta")
        [before] = sql(lab.database_url, "SELECT reserved_usd, estimated_usd FROM runs")
        used = (120_000 * 3 + 10_000 * 15) / 3 / 1e6
        assert used < before["estimated_usd"] < 1.4 * used < before["reserved_usd"]
        trouble = {"job": "watch", "tenant": run.tenant, "run": run.id, "epoch": 1}
        await lab.host.enqueue(trouble | {"trouble": "Its worker died."})
        run = await lab.wait(run)
        assert run.output == "Whole."
        assert run.usage.usd == pytest.approx(before["estimated_usd"] + 0.12, abs=0.002)


async def test_a_server_that_ignores_max_tokens_is_cut_off(tmp_path):
    async with harness(project(tmp_path, usd=0.01)) as lab:
        lab.model.script(Say("word " * 20_000, chunks=20_000, usage=(10, 266_000)))
        run = await lab.run("Hi")
        assert run.error.code == "budget_exceeded"
        assert 0.009 < run.usage.usd <= 0.01
