import json
import shutil
from pathlib import Path

import pytest

from stepwell.errors import ProjectError
from stepwell.guardrails.custom import find, guardrail
from stepwell.guardrails.pipeline import WITHHELD
from stepwell.project.config import Agent
from stepwell.project.load import load_project
from stepwell.project.tenant_policy import TenantPolicy
from stepwell.testing import Call, Say, harness
from tests.guardrails.tables import tables_holding
from tests.observe import eventually, shown_text, sql

PROJECT = Path(__file__).parent / "project"


def sent_to(model):
    return json.dumps([request.body for request in model.requests])


async def test_what_is_redacted_reaches_no_model_and_no_table():
    def respond(request):
        if "Keeps code names" in request.prompt:
            return '{"agent": "clerk", "reason": "It fits."}'
        if not request.tools:
            return '{"facts": []}'
        if request.turn:
            return Say("Write to cy@shop.example today.", chunks=12, reasoning="cy@shop.example")
        calls = [
            Call("echo", {"text": "di@shop.example"}),
            Call("customer"),
            Call("ask_quiet", {"task": "Keep walnut."}),
        ]
        return Say(calls=calls)

    async with harness(PROJECT) as lab:
        lab.model.respond = respond
        run = await lab.run("I am ann@shop.example, of walnut.", user="ann")
        assert (run.error, run.agent) == (None, "clerk")
        assert (run.input, run.output) == ("I am [email], of walnut.", "Write to [email] today.")
        assert "I am [email], of [hidden]." in lab.model.requests[0].prompt  # The router.
        assert "Keep [hidden]." in [request.prompt for request in lab.model.requests]
        events = await lab.events(run)
        assert shown_text(events) == run.output
        stages = {it.data["stage"] for it in events if it.type == "guardrail.rewrote"}
        assert stages == {"input", "tool_call", "tool_result", "output"}
        assert "]liame[" in [it.data["content"] for it in events if it.type == "tool.result"]
        extracted = "SELECT 1 FROM runs WHERE chore AND turn IS NOT NULL"
        await eventually(lambda: sql(lab.database_url, extracted))

        lab.model.script('{"card": 4242424242424242, "note": "a\\ned@shop.example"}')
        tools = [{"name": "own", "description": "Ask gus@shop.example."}]
        history = [{"role": "user", "content": "flo@shop.example"}]
        run = await lab.run(
            "Go",
            agent="quiet",
            history=history,
            client_tools=tools,
            output_schema={"type": "object"},
        )
        assert run.output == {"card": "[card]", "note": "a\n[email]"}

        run = await lab.run("Go", agent="clerk", strategy="unaided")
        assert (run.error, run.output) == (None, "]liame[ [email]")

        assert "@shop.example" not in sent_to(lab.model)
        assert tables_holding(lab.database_url, "@shop.example") == set()
        assert {"runs", "events", "journal"} <= tables_holding(lab.database_url, "[email]")


async def test_a_block_or_a_failure_ends_the_run_whatever_its_strategy_catches():
    cases = [
        ("A plum.", [], "blocked", "input"),
        ("Go", [Say(calls=[Call("echo", {"text": "plum"})])], "blocked", "tool_call"),
        ("Go", [Say(calls=[Call("echo", {"text": "mulp"})])], "blocked", "tool_result"),
        ("Go", [Say("A plum.", chunks=7)], "blocked", "output"),
        ("A plum, crash.", [], "failed", "input"),
        ("Go", ["A false plum."], "failed", "output"),
    ]
    async with harness(PROJECT) as lab:
        for input, turns, how, stage in cases:
            lab.model.script(*turns)
            run = await lab.run(input, agent="strict", session="s")
            assert (run.status, run.error.code) == ("failed", f"guardrail_{how}")
            assert run.input == ("Go" if turns else WITHHELD)
            [stop] = [it for it in await lab.events(run) if it.type == f"guardrail.{how}"]
            assert (stop.data["guardrail"], stop.data["stage"]) == ("forbid", stage)
        assert "returned a bool" in run.error.message
        holding = tables_holding(lab.database_url, "plum")
        assert holding == {"definitions"}
        refusals = "SELECT 1 FROM audit WHERE action = 'refused.guardrail'"
        assert len(sql(lab.database_url, refusals)) == len(cases)


async def test_a_misspelt_guardrail_stops_the_deploy(tmp_path):
    shutil.copytree(PROJECT, tmp_path, dirs_exist_ok=True)
    (tmp_path / "stepwell.yaml").write_text("guardrails: forbidd")
    with pytest.raises(ProjectError, match="Did you mean 'forbid'"):
        async with harness(tmp_path):
            pass


def test_parameters_are_checked(tmp_path):
    with pytest.raises(ProjectError, match="missing a required argument: 'word'"):
        find({"mine": guardrail(lambda check, word: None)}, "mine", {})
    shutil.copytree(PROJECT, tmp_path, dirs_exist_ok=True)
    (tmp_path / "stepwell.yaml").write_text("guardrails: [{name: personal_data, kind: email}]")
    with pytest.raises(ProjectError, match="kinds"):
        load_project(tmp_path)


def test_a_tenants_agent_keeps_the_guardrails_of_the_one_that_it_hides():
    project = load_project(PROJECT)
    allowance = TenantPolicy(project.config, project.agents, {})
    own = Agent(name="strict", guardrails=["secrets"])
    assert [it.name for it in allowance.confine(own).guardrails] == ["forbid", "secrets"]
    assert not list(allowance.excesses(own))
    [excess] = allowance.excesses(Agent(name="new", guardrails=[{"name": "forbid", "word": "x"}]))
    assert "'forbid' with these settings" in excess
