"""Every strategy, on the real step and Postgres, with a death after every effect.

A step here lives for one effect. It commits that, loses all that it held in memory, and the next
replays the journal from its start. tests/runs/test_kill.py does the like with real signals.
"""

import asyncio
import threading
from itertools import count

import pytest
import pytest_asyncio

from stepwell.engine.journal import Batch, Journal
from stepwell.engine.loop import EffectLoop
from stepwell.engine.step import Stepper
from stepwell.settings import Settings
from stepwell.testing import harness
from tests.observe import sql
from tests.strategies.everyone import case_of, every_strategy, new_project, write_agents

pytestmark = pytest.mark.asyncio(loop_scope="module")


class Died(BaseException):
    def __init__(self, last_commit):
        self.last_commit = last_commit


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def lab(tmp_path_factory):
    settings = Settings(wait_seconds=100, max_attempts=1000)
    async with harness(new_project(tmp_path_factory.mktemp("kills")), settings=settings) as lab:
        yield lab


@pytest.fixture
def deaths(monkeypatch):
    """The keys of the effects after which a step has died."""
    keys, append, step = [], Journal.append, Stepper.step

    def append_and_die(journal, entry):
        append(journal, entry)
        keys.append(entry.key)
        last, journal._batch = journal._batch, Batch()

        async def commit():
            journal._batch = last
            await journal._write(journal._scope, None)

        raise Died(commit)

    async def step_until_one_survives(stepper, ticket, seconds):
        while True:
            stepper._warm.clear()
            try:
                return await step(stepper, ticket, seconds)
            except Died as death:
                await death.last_commit()

    monkeypatch.setattr(Journal, "append", append_and_die)
    monkeypatch.setattr(Stepper, "step", step_until_one_survives)
    one_at_a_time(monkeypatch)
    return keys


def one_at_a_time(monkeypatch):
    """No call is cut off half way, so any that the model gets twice had been journaled."""
    begin = EffectLoop._begin_effects

    async def begin_effects(loop, keeper):
        loop.begun, loop.places = asyncio.Event(), getattr(loop, "places", count())
        busy = await begin(loop, keeper)
        loop.begun.set()
        return busy

    def if_first(perform):
        async def performing(loop, *arguments):
            await loop.begun.wait()
            await (asyncio.Future() if next(loop.places) else perform(loop, *arguments))

        return performing

    monkeypatch.setattr(EffectLoop, "_begin_effects", begin_effects)
    for method in ("_ask", "_look_up"):
        monkeypatch.setattr(EffectLoop, method, if_first(getattr(EffectLoop, method)))


@every_strategy
async def test_a_death_at_every_effect_changes_nothing_and_repeats_nothing(
    name, lab, deaths, tmp_path
):
    case, ledger = case_of(name), tmp_path / "ledger"
    if write_agents(lab.host.runtime.project, case.agent):
        await lab.host.reload()
    lab.model.respond = case.respond
    lab.model.requests.clear()
    ledger.touch()

    choice, context = {"name": name, **case.parameters}, {"ledger": str(ledger)}
    run = await lab.run(case.input, agent="lead", strategy=choice, user=name, context=context)

    assert (run.error, run.output, run.partial) == (None, case.answer, False)
    journal = sql(lab.database_url, "SELECT key, kind FROM journal WHERE run = %s", run.id)
    assert len(deaths) == len(set(deaths))
    assert {entry["key"] for entry in journal if entry["kind"] != "tool"} <= set(deaths)
    assert len(lab.model.requests) == sum(entry["kind"] == "model" for entry in journal) > 0
    calls = ledger.read_text().splitlines()
    assert len(calls) == len(set(calls))


async def test_sixteen_samples_are_in_flight_at_once(lab):
    everyone = threading.Barrier(16, timeout=60)

    def respond(request):
        everyone.wait()
        return "The answer is 42."

    lab.model.respond = respond
    choice = {"name": "self_consistency", "samples": 16, "inner": "react"}
    run = await lab.run("What is 17 + 25?", agent="lead", strategy=choice)
    assert run.output == "The answer is 42."
