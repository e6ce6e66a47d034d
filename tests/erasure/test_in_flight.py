"""Each test stops a worker just short of its write, erases the user, and lets the worker go on."""

import asyncio
import threading
from dataclasses import replace

import httpx
import pytest

from stepwell.client import AsyncClient
from stepwell.errors import NotFound
from stepwell.jobs import tick
from stepwell.memory.facts.search import Index
from stepwell.runs import start as runs_start
from stepwell.service.triggers import schedules, ticks
from stepwell.store.holds import Erased
from stepwell.testing import Say
from stepwell.tools import kinds
from stepwell.tools.auth import attempts
from stepwell.tools.auth.vault import Vault
from tests.api.wire import OWNER, problem
from tests.erasure.conftest import Gate, calling
from tests.observe import eventually

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.usefixtures("no_errors")]


@pytest.fixture
def gate():
    return Gate()


@pytest.fixture
def erase_at_gate(world, user, gate, workers):
    async def erase():
        await gate.wait()
        await world.erase(user)
        gate.opened.set()
        await eventually(lambda: not workers)
        assert world.tables_with(user) == set()

    return erase


async def test_streams_and_waits_end_and_the_place_goes_to_the_queue(world, user, monkeypatch):
    stepwell, runtime = world.stepwell, world.stepwell.host.runtime
    settings = replace(runtime.settings, max_runs=1, heartbeat_seconds=600, wait_seconds=600)
    monkeypatch.setattr(runtime, "settings", settings)
    stepwell.model.script(Say("one two", chunks=2, hold=(hold := threading.Event())))
    running = await stepwell.start("first", user=user, session="s")
    body = {"input": "second", "user": user, "session": "s", "wait": True}
    waiting = asyncio.create_task(world.api.post("/v1/runs", json=body))
    await eventually(lambda: world.sql("SELECT id FROM runs WHERE input = 'second'"))
    queued = await stepwell.start("third", user="another")
    assert queued.status == "queued"

    async with AsyncClient(str(world.api.base_url), OWNER) as client, asyncio.timeout(60):
        with pytest.raises(NotFound, match=running.id):
            async for event in client.runs.events(running.id):
                if event.type == "text.delta":
                    assert (await world.erase(user))["runs"] == 2
        problem(await waiting, 404, "run_not_found")
        assert (await stepwell.wait(queued)).output == "said third"
    hold.set()
    assert world.tables_with(user) == set()


@pytest.mark.parametrize("tool", ["echo", "write_file", "desk__whoami", "remember"])
async def test_a_tool_call_leaves_nothing(world, user, gate, erase_at_gate, monkeypatch, tool):
    arguments = {
        "echo": {"text": user},
        "write_file": {"path": "a", "content": user},
        "remember": {"fact": f"I am {user}"},
    }
    monkeypatch.setattr(kinds, "invoke", gate.before(kinds.invoke))
    agent = "friend" if tool == "remember" else "clerk"
    await world.stepwell.start(calling(**{tool: arguments.get(tool, {})}), user=user, agent=agent)
    await erase_at_gate()


async def test_a_chore_does_not_start(world, user, gate, erase_at_gate, monkeypatch):
    monkeypatch.setattr(runs_start, "start", gate.before(runs_start.start))
    await world.stepwell.run(f"I live in {user}", user=user, agent="friend")
    await erase_at_gate()


async def test_an_extraction_stores_nothing(world, user, gate, erase_at_gate, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(runs_start, "start", (start := Gate()).before(runs_start.start))
        await world.stepwell.run(f"I live in {user}", user=user, agent="friend")
        await start.wait()
    monkeypatch.setattr(Index, "embedding", gate.before(Index.embedding))
    start.opened.set()
    await erase_at_gate()


async def test_a_refreshed_token_is_refused(world, user, gate, erase_at_gate, monkeypatch):
    run = await world.stepwell.run(calling(desk__whoami={}), user=user)
    await world.visit(run, "Ann")
    await world.stepwell.wait(run)
    world.provider.access.clear()

    async def hold_the_next_write():
        monkeypatch.setattr(Vault, "_write", gate.before(Vault._write))

    monkeypatch.setattr(world.provider, "before_token", hold_the_next_write)
    await world.stepwell.start(calling(desk__whoami={}), user=user)
    await erase_at_gate()
    assert world.provider.grants[-1]["grant_type"] == "refresh_token"


async def test_an_old_login_stores_no_token_for_a_user_who_has_started_afresh(world, user):
    stepwell, host = world.stepwell, world.stepwell.host
    run = await stepwell.run(calling(desk__whoami={}), user=user)
    state = httpx.URL(run.pending[0].details["url"]).params["state"]
    old = await attempts.take(host.runtime.database, host, state)
    await old.vault.compare_and_set("early", None, "token", None)
    await world.erase(user)
    assert (await stepwell.run(calling(desk__whoami={}), user=user)).status == "waiting"
    with pytest.raises(Erased):
        await old.vault.compare_and_set("late", None, "token", None)
    assert world.sql("SELECT key FROM tokens WHERE key IN ('early', 'late')") == []


async def test_a_schedules_tick_starts_nothing(world, user, gate, erase_at_gate, monkeypatch):
    runtime = world.stepwell.host.runtime
    await world.api.put("/v1/schedules/daily", json={"cron": "@daily", "input": "hi", "user": user})
    stored = await schedules.get(runtime.database.tenant("default"), "daily")
    monkeypatch.setattr(ticks, "start_once", gate.before(ticks.start_once))
    message = tick("default", "daily", stored.timetable, "2030-01-01T00:00:00Z")
    await asyncio.gather(ticks.on_tick(runtime, message), erase_at_gate())
    assert world.tables_with(user) == set()
