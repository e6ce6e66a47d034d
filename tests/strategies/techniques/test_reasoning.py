import json

import pytest

from stepwell.errors import ProjectError
from stepwell.service.learning.feedback import NewFeedback, give
from stepwell.testing import harness
from tests.strategies.cases import chain_of_thought, least_to_most, program_of_thoughts, self_ask
from tests.strategies.driver import drive, drive_case
from tests.strategies.replies import chain

TOTAL = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}


def test_a_doubtful_step_is_checked():
    ran = drive_case("chain_of_thought", chain_of_thought.CASE)
    assert (ran.output, [it["confidence"] for it in ran.emitted("thought")]) == ("42", [0.2, 0.9])
    first_try = drive_case("chain_of_thought", chain_of_thought.CASE, steps=1)
    assert (first_try.output, first_try.partial) == ("32", True)


def test_a_strategy_gives_no_sandbox_to_an_agent_that_has_none():
    ran = drive_case("program_of_thoughts", program_of_thoughts.CASE, agent={})
    assert ("Add run_python to lead's" in ran.error.message, ran.requests) == (True, [])


def test_a_bare_number_and_a_percentage_need_no_repair():
    ran = drive("chain_of_thought", "?", lambda _: chain(42, confidence=95))
    assert (ran.output, len(ran.asks), ran.emitted("thought")[0]["confidence"]) == ("42", 1, 0.95)


def test_a_result_is_restated_to_fit_the_schema():
    def respond(request):
        return '{"total": 42}' if "worked out: 42" in request.prompt else chain("42")

    ran = drive("chain_of_thought", "?", respond, task={"output_schema": TOTAL})
    assert (ran.output, ran.asks[-1].aloud, ran.asks[-1].tools) == ({"total": 42}, True, ())


def test_a_wrong_example_is_made_from_the_right_one():
    examples = [{"question": "Two pairs and three?", "right": "4 + 3 = 7"}]
    ran = drive("contrastive_chain", "?", lambda _: chain("1"), {"examples": examples})
    assert "Right: 4 + 3 = 7\nWrong: 3 + 7 = 4" in ran.requests[0].prompt
    assert "owls" not in ran.requests[0].prompt
    with pytest.raises(ProjectError, match="needs `wrong`"):
        drive("contrastive_chain", "?", None, {"examples": [{"question": "?", "right": "Yes."}]})


def test_follow_ups_have_their_own_down_to_the_depth():
    def respond(request):
        if "follow-up question needed" in request.prompt:
            question = request.prompt.splitlines()[0].removeprefix("Question: ")
            return json.dumps({"follow_up_needed": True, "follow_up": f"Why {question}"})
        return request.prompt.split("answer: ")[-1].splitlines()[0] + "!"

    assert drive("self_ask", "so?", respond, {"depth": 2}).output == "Why Why so?!!!"


def test_a_follow_up_may_use_tools_and_outlives_a_limit():
    assert drive_case("self_ask", self_ask.CASE).calls == [("add", {"a": 17, "b": 25})]
    cut = drive_case("self_ask", self_ask.CASE, steps=3)
    assert (cut.output, cut.partial) == ("What is 17 + 25? 42", True)


def test_a_subproblem_sees_only_what_it_needs_and_is_skipped_without_it():
    needs = {"a": [], "b": [], "fails": [], "c": [2], "d": [3]}
    plan = [{"question": question, "needs": it} for question, it in needs.items()]

    def respond(request):
        if "subproblems" in request.prompt:
            return json.dumps({"subproblems": plan})
        asked = request.messages[1]["content"].split()[-1]
        return "" if asked == "fails" else f"<{asked}>"

    ran = drive("least_to_most", "all", respond)
    [c] = [it.prompt for it in ran.requests if it.prompt.split()[-1] == "c"]
    assert ("<b>" in c, "<a>" in c, ran.widest, ran.output) == (True, False, 3, "<all>")
    states = {node["label"]: node["state"] for node in ran.emitted("graph.node")}
    assert states == {"a": "done", "b": "done", "c": "done", "fails": "failed", "d": "skipped"}


def test_a_circular_decomposition_is_repaired():
    def respond(request):
        if "only earlier ones" in request.prompt:
            return json.dumps({"subproblems": least_to_most.PLAN})
        if "subproblems" in request.prompt:
            return json.dumps({"subproblems": [{"question": "Me?", "needs": [1]}]})
        return least_to_most.respond(request)

    assert drive_case("least_to_most", least_to_most.CASE, respond).output == "84"


def test_the_model_picks_among_many_memories():
    def respond(request):
        return '{"numbers": [9, 3, 3]}' if "New task" in request.prompt else chain("1")

    found = [{"run": it, "input": "?", "output": {"by": it}} for it in "abc"]
    ran = drive("memory_of_thought", "?", respond, lookups={"similar_runs": lambda **_: found})
    assert ran.emitted("memories.recalled")[0]["runs"] == ["c"]


async def test_programs_run_in_the_sandbox_and_memories_stay_with_their_user(tmp_path):
    (tmp_path / "agents").mkdir()
    (tmp_path / "stepwell.yaml").write_text("model: openai/gpt-4o-mini\n")
    (tmp_path / "agents" / "lead.yaml").write_text("tools: [run_python]\n")
    async with harness(tmp_path) as lab:
        lab.model.respond = program_of_thoughts.respond
        first = await lab.run("Total the marbles", strategy="program_of_thoughts", user="ann")
        assert first.output == "42"

        lab.model.respond = lambda _: "ans = None"
        failed = await lab.run("?", strategy={"name": "program_of_thoughts", "repairs": 0})
        assert failed.error.code == "invalid_output"

        async def recalls(user, score):
            runtime = lab.host.runtime
            await give(
                runtime, runtime.database.tenant(first.tenant), first.id, NewFeedback(score=score)
            )
            run = await lab.run("Total the marbles again", strategy="memory_of_thought", user=user)
            return run.output

        lab.model.respond = lambda it: chain("yes" if "Solution: 42" in it.text else "no")
        assert await recalls("ann", 1) == "yes"
        assert await recalls("bob", 1) == "no"
        assert await recalls("ann", 0.2) == "no"
