"""What is particular to LangChain and LangGraph. `test_examples.py` covers the common ground."""

import json
import os
from pathlib import Path

import pytest

from stepwell.errors import ProjectError
from stepwell.testing import Call, Say, ScriptedModel, crashtest, harness
from tests.frameworks.shop import effects, write_project

pytestmark = pytest.mark.interop
SOURCE = Path(__file__).with_name("langchain_agents.py").read_text()
REFUND = Say(calls=[Call("refund", {"order": "A1"})])


@pytest.fixture
def running(tmp_path):
    """Return a function that starts a project with the agents that it is given the names of."""

    def start(*names, **settings):
        agents = {name: {"code": f"shop:{name}", **settings} for name in names}
        return harness(write_project(tmp_path, SOURCE, **agents))

    return start


async def streamed(test, run):
    return "".join(it.data["text"] for it in await test.events(run) if it.type == "text.delta")


async def test_commands_exceptions_and_hand_made_calls_are_replayed(running, tmp_path):
    names = ["basket", "sync_middleware", "own_tool_node", "checkpointed"]
    async with running(*names, approve=["refund", "charge"]) as test:
        picks = [Call("pick", {"item": "fig"}), Call("pick", {"item": "nut"})]
        many = [Call("upper", {"text": "a"})] * 8  # More than a node's pool has threads for.
        test.model.script(
            *[Say(calls=picks), REFUND],
            *[Say(calls=[Call("flaky"), Call("explode"), *many]), REFUND],
            Say(calls=[Call("charge", {"order": "B2"})]),
            REFUND,
        )
        waiting = [await test.run("go", agent=name) for name in names]
        assert [it.error for it in waiting] == [None] * 4
        await test.host.reload()

        results = []
        for run in waiting:
            test.model.script("Done.")
            run = await test.decide(run, approve=True)
            assert (run.error, run.output, await streamed(test, run)) == (None, "Done.", "Done.")
            results.append(test.model.requests[-1].results)
        assert results == [
            ["picked fig", "picked nut", "refunded A1 with ['fig', 'nut']"],
            ["worked", "Missing: no such order", *["A"] * 8, "refunded A1 with None"],
            ["B2"],
            ["refunded A1 with None"],
        ]
        once = ["charge B2", "explode", "pick fig", "pick nut"]
        assert effects(tmp_path) == sorted([*once, "flaky", "flaky", *["refund A1"] * 3])

        test.model.script("Still done.")
        await test.run("And now?", agent="checkpointed", session=run.session)
        assert test.model.requests[-1].text.count("refunded A1") == 1


async def test_runs_that_wait_in_threads_do_not_starve_one_another(running):
    async with running("own_tool_node", approve=["charge"]) as test:
        charge = Say(calls=[Call("charge", {"order": "B2"})])
        test.model.respond = lambda request: "Done." if request.turn else charge
        # A default executor has four threads more than the machine has cores.
        count = min(os.cpu_count() + 5, 20)
        waiting = [await test.run("go", agent="own_tool_node") for _ in range(count)]
        assert (await test.decide(waiting[0], approve=True)).output == "Done."


async def test_outputs_inputs_and_special_results(running):
    names = ["basket", "tool_strategy", "provider_strategy", "summarizing", "workflow", "chain"]
    async with running(*names) as test:
        model, verdict = test.model, {"refunded": True}

        wrong = Say(calls=[Call("Verdict", {"refunded": "perhaps"})])
        model.script(wrong, Say(calls=[Call("Verdict", verdict)]))
        assert (await test.run("go", agent="tool_strategy")).output == verdict
        assert model.requests[-1].body["tool_choice"] == "required"
        assert model.requests[-1].body["temperature"] == 0.25
        assert "Failed to parse" in model.requests[-1].results[0]

        model.script(json.dumps(verdict))
        assert (await test.run("go", agent="provider_strategy")).output == verdict
        assert "refunded" in json.dumps(model.requests[-1].body["response_format"])

        model.script(json.dumps(verdict))
        run = await test.run('{"complaint": "Broken"}', agent="workflow")
        assert run.output == {"complaint": "Broken", "refunded": True}

        model.script("Chat")
        assert (await test.run("cat", agent="chain")).output == "Chat"
        assert model.requests[-1].prompt == "Translate cat"

        weigh = Say(calls=[Call("weigh", {"grams": 5})])
        model.script(weigh, weigh, "It was weighed.", "Light.")
        run = await test.run("go", agent="summarizing")
        assert await streamed(test, run) == "Light."
        assert "It was weighed." in model.requests[-1].text

        calls = [Call("shout", {"text": "hi"}), Call("export"), Call("render"), Call("nothing")]
        model.script(Say(calls=calls), "Done.")
        run = await test.signal(await test.run("go", agent="basket"), result="rendered")
        assert (run.error, run.output) == (None, "Done.")
        shouted, exported, rendered, unknown = model.requests[-1].results
        assert (shouted, rendered) == ("HI!", "rendered")
        assert "orders.txt" in exported
        assert [it.name for it in run.files] == ["orders.txt"]
        assert "not a valid tool" in unknown

        model.script(Say(calls=[Call("weigh", "{broken")]))
        assert (await test.run("go", agent="basket")).error.code == "invalid_output"


async def test_what_would_escape_the_journal_is_refused(running):
    cases = {
        "interrupting": ([Say(calls=[Call("ask")])], "`interrupt()` needs a checkpointer"),
        "smuggling": ([Say(calls=[Call("smuggle")])], "changed the graph's state in place"),
        "searching": ([], "`web_search` is a provider's own tool"),
        "completing": ([], "OpenAI would bypass the journal"),
        "subgraph": ([], "Remove `checkpointer=`"),
        "workflow": ([], "must be a JSON object with keys among complaint, refunded"),
    }
    async with running(*cases, "blocking") as test:
        for name, (turns, reason) in cases.items():
            test.model.script(*turns)
            run = await test.run("go", agent=name)
            assert (name, run.error.code) == (name, "code_refused")
            assert reason in run.error.message
        run = await test.run('{"complaint": "Broken"}', agent="blocking")
        assert "Await the async form" in run.error.message


async def test_a_graph_that_cannot_be_replayed_is_refused_when_the_project_loads(running):
    with pytest.raises(ProjectError) as caught:
        async with running("reviewed", "stateful", "storing", "uncompiled"):
            pass
    for reason in ("under `approve`", "Remove `checkpointer=`", "InMemoryStore", "not compiled"):
        assert reason in str(caught.value)


async def test_the_crash_test_finds_a_node_that_acts(tmp_path):
    write_project(tmp_path, SOURCE, acting={"code": "shop:acting"})
    with ScriptedModel() as model:
        report = await crashtest("go", tmp_path, model=model, max_trials=1)
    assert [it.code for it in report.findings] == ["code_not_replayable"]
    assert "writes a file outside any tool" in report.findings[0].message
