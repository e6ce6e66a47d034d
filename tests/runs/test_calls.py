import asyncio
import json
import re

import pytest

from stepwell.engine import tool_call
from stepwell.errors import Throttled, Unavailable
from stepwell.runs import decisions
from stepwell.testing import Call, Say
from stepwell.tools.executor import Executor
from stepwell_functions import tool
from tests.observe import eventually, sql

UNKNOWN = "The outcome of this call is unknown"


async def results_of(lab, *calls, **fields):
    lab.model.script(Say(calls=calls), "done")
    assert (await lab.run("go", **fields)).output == "done"
    return lab.model.requests[-1].results


async def test_a_tool_knows_who_is_calling(lab):
    [result] = await results_of(lab, Call("whoami", ""), tenant="acme", user="ann", session="s")
    assert json.loads(result) == {"tenant": "acme", "user": "ann", "session": "s"}


@pytest.mark.usefixtures("either_way")
async def test_a_tool_that_dies_is_not_run_again_and_spares_its_siblings(lab, ledger):
    calls = Call("crash"), Call("hang"), Call("send", {"to": "a"})
    crashed, hung, sent = await results_of(lab, *calls, context=ledger.context)
    assert (UNKNOWN in crashed, UNKNOWN in hung, sent) == (True, True, "sent to a")
    assert ledger.effects == ["crash", "hang", "send a"]
    assert len({line["key"] for line in ledger.lines}) == 3


@pytest.mark.usefixtures("either_way")
async def test_an_idempotent_tool_is_retried_under_one_key(lab, ledger):
    call = Call("crash_safely", {"times": 2})
    assert await results_of(lab, call, context=ledger.context) == ["survived"]
    assert len(ledger.lines) == 3
    assert len({line["key"] for line in ledger.lines}) == 1


async def test_an_idempotent_tool_that_always_dies_is_given_up(lab, ledger):
    [result] = await results_of(lab, Call("crash_safely", {"times": 9}), context=ledger.context)
    assert "no result in 3 attempts" in result
    assert len(ledger.lines) == 3


@pytest.mark.parametrize(("again", "result", "runs"), [(True, "survived", 2), (False, UNKNOWN, 1)])
async def test_an_unknown_outcome_can_go_to_a_person(lab, ledger, again, result, runs):
    lab.model.script(Say(calls=[Call("crash")]), "done")
    run = await lab.run("go", agent="careful", context=ledger.context)
    assert [pending.kind for pending in run.pending] == ["unknown_outcome"]
    await lab.decide(run, approve=again)
    assert result in lab.model.requests[-1].results[0]
    assert len(ledger.lines) == runs


async def test_a_worker_that_outlives_its_lease_cannot_overwrite(lab, ledger):
    lab.model.script(Say(calls=[Call("send", {"to": "a", "held": True})]), "done")
    run = await lab.start("go", context=ledger.context)
    await eventually(lambda: ledger.lines)
    [call] = sql(lab.database_url, "UPDATE calls SET leased_until = now() RETURNING key")
    ticket = {"tenant": "default", "run": run.id, "epoch": 1, "call": call["key"]}
    await lab.host.executions.invoke(tool.handle, ticket)
    ledger.release()
    results = [event for event in await lab.events(run) if event.type == "tool.result"]
    assert [UNKNOWN in event.data["content"] for event in results] == [True]
    assert UNKNOWN in lab.model.requests[-1].results[0]
    assert ledger.effects == ["send a"]


@pytest.mark.usefixtures("either_way")
async def test_a_call_that_surely_did_not_start_is_made_later(lab, ledger, monkeypatch):
    toolbox, refusals = lab.host.toolbox, [Unavailable("throttled")] * 2

    async def throttled(*request):
        if refusals:
            raise refusals.pop()
        return await toolbox(*request)

    monkeypatch.setattr(lab.host, "toolbox", throttled)
    assert await results_of(lab, Call("send", {"to": "a"}), context=ledger.context) == ["sent to a"]
    assert ledger.effects == ["send a"]


async def test_bad_calls_go_back_to_the_model_and_the_next_turn_works(lab, ledger):
    results = await results_of(
        lab,
        Call("send", {"to": 5}, id="same"),
        Call("send", '{"to": "a', id="same"),
        Call("no such tool", id=""),
        Call("sned", {"to": "a"}),
        session="s",
        context=ledger.context,
    )
    expected = ["to: 5 is not of type", "not valid JSON", "no tool 'no such tool'", "mean 'send'"]
    assert [text in result for text, result in zip(expected, results, strict=True)] == [True] * 4
    assert ledger.effects == []
    lab.model.script("fine")
    assert (await lab.run("next", session="s")).output == "fine"


async def test_an_agent_cannot_call_a_tool_that_it_was_not_given(lab, ledger):
    call = Call("send", {"to": "a"})
    [result] = await results_of(lab, call, agent="frugal", context=ledger.context)
    assert ("There is no tool 'send'" in result, ledger.effects) == (True, [])


async def test_calls_overlap_and_results_keep_call_order_byte_for_byte(lab, ledger):
    lab.model.script(
        Say(calls=[Call("send", {"to": "slow", "held": True}), Call("send", {"to": "fast"})]),
        "done",
        "again",
    )
    run = await lab.start("go", session="s", context=ledger.context)
    await eventually(lambda: sql(lab.database_url, "SELECT 1 FROM calls WHERE state = 'done'"))
    ledger.release()
    ended = [e.data["content"] for e in await lab.events(run) if e.type == "tool.result"]
    assert ended == ["sent to fast", "sent to slow"]
    await lab.run("next", session="s")
    live, reloaded = (request.messages for request in lab.model.requests[1:])
    assert lab.model.requests[1].results == ["sent to slow", "sent to fast"]
    assert json.dumps(reloaded[: len(live)]) == json.dumps(live)


async def test_unstorable_characters_are_cleaned_and_emoji_survive(lab):
    lab.model.script(Say("x\x00", calls=[Call("garble", '{"\\u0000": "\\ud83d"}'), Call("garble")]))
    lab.model.script("y\x00\ud83d🎈", "fine")
    run = await lab.run("u\x00\udc00🎁 \\u0000", session="s")
    texts = [message.content for message in await lab.messages(run)]
    assert [*texts[:2], *texts[3:]] == ["u�🎁 \\u0000", "x", "ab� 🎉", "y�🎈"]
    assert (await lab.run("next", session="s")).output == "fine"


@pytest.mark.usefixtures("either_way")
async def test_a_5_mb_result_is_stored_whole_and_read_a_page_at_a_time(lab):
    def respond(request):
        if request.turn == 0 and request.prompt == "go":
            return Say(calls=[Call("repeat", {"text": "0123456789", "times": 500_000})])
        if request.turn == (request.prompt == "go"):
            id = re.search('id "(.+?)"', str(lab.model.requests[1].results))[1]
            return Say(calls=[Call("read_result", {"id": id, "offset": 4_999_995})])
        return request.results[-1]

    lab.model.respond = respond
    assert (await lab.run("go", session="s", user="ann")).output == "56789"
    first, second, _ = lab.model.requests
    assert "read_result" in first.tools
    assert second.tools == first.tools
    assert len(second.results[0]) <= 16_000
    assert sql(lab.database_url, "SELECT length(content) FROM results") == [{"length": 5_000_000}]
    assert (await lab.run("later", session="s", user="ann")).output == "56789"
    assert "no result" in (await lab.run("pry", session="s", user="bob")).output


@pytest.mark.usefixtures("either_way")
async def test_shutting_down_lets_a_tool_finish(lab, ledger):
    lab.model.script(Say(calls=[Call("send", {"to": "a", "held": True})]))
    await lab.start("go", context=ledger.context)
    await eventually(lambda: ledger.lines)
    asyncio.get_running_loop().call_later(0.1, ledger.release)
    await lab.host.executions.close()
    assert sql(lab.database_url, "SELECT state FROM calls") == [{"state": "done"}]


@pytest.mark.usefixtures("either_way")
async def test_a_call_whose_worker_always_fails_is_given_up(lab, monkeypatch):
    async def fail(self):
        raise Unavailable("unreachable")

    monkeypatch.setattr("stepwell.tools.executor.Executor.execute", fail)
    monkeypatch.setattr("stepwell_infra.local.executions.RETRY_DELAYS", ())
    [result] = await results_of(lab, Call("send", {"to": "a"}))
    assert "given up after 20 attempts. It was not made" in result


@pytest.mark.parametrize("is_out_of_time", [False, True])
async def test_a_throttled_call_is_tried_until_the_run_is_out_of_time(
    lab, ledger, monkeypatch, is_out_of_time
):
    execute, throttles = Executor.execute, []

    async def throttled(self):
        if len(throttles) == 6:
            return await execute(self)
        throttles.append(self)
        if is_out_of_time:
            sql(lab.database_url, "UPDATE runs SET seconds = 1e6")
        raise Throttled("busy")

    monkeypatch.setattr(Executor, "execute", throttled)
    monkeypatch.setattr(tool_call, "MAX_CLAIMS", 3)
    monkeypatch.setattr("stepwell_infra.local.executions.RETRY_DELAYS", ())
    lab.model.script(Say(calls=[Call("send", {"to": "a"})]))
    lab.model.respond = lambda request: "Sent."
    run = await lab.run("go", context=ledger.context)
    expected = ("failed", 3, []) if is_out_of_time else ("succeeded", 6, ["send a"])
    assert (run.status, len(throttles), ledger.effects) == expected


@pytest.mark.parametrize(
    ("call", "kind", "effects"),
    [(Call("pay", {"amount": 500}), "approval", []), (Call("crash"), "unknown_outcome", ["crash"])],
)
async def test_a_question_that_fails_to_be_stored_is_asked_again(
    lab, ledger, monkeypatch, call, kind, effects
):
    request = decisions.request

    async def fail_once(*_):
        monkeypatch.setattr(decisions, "request", request)
        raise Unavailable("blip")

    monkeypatch.setattr(decisions, "request", fail_once)
    lab.model.script(Say(calls=[call]))
    run = await lab.run("go", agent="careful", context=ledger.context)
    assert (run.pending[0].kind, ledger.effects) == (kind, effects)
