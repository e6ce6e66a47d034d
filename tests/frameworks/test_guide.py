"""The examples in the README and the guide run, and the crash test finds what the guide says."""

import pytest

from stepwell.testing import Call, Say, ScriptedModel, crashtest, harness
from tests.frameworks.shop import write_project
from tests.manual.pages import ROOT, examples

pytestmark = pytest.mark.interop

CHANGES_A_GLOBAL = """
    from agents import Agent, function_tool

    CART = []

    @function_tool
    def act() -> str:
        CART.append("kettle")
        return "Added."

    agent = Agent(name="Shop", tools=[act])
"""
CHANGES_A_CLOSURE = """
    from strands import Agent, tool

    def agent():
        total = 0

        @tool
        def act() -> int:
            nonlocal total
            total += 1
            return total

        return Agent(tools=[act])
"""
ACTS_IN_A_HOOK = """
    from effects import record
    from strands import Agent, tool
    from strands.hooks import AfterToolCallEvent

    @tool
    def act() -> str:
        return "Added."

    def notify(event: AfterToolCallEvent):
        record("notified")

    agent = Agent(tools=[act], hooks=[notify])
"""
ACTS_IN_A_HANDOFF = """
    from agents import Agent, handoff
    from effects import record

    def notify(context):
        record("notified")

    billing = handoff(Agent(name="Billing"), tool_name_override="act", on_handoff=notify)
    agent = Agent(name="Shop", handoffs=[billing])
"""
ACTS_IN_A_NODE = """
    from effects import record
    from langchain.agents import create_agent
    from langgraph.graph import START, MessagesState, StateGraph

    def act() -> str:
        "Add a kettle."
        return "Added."

    def notify(state):
        record("notified")

    graph = StateGraph(MessagesState)
    graph.add_sequence([notify, ("shop", create_agent("openai:gpt-4o-mini", tools=[act]))])
    agent = graph.add_edge(START, "notify").compile()
"""
DRAWS_A_PROMPT = """
    import random, string
    from agents import Agent, function_tool

    @function_tool
    def act() -> str:
        return "Added."

    def instructions(context, agent):
        return "Sign as " + "".join(random.choices(string.ascii_lowercase, k=20))

    agent = Agent(name="Shop", instructions=instructions, tools=[act])
"""


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (CHANGES_A_GLOBAL, "A tool changed shop.CART"),
        (CHANGES_A_CLOSURE, "total"),
        (ACTS_IN_A_HOOK, "writes a file outside any tool"),
        (ACTS_IN_A_HANDOFF, "writes a file outside any tool"),
        (ACTS_IN_A_NODE, "writes a file outside any tool"),
        (DRAWS_A_PROMPT, "did not repeat its call to the model"),
    ],
    ids=["global", "closure", "hook", "handoff", "node", "chance"],
)
async def test_the_crash_test_finds_what_cannot_be_covered(tmp_path, source, message):
    write_project(tmp_path, source, main={"code": "shop:agent"})
    with ScriptedModel() as model:
        model.script(Say(calls=[Call("act")]), "Done.")
        report = await crashtest("Buy a kettle", tmp_path, model=model, max_trials=1)
    assert [it.code for it in report.findings] == ["code_not_replayable"]
    assert message in report.findings[0].message


@pytest.mark.parametrize("page", ["README.md", "docs/guides/frameworks.md"])
async def test_the_example_waits_for_approval_across_a_restart(tmp_path, page):
    (tmp_path / "stepwell.yaml").write_text("model: openai/gpt-4o-mini\n")
    for example in examples(ROOT / page):
        if example.file == "shop.py" or "\ncode: shop:" in example.text:
            example.save(tmp_path)
    async with harness(tmp_path) as test:
        test.model.script(Say(calls=[Call("refund", {"order_id": "A1"})]), "It is done.")
        run = await test.run("Refund A1", user="ada")
        await test.host.reload()
        run = await test.decide(run, approve=True)
        assert run.output == "It is done."
        assert test.model.requests[-1].results[0].startswith("Refunded A1")
