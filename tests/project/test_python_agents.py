"""Tools, hooks and agents that live in a normal package."""

import json
import subprocess
import sys
from dataclasses import fields

import pytest

import stepwell
from stepwell import Agent, Client
from stepwell.errors import ProjectError, RequestError
from stepwell.project import config
from stepwell.project.load import load_project
from stepwell.project.models import agent_models
from stepwell.service import agents
from stepwell.testing import Call, Say, ScriptedModel, harness
from stepwell_infra.aws.python_agents import uses_agent, with_python_agents
from tests.cli.conftest import new_shell
from tests.project.folders import write

SHOP = {
    "stepwell.yaml": "model: openai/gpt-4o\nguardrails: [connected]",
    "agents/clerk.yaml": """
        tools: [acme.orders:find, acme.orders:refund, stock]
        approve: [acme.orders:refund]
    """,
    "agents/support.yaml": "code: acme.support:agent\nlimits: {steps: 9}",
    "tools/stock.py": """
        from acme import clients
        from stepwell import tool

        @tool
        def stock() -> list:
            return clients.started
    """,
    "guardrails/own.py": """
        from acme import clients
        from stepwell import guardrail

        @guardrail
        def connected(check):
            assert clients.started
    """,
    "src/acme/__init__.py": "",
    "src/acme/clients.py": """
        import asyncio
        from stepwell import startup

        started = []

        @startup
        def first():
            started.append("sync")

        @startup
        async def second():
            global loop
            loop = asyncio.get_running_loop()
            started.append("async")
    """,
    "src/acme/orders.py": '''
        import asyncio
        from acme import clients
        from stepwell import tool

        async def find(order: str) -> str:
            """Find an order."""
            return f"{order} shipped {clients.loop is asyncio.get_running_loop()}"

        @tool(name="pay_back", timeout=30)
        def refund(order: str) -> str:
            return f"{order} refunded"

        def wipe() -> str:
            return "wiped"
    ''',
    "src/acme/support.py": """
        from pydantic import BaseModel
        from acme.orders import find, refund
        from stepwell import Agent

        class Outcome(BaseModel):
            refunded: bool

        agent = Agent(
            instructions="Help with orders.",
            model="openai/gpt-4o-mini",
            tools=[find, refund, "calculator"],
            approve=[{"tool": refund, "when": "order != 'free'"}],
            output=Outcome,
        )
    """,
}


async def results(test, run):
    return [it.content for it in await test.messages(run) if it.role == "tool"]


async def test_a_package_gives_tools_hooks_and_an_agent(tmp_path):
    async with harness(write(tmp_path, SHOP)) as test:
        order = {"order": "A1"}
        calls = [Call("find", order), Call("stock", {}), Call("pay_back", order)]
        test.model.script(*(Say(calls=[call]) for call in calls), "Done.")
        run = await test.run("Refund A1", agent="clerk")
        assert [it.tool for it in run.pending] == ["pay_back"]
        run = await test.decide(run, approve=True)
        found, started, refunded = await results(test, run)
        assert (found, refunded) == ("A1 shipped True", "A1 refunded")
        assert json.loads(started) == ["sync", "async"]

        test.model.script(Say(calls=[Call("pay_back", order)]), '{"refunded": true}')
        run = await test.run("Refund A1", agent="support")
        assert [it.tool for it in run.pending] == ["pay_back"]
        assert (await test.decide(run, approve=True)).output == {"refunded": True}

        revision = await test.host.runtime.definitions.latest("default")
        support = revision.agents["support"]
        assert (support.code, support.limits.steps) == (None, 9)
        assert support.tools == ["find", "pay_back", "calculator"]
        assert revision.tools["find"]["description"] == "Find an order."
        here = getattr(sys.modules.get("acme.support"), "__file__", "")
        assert not here.startswith(str(tmp_path))  # Only the toolbox has imported it.

        async def send(**keys):
            strategies = {"react": lambda parameters: None}
            return await agents.check_sent(
                revision, agents.parse("own", keys), lambda _: strategies
            )

        assert "pay_back" in (await send(tools=["pay_back"])).approve
        for keys in ({"tools": ["acme.orders:wipe"]}, {"code": "acme.support:agent"}):
            with pytest.raises(RequestError, match=r"no tool is named|code: only the project"):
                await send(**keys)


@pytest.mark.interop
async def test_a_reload_follows_the_package_and_keeps_the_last_good_version(tmp_path):
    def shop(body):
        return write(tmp_path, {"acme.py": f"def version() -> str:\n    {body}"})

    async def version():
        test.model.script(Say(calls=[Call("version", {})]), "Done.")
        return await results(test, await test.run("Which?"))

    write(tmp_path, {"agents/clerk.yaml": "model: openai/gpt-4o\ntools: [acme:version]"})
    async with harness(shop("return 'one'")) as test:
        assert await version() == ["one"]
        shop("return 'two'")
        await test.host.reload()
        shop("return (")
        with pytest.raises(ProjectError, match=r"agents/clerk.yaml: acme.py, line 2: SyntaxError"):
            await test.host.reload()
        assert await version() == ["two"]


@pytest.mark.interop
async def test_a_failed_hook_is_reported_and_tried_again(tmp_path):
    hook = """
        import pathlib
        from stepwell import startup

        @startup
        def connect():
            pathlib.Path("ready").read_text()
    """

    def greet(name: str) -> str:
        return f"Hello, {name}"

    async def greeting():
        test.model.script(Say(calls=[Call("greet", {"name": "Ann"})]), "Done.")
        return (await results(test, await test.run("Greet Ann")))[0]

    write(tmp_path, {"stepwell.yaml": "model: openai/gpt-4o", "tools/clients.py": hook})
    async with harness(tmp_path, agents=[Agent("host", tools=[greet])]) as test:
        failure = "hook tools.clients:connect failed, so nothing was called. FileNotFoundError"
        assert failure in await greeting()
        write(tmp_path, {"ready": ""})
        assert await greeting() == "Hello, Ann"


@pytest.mark.interop
def test_check_places_each_mistake():
    mistakes = {
        "agents/a.yaml": "tools: [acme.orders:fnd]",
        "agents/b.yaml": "tools: [acme.orders:find, acme.other:find]",
        "agents/c.yaml": "code: acme.support:agent\napprove: []",
        "agents/d.yaml": "code: acme.other:agent",
        "agents/e.yaml": "tools: [acme.other:number]",
        "src/acme/other.py": """
            from stepwell import Agent
            def find(): ...
            agent, number = Agent(limits={"step": 1}), 1
        """,
    }
    with new_shell("shop") as shell:
        write(shell.folder, SHOP)
        assert shell.run("check").returncode == 0
        write(shell.folder, mistakes)
        found = json.loads(shell.run("check", "--json").stdout)
    said = {it["file"]: it["message"] for it in found if it["level"] == "error"}
    assert "acme.orders has no 'fnd'" in said.pop("agents/a.yaml")
    assert "two functions are named 'find'" in said.pop("agents/b.yaml")
    assert "approve: is also set in acme.support:agent" in said.pop("agents/c.yaml")
    assert "limits.step: unknown key" in said.pop("agents/d.yaml")
    assert "should be a function" in said.pop("agents/e.yaml")
    assert said == {}


SCRIPT = """
from __future__ import annotations
import sqlite3
from datetime import date
from pydantic import BaseModel
from stepwell import Agent, Client, startup

print("top", file=open("log", "a"))
PRICES = {"tea": 3}

class Quote(BaseModel):
    total: int

@startup
def connect():
    global database
    database = sqlite3.connect(":memory:")

def price(item: str, day: date) -> int:
    [(total,)] = database.execute("SELECT ? * 2", [PRICES[item]])
    print(total, day.year, file=open("log", "a"))
    return total

helper = Agent("price-helper", routable=False)
clerk = Agent("clerk", tools=[price], agents=[helper], output=Quote)
with Client(agents=[clerk]) as client:
    quote = client.ask("Two teas?", agent=clerk)
    print(repr(quote), isinstance(quote, Quote), sorted(it.name for it in client.agents.list()))
"""


@pytest.mark.interop
def test_a_script_adds_its_agents_and_runs_once():
    with ScriptedModel() as model, new_shell("shop") as shell:
        call = Call("price", {"item": "tea", "day": "2026-01-02"})
        model.script(Say(calls=[call]), '{"total": 6}')
        settings = {"model": {"name": "openai/any", "base_url": model.url}}
        write(shell.folder, {"stepwell.yaml": json.dumps(settings), "ask.py": SCRIPT})
        env = shell.env | {"STEPWELL_EMBEDDING_MODEL": "none"}
        done = subprocess.run(
            [sys.executable, "ask.py"], cwd=shell.folder, env=env, capture_output=True, text=True
        )
        assert done.stdout == "Quote(total=6) True ['clerk', 'price-helper']\n", done.stderr
        assert (shell.folder / "log").read_text() == "top\n6 2026\n"


@pytest.mark.interop
def test_dev_reloads_a_package_and_a_script_cannot_add_agents_to_it():
    with ScriptedModel() as model, new_shell("shop") as shell:
        shell.env["STEPWELL_EMBEDDING_MODEL"] = "none"
        shell.init(model)
        shell.instruct("Be brief.", tools="acme.stock:count")
        source = 'def count() -> int:\n    """Count the {}."""'
        write(shell.folder, {"src/acme/stock.py": source.format("cups"), "ask.py": SCRIPT})
        dev = shell.dev()
        write(shell.folder, {"src/acme/stock.py": source.format("kettles")})
        dev.expect("Reloaded src/acme/stock.py")
        assert "Count the kettles." in shell.run("tools", "list", "--json").stdout
        done = subprocess.run(
            [sys.executable, "ask.py"], cwd=shell.folder, env=shell.env, capture_output=True
        )
        assert b"can add `agents` only to a project that it starts. Stop" in done.stderr
        dev.process.terminate()
        dev.process.wait()


def test_a_client_says_why_it_cannot_add_an_agent(tmp_path):
    stream = (line for line in "abc")

    def read() -> str:
        return next(stream)

    write(tmp_path, {"stepwell.yaml": ""})
    with pytest.raises(ProjectError, match="The function read uses a value that can't be copied"):
        Client(project=tmp_path, agents=[Agent("a", tools=[read])])
    with pytest.raises(ProjectError, match="needs a name"):
        Client(project=tmp_path, agents=[Agent()])
    with pytest.raises(ProjectError, match="Two agents are named 'a'"):
        Client(project=tmp_path, agents=[Agent("a"), Agent("a")])
    with pytest.raises(ProjectError, match="only to a project that it starts"):
        Client("http://127.0.0.1:1", "key", agents=[Agent("a")])


@pytest.mark.interop
def test_the_stack_sees_the_model_of_an_agent_in_python(tmp_path):
    project = with_python_agents(load_project(write(tmp_path, SHOP)))
    assert [it.model.name for it in agent_models(project)] == ["openai/gpt-4o-mini"]


@pytest.mark.parametrize(
    ("source", "is_used"),
    [
        ("from stepwell import Agent", True),
        ("from stepwell import tool, Agent as Bot", True),
        ("from stepwell import tool, \\\n    Agent", True),
        ("from stepwell import (\n    tool,  # (see below)\n    Agent,\n)", True),
        ("from  stepwell  import *", True),
        ("from stepwell import agent as module", True),
        ("from stepwell.agent import Agent", True),
        ("import stepwell.agent as module", True),
        ("import stepwell.errors\nstepwell.Agent()", True),
        ("import os, stepwell as sw\nsw.Agent()", True),
        ("import stepwell as sw\nfrom agents import Agent\nsw.tool(Agent)", False),
        ("from stepwell import tool  # This is no stepwell.Agent.", False),
    ],
)
def test_the_stack_finds_an_agent_in_python_however_it_is_imported(source, is_used):
    assert uses_agent(source) == is_used


def test_an_agent_in_python_takes_every_key_of_a_file():
    for_other_frameworks = {"code", "code_tools", "idempotent", "tool_timeout"}
    keys = config.Agent.model_fields.keys() - for_other_frameworks
    assert {it.name for it in fields(stepwell.Agent)} == keys | {"output"}
