"""Renamed tools, data in the deps, mixed frameworks, missing hooks, and the platform's controls."""

import io
import json
import random
import sqlite3
import subprocess
import sys
from array import array
from collections import UserDict, deque
from importlib.metadata import version

import pytest
import pytest_asyncio

from stepwell.access.callers import Caller
from stepwell.errors import ProjectError, RunError
from stepwell.frameworks import registry
from stepwell.frameworks.state import Snapshot, apply
from stepwell.service.runs import RunService
from stepwell.testing import Call, Say, harness
from tests.frameworks.shop import effects, write_project
from tests.manual.pages import ROOT
from tests.observe import eventually, sql

pytestmark = [pytest.mark.interop, pytest.mark.asyncio(loop_scope="module")]
SOURCE = """
    import asyncio
    from pathlib import Path

    import pandas
    from effects import record
    from pydantic_ai import Agent, FunctionToolset, RunContext, Tool

    from stepwell import current_call

    PRICES = pandas.DataFrame({"item": ["tea", "jam"], "price": [1, 2]})

    def refund() -> str:
        return "Refunded."

    def status() -> str:
        return "Shipped."

    def foreign(name):
        return Tool.from_schema(lambda: "Ran.", name, "", {"type": "object", "properties": {}})

    def renamed():
        bank = FunctionToolset([status, foreign("refund")]).prefixed("bank")
        return Agent(tools=[status, foreign("give_back"), foreign("search")], toolsets=[bank])

    def offered():
        return Agent(tools=[refund, foreign("eu_refund"), foreign("weather")])

    clerk = Agent(tools=[refund])
    main = Agent(tools=[status, refund])

    def delegating():
        async def ask_clerk() -> str:
            return (await clerk.run("Refund it.")).output

        return Agent(tools=[ask_clerk])

    @main.tool
    def sell(ctx: RunContext[dict]) -> int:
        record("sell")
        ctx.deps["sales"].loc[len(ctx.deps["sales"])] = [ctx.deps["prices"]["price"].sum()]
        return len(ctx.deps["sales"])

    @main.tool_plain
    def read(name: str) -> str:
        return current_call().files[name].data.decode().upper()

    @main.tool_plain
    async def slow() -> str:
        record("slow")
        while not Path(__file__).with_name("go").exists():
            await asyncio.sleep(0.02)
        return "Slept."

    @main.tool_plain
    async def consult() -> str:
        from agents import Agent, Runner, function_tool

        expert = Agent(name="Expert", tools=[function_tool(refund)])
        return (await Runner.run(expert, "Refund it.")).final_output

    @main.tool_plain
    def borrow() -> str:
        from langchain_core.tools import tool

        return tool(description="Status.")(status).invoke({})

    def selling():
        return main, {"sales": pandas.DataFrame({"total": [0]}), "prices": PRICES}
"""
GATED = {"approve": ["refund"]}
PRICED = {"name": "openai/scripted", "price": {"input": 0, "output": 1000}}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_project(
        tmp_path_factory.mktemp("project"),
        SOURCE,
        renamed={"code": "shop:renamed", "code_tools": ["search"], **GATED},
        offered={"code": "shop:offered", **GATED},
        delegating={"code": "shop:delegating", "idempotent": ["ask_clerk"], **GATED},
        selling={"code": "shop:selling", "idempotent": ["consult"], **GATED},
        frugal={"code": "shop:selling", "model": PRICED, "limits": {"usd": 0.1}},
    )


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def test(root):
    async with harness(root) as running:
        yield running


def calls(*names):
    return [Say(calls=[Call(name)]) for name in names]


@pytest.mark.parametrize(
    ("agent", "tools"),
    [
        ("renamed", ["status", "bank_status", "search", "bank_refund"]),
        ("renamed", ["give_back"]),
        ("offered", ["weather", "eu_refund"]),
        ("delegating", ["ask_clerk", "refund"]),
    ],
)
async def test_only_a_tool_that_may_be_the_gated_one_waits(test, agent, tools):
    test.model.script(*calls(*tools))
    run = await test.run("Go", agent=agent)
    assert [it.tool for it in run.pending] == tools[-1:], run.error
    test.model.script(*["Done."] * (2 if agent == "delegating" else 1))
    assert (await test.decide(run, approve=True)).output == "Done."


async def test_a_dataframe_survives_a_restart_and_a_fork(test, root):
    before = effects(root).count("sell")
    test.model.script(*calls("sell", "refund"))
    run = await test.run("Go", agent="selling")
    assert run.pending, run.error
    await test.host.reload()
    test.model.script(*calls("sell"), "Done.")
    assert (await test.decide(run, approve=True)).output == "Done."
    assert test.model.requests[-1].results == ["2", "Refunded.", "3"]

    statement = "SELECT n FROM stepwell.journal WHERE run = %s AND kind = 'model' ORDER BY n"
    step = sql(test.database_url, statement, run.id)[1]["n"]
    service = RunService(test.host.runtime, Caller(id="k", tenant="default", role="admin"))
    test.model.script(*calls("sell"), "Forked.")
    fork = await test.relay.wait("default", await service.repeat(run.id, step))
    assert (fork.error, fork.output) == (None, "Forked.")
    assert test.model.requests[-1].results == ["2", "3"]
    assert effects(root).count("sell") == before + 3


async def test_a_tool_can_use_another_frameworks_agent_or_tool(test):
    test.model.script(*calls("borrow", "consult", "refund"))
    run = await test.run("Go", agent="selling")
    assert [it.tool for it in run.pending] == ["refund"], run.error
    await test.host.reload()
    test.model.script("It is refunded.", "Done.")
    assert (await test.decide(run, approve=True)).output == "Done."
    assert test.model.requests[-1].results == ["Shipped.", "It is refunded."]


async def test_an_attachment_reaches_the_model_and_a_tool(test):
    test.model.script(Say(calls=[Call("read", {"name": "note.txt"})]), "Done.")
    note = {"name": "note.txt", "media_type": "text/plain", "data": "dGhlIGNvZGUgaXMgNzE="}
    assert (await test.run("Go", agent="selling", attachments=[note])).output == "Done."
    assert "the code is 71" in json.dumps(test.model.requests[-2].body)
    assert test.model.requests[-1].results == ["THE CODE IS 71"]


async def test_cancel_during_a_tool_frees_the_session_and_repeats_nothing(test, root):
    test.model.script(*calls("slow"), "Fresh.")
    run = await test.start("Go", agent="selling", session="s")
    await eventually(lambda: "slow" in effects(root))
    assert (await test.cancel(run)).status == "cancelled"
    assert (await test.run("Next", agent="selling", session="s")).output == "Fresh."
    (root / "go").touch()
    assert "may or may not have taken effect" in test.model.requests[-1].text
    assert effects(root).count("slow") == 1


async def test_a_dollar_budget_stops_the_agent(test, monkeypatch):
    monkeypatch.setattr(test.model, "respond", lambda request: Say(calls=[Call("status")]))
    run = await test.run("Go", agent="frugal")
    assert run.error.code == "budget_exceeded"
    assert 0 < run.usage.usd <= 0.1


class Slotted:
    __slots__ = ("items",)


def snapshot(deps):
    return Snapshot({"deps": deps}, is_own=lambda module: False).with_data()


async def test_changes_to_data_objects_are_undone_and_made_again_in_place():
    import numpy
    import pandas

    def make():
        frame, numbers = pandas.DataFrame({"a": [1, 2]}), numpy.zeros(2)
        others = deque([1, 2], maxlen=2), io.BytesIO(), bytearray(), array("i"), UserDict()
        return [frame, numbers, *others, Slotted(), random.Random(1), []]

    def work(deps):
        frame, numbers, recent, buffer, raw, integers, mapping, slotted, chance, shared = deps
        frame["b"] = frame["a"] * 2
        numbers[1] = mapping["a"] = 7
        for it in (recent, raw, integers):
            it.append(3)
        buffer.write(b"abc")
        slotted.items = shared
        chance.random()

    def shown(deps):
        frame, numbers, recent, buffer, *plain, slotted, chance, shared = deps
        is_linked = getattr(slotted, "items", None) is shared
        own = frame.to_dict(), list(numbers), buffer.getvalue(), buffer.tell(), chance.getstate()
        return own, recent, plain, is_linked

    deps, other, expected = make(), make(), make()
    before, theirs = snapshot(deps), snapshot(other)
    work(deps)
    work(expected)
    changes = before.changes()
    before.undo(changes)
    assert shown(deps) == shown(make())
    for change in theirs.load(before.dump(changes)):
        apply(theirs.at(change.path), change)
    assert shown(other) == shown(expected)


async def test_a_change_that_cannot_be_repeated_is_refused():
    import numpy

    deps = {"chance": numpy.random.default_rng(1)}
    before = snapshot(deps)
    deps["chance"].random()
    with pytest.raises(RunError, match=r"deps\.chance, a Generator"):
        before.changes()


async def test_clients_are_left_alone():
    import httpx
    import requests

    with requests.Session() as session, httpx.Client() as client:
        database = sqlite3.connect(":memory:")
        before = snapshot((session, client, database, ROOT))
        session.cookies["a"] = client.cookies["a"] = "b"
        database.close()
        assert (before.changes(), before.is_mutable()) == ([], False)


async def test_a_cold_worker_hooks_a_framework_that_only_a_tool_imports(tmp_path):
    source = """
        from pydantic_ai import Agent

        agent = Agent()

        @agent.tool_plain
        def consult():
            from agents import Runner
    """
    script = """if True:
        import asyncio, pathlib, sys
        from stepwell import ToolContext
        from stepwell.frameworks.loading import Code
        asyncio.run(Code(pathlib.Path(sys.argv[1]), "shop:agent").make(ToolContext()))
        assert "stepwell.frameworks.openai_agents" in sys.modules
        assert "strands" not in sys.modules
    """
    root = write_project(tmp_path, source)
    subprocess.run([sys.executable, "-c", script, root], check=True)


async def test_a_missing_hook_names_the_tested_version(monkeypatch):
    import strands._async

    agent = strands.Agent(model="unused")
    assert registry.adapter_for(agent)
    monkeypatch.delattr(agent, "_cancel_signal")
    with pytest.raises(ProjectError, match=r"_cancel_signal.*strands-agents=="):
        registry.adapter_for(agent)
    monkeypatch.delattr(strands._async, "ThreadPoolExecutor")
    registry._built_in.cache_clear()
    with pytest.raises(ProjectError, match=r"ThreadPoolExecutor.*strands-agents=="):
        registry.load_adapters({"strands"})


async def test_the_versions_that_are_called_tested_are_those_installed():
    guide = (ROOT / "docs/guides/frameworks.md").read_text()
    for framework in registry.FRAMEWORKS.values():
        for name, tested in framework.tested.items():
            assert version(name) == tested
            assert f"{name}=={tested}" in guide
