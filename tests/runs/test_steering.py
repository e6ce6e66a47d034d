"""Messages that join a run: `if_busy: steer`, and replies typed to `ask_user`."""

import asyncio
import threading
from itertools import pairwise

import pytest
from psycopg import AsyncConnection
from psycopg.rows import dict_row

from stepwell.access.callers import Caller
from stepwell.errors import Conflict
from stepwell.runs import lifecycle
from stepwell.runs.messages import Sender
from stepwell.runs.start import RunRequest, start
from stepwell.service.backup import unfinished
from stepwell.service.runs import RunService
from stepwell.service.tracing.builder import build
from stepwell.service.tracing.records import Records
from stepwell.testing import Call, Fail, Say, harness
from tests.guardrails.tables import tables_holding
from tests.observe import eventually, sql

SEND = Say(calls=[Call("send", {"to": "ann", "held": True})])


def ask(question="Which order?", **more):
    return Call("ask_user", {"question": question, **more})


def sent(lab, request=-1):
    messages = lab.model.requests[request].messages
    return [it["content"] for it in messages if it["role"] != "system" and it["content"]]


def assert_the_prompt_only_grew(lab):
    for before, after in pairwise(lab.model.requests):
        assert after.messages[: len(before.messages)] == before.messages


def run_ids(lab):
    return [row["id"] for row in sql(lab.database_url, "SELECT id FROM runs ORDER BY id")]


async def steer(lab, text="I meant bob", **fields):
    return await lab.start(text, session="s", if_busy="steer", **fields)


async def in_a_tool(lab, ledger, *replies, **fields):
    lab.model.script(SEND, *replies)
    run = await lab.start("first", session="s", context=ledger.context, **fields)
    await eventually(lambda: ledger.effects)
    return run


async def writing(lab, *replies, calls=(), **fields):
    """Return a run whose model is half way through a reply, and the event that lets it go on."""
    go = threading.Event()
    lab.model.script(Say("Hello!", calls=calls, chunks=2, hold=go), *replies)
    run = await lab.start("first", session="s", **fields)
    await lab.events(run, until="text.delta")
    return run, go


async def forwarded(lab, run, until="run.finished"):
    [event] = [it for it in await lab.events(run, until=until) if it.type == "run.forwarded"]
    return await lab.relay.wait(run.tenant, event.data["to"])


def service(lab, **fields):
    return RunService(lab.host.runtime, Caller(id="k", tenant="default", role="member", **fields))


async def test_a_message_follows_the_tools_result_and_stays_there(lab, ledger, either_way):
    run = await in_a_tool(lab, ledger, Say(calls=[Call("send", {"to": "bob"})]), "Sent.", "Bye.")
    assert (await steer(lab)).id == run.id
    ledger.release()
    assert (await lab.wait(run)).output == "Sent."
    assert sent(lab, 1) == ["first", "sent to ann", "I meant bob"]
    assert ledger.effects == ["send ann", "send bob"]
    [event] = [it for it in await lab.events(run) if it.type == "run.steered"]
    assert event.data["text"] == "I meant bob"

    await lab.run("thanks", session="s")
    assert_the_prompt_only_grew(lab)
    assert [it.content for it in await lab.messages(run) if it.content] == [*sent(lab), "Bye."]


async def test_a_call_written_before_a_correction_was_seen_is_not_made(lab, ledger, either_way):
    wrong = [Call("send", {"to": "ann"}), Call("wire", {"amount": 1})]
    right = Say(calls=[Call("send", {"to": "bob"})])
    run, go = await writing(lab, right, "Sent.", calls=wrong, context=ledger.context)
    await steer(lab)
    go.set()
    assert (await lab.wait(run)).output == "Sent."
    assert ledger.effects == ["send bob"]
    *_, first, second, correction = sent(lab, 1)
    assert "was not made" in first and first == second and correction == "I meant bob"
    assert not sql(lab.database_url, "SELECT id FROM decisions")


async def test_a_run_goes_on_if_messages_came_while_it_wrote_its_answer(lab):
    run, go = await writing(lab, "Hello, Bob.", "Bye.")
    await steer(lab, "one")
    await steer(lab, "two")
    go.set()
    assert (await lab.wait(run)).output == "Hello, Bob."
    await lab.run("thanks", session="s")
    assert sent(lab) == ["first", "Hello!", "one", "two", "Hello, Bob.", "thanks"]
    assert [it.content for it in await lab.messages(run)] == [*sent(lab), "Bye."]
    assert_the_prompt_only_grew(lab)


async def test_with_no_working_run_it_starts_one_and_a_queued_run_can_be_steered(lab):
    go = threading.Event()
    lab.model.script(Say("Hello!", chunks=2, hold=go), "Both.", "Bye.")
    first = await steer(lab, "first")
    await lab.events(first, until="text.delta")
    second = await lab.start("second", session="s")
    # The first run ends without the follow-up that would admit the second.
    async with lab.host.runtime.database.tenant("default").transaction() as tx:
        await lifecycle.lock(tx, first.id)
        await tx.rows("SELECT finish_run(%s, 'cancelled', NULL, NULL)", first.id)
    assert (await steer(lab, "third")).id == second.id
    await lifecycle.admit_queued(lab.host.runtime)
    assert (await lab.wait(second)).output == "Both."
    await lab.run("thanks", session="s")
    assert sent(lab)[-4:] == ["second", "third", "Both.", "thanks"]


async def test_an_unread_message_starts_a_run_when_its_run_is_cancelled(lab, ledger):
    run, _ = await writing(lab, "For bob.", context=ledger.context | {"more": 1})
    await steer(lab, context=ledger.context)
    await lab.cancel(run)
    own = await forwarded(lab, run)
    assert (own.input, own.output, own.session) == ("I meant bob", "For bob.", "s")
    [row] = sql(lab.database_url, "SELECT context FROM runs WHERE id = %s", own.id)
    assert row["context"].keys() == {"ledger"}


async def test_an_unread_message_starts_a_run_when_its_run_parks(lab, ledger):
    calls = [*SEND.calls, Call("wire", {"amount": 1})]
    lab.model.script(Say(calls=calls), "For bob.")
    run = await lab.start("first", session="s", context=ledger.context)
    await eventually(lambda: ledger.effects)
    await steer(lab)
    ledger.release()
    assert (await forwarded(lab, run, until="run.waiting")).output == "For bob."
    assert (await lab.wait(run)).pending[0].tool == "wire"


async def test_interrupting_cancels_an_unread_message_too(lab):
    run, _ = await writing(lab, "Stopped.")
    await steer(lab)
    assert (await lab.run("stop", session="s", if_busy="interrupt")).output == "Stopped."
    assert (await forwarded(lab, run)).status == "cancelled"


async def test_a_restore_that_stops_everything_stops_an_unread_message_too(lab):
    await writing(lab)
    await steer(lab)
    options = {"row_factory": dict_row, "options": "-c search_path=stepwell,public"}
    async with await AsyncConnection.connect(lab.database_url, **options) as owner:
        assert await unfinished.settle(owner, unfinished.Choice.STOP) == 2
    rows = sql(lab.database_url, "SELECT input, status FROM runs ORDER BY id")
    assert [tuple(it.values()) for it in rows] == [("first", "failed"), ("I meant bob", "failed")]


async def test_retries_forks_and_traces_have_the_message(lab, ledger):
    run = await in_a_tool(lab, ledger, Fail(400), "Retried.", "Forked.")
    await steer(lab)
    ledger.release()
    assert (await lab.wait(run)).status == "failed"
    trace = build(
        await Records.read(lab.host.runtime.database.tenant("default"), run.id), content=True
    )
    [span] = [it for it in trace.spans if it.type == "steer"]
    assert span.attributes["stepwell.message"] == "I meant bob"
    last = sql(lab.database_url, "SELECT max(n) AS n FROM journal WHERE kind = 'model'")[0]["n"]
    for step in (None, last):
        again = await lab.relay.wait("default", await service(lab).repeat(run.id, step))
        assert sent(lab) == ["first", "sent to ann", "I meant bob"]
        assert "run.steered" in [it.type for it in await lab.events(again)]
    assert ledger.effects == ["send ann"]


async def test_a_message_does_not_stop_a_retried_call_that_had_begun(lab, ledger):
    run = await in_a_tool(lab, ledger)
    await lab.cancel(run)
    other, _ = await writing(lab, "Sent.")
    retry = await service(lab).repeat(run.id)
    # The other run ends without the follow-up that would admit the retry.
    async with lab.host.runtime.database.tenant("default").transaction() as tx:
        await lifecycle.lock(tx, other.id)
        await tx.rows("SELECT finish_run(%s, 'cancelled', NULL, NULL)", other.id)
    assert (await steer(lab)).id == retry
    await lifecycle.admit_queued(lab.host.runtime)
    ledger.release()
    await lab.relay.wait("default", retry)
    assert sent(lab) == ["first", "sent to ann", "I meant bob"]


async def test_a_key_adds_a_message_once_and_outlives_its_run(lab):
    def send(text="I meant bob"):
        request = RunRequest(input=text, session="s", if_busy="steer")
        return start(lab.host.runtime, "default", request, idempotency_key="k")

    run, go = await writing(lab, "Once.")
    assert set(await asyncio.gather(*(send() for _ in range(5)))) == {run.id}
    go.set()
    await lab.wait(run)
    assert (await send(), sent(lab)) == (run.id, ["first", "Hello!", "I meant bob"])
    with pytest.raises(Conflict, match="different request"):
        await send("other")
    async with lab.host.runtime.database.tenant("default").transaction() as tx:
        await lifecycle.delete(lab.host.runtime, tx, [run.id])
    assert tables_holding(lab.database_url, "I meant bob") == set()
    with pytest.raises(Conflict, match="since been deleted"):
        await send()


async def test_what_can_not_apply_to_the_working_run_queues_a_run(lab):
    run, _ = await writing(lab, user="ann", context={"plan": "gold"}, temperature=1)
    differing = [
        {"agent": "patient"},
        {"context": {"plan": "free"}},
        {"temperature": 0},
        {"instructions": "Shout."},
        {"output_schema": {"type": "object"}},
        {"strategy": "chain_of_thought"},
        {"attachments": [{"name": "a.txt", "data": "aGk="}]},
    ]
    for fields in differing:
        assert (await steer(lab, user="ann", **fields)).status == "queued", fields
    # These callers could not have started a run with that context, or with every agent.
    request = RunRequest(input="more", session="s", user="ann", if_busy="steer")
    assert (await service(lab, user="ann").start(request)).joined is None
    limited = await start(lab.host.runtime, "default", request, agents=["worker"])
    assert limited != run.id
    same = await steer(lab, user="ann", agent="worker", context={"plan": "gold"}, temperature=1)
    assert same.id == run.id


@pytest.mark.parametrize(
    ("typed", "result"),
    [
        ("A2", "A2"),
        (" a2.", "A2"),
        ("Neither", "Error: The user did not pick one of the options, but replied: Neither"),
    ],
)
async def test_a_typed_reply_answers_the_question(lab, typed, result):
    lab.model.script(Say(calls=[ask(options=["A1", "A2"])]), "Done.")
    await lab.run("refund", session="s", agent="patient")
    request = RunRequest(input=typed, session="s")
    repeats = [
        start(lab.host.runtime, "default", request, idempotency_key="k", sender=Sender())
        for _ in range(4)
    ]
    [run_id] = set(await asyncio.gather(*repeats))
    assert (await lab.relay.wait("default", run_id)).output == "Done."
    assert (lab.model.requests[-1].results, run_ids(lab)) == ([result], [run_id])


async def test_questions_are_answered_in_order_and_only_by_people(lab):
    lab.model.script(Say(calls=[ask("Name?"), ask("Size?")]), "Tick.", "Done.")
    run = await lab.run("go", session="s", agent="patient")
    tick = await start(lab.host.runtime, "default", RunRequest(input="tick", session="s"))
    assert (await lab.relay.wait("default", tick)).output == "Tick."
    [left] = (await lab.run("Dee", session="s")).pending
    assert (left.run, left.details["message"]) == (run.id, "Size?")
    assert (await lab.run("L", session="s")).output == "Done."
    results = {it.content for it in await lab.messages(run) if it.role == "tool"}
    assert {"Dee", "L"} <= results


async def test_a_typed_yes_never_approves(lab, ledger):
    lab.model.script(Say(calls=[Call("wire", {"amount": 1})]), "It still waits.", "Still.")
    run = await lab.run("go", session="s", context=ledger.context)
    assert (await lab.run("yes", session="s")).id != run.id
    assert (await lab.wait(await steer(lab, "yes"))).id != run.id
    assert ((await lab.wait(run)).pending[0].kind, ledger.effects) == ("approval", [])


GUARDED = """
model: openai/scripted
tools: [ask_user]
guardrails:
  - {name: personal_data, at: input}
  - {name: secrets, action: block, at: input}
"""


async def test_input_guardrails_check_messages_and_answers(tmp_path):
    secret = "AKIA" + "IOSFODNN7EXAMPLE"
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/desk.yaml").write_text(GUARDED)
    async with harness(tmp_path) as lab:
        run, go = await writing(lab, Say(calls=[ask()]), Say(calls=[ask()]))
        await steer(lab, "I am ann@shop.example")
        go.set()
        await lab.wait(run)
        await lab.run("Or bob@shop.example", session="s")
        assert sent(lab)[-2:] == ["I am [email]", "Or [email]"]
        assert (await lab.run(secret, session="s")).error.code == "guardrail_blocked"

        other, go = await writing(lab)
        await steer(lab, secret)
        go.set()
        assert (await lab.wait(other)).error.code == "guardrail_blocked"
        assert run_ids(lab) == [run.id, other.id]
        assert tables_holding(lab.database_url, "@shop.example", secret) == set()


async def test_a_new_worker_replays_a_steered_run(lab, ledger):
    wire = Say(calls=[Call("wire", {"amount": 2})])
    run, go = await writing(lab, wire, "Wired.", context=ledger.context)
    await steer(lab)
    go.set()
    # A run that parks leaves its worker's memory.
    assert (await lab.decide(await lab.wait(run), approve=True)).output == "Wired."
    assert sent(lab) == ["first", "Hello!", "I meant bob", "wired 2"]


async def test_a_message_that_was_read_stays_in_the_history_of_a_failed_run(lab, ledger):
    run = await in_a_tool(lab, ledger, Fail(401), "Yes.")
    await steer(lab)
    ledger.release()
    await lab.wait(run)
    await lab.run("Still there?", session="s")
    assert sent(lab)[:3] == ["first", "sent to ann", "I meant bob"]


async def test_an_answer_stands_if_the_run_has_no_step_left_for_the_message(tmp_path):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/brief.yaml").write_text("{model: openai/scripted, limits: {steps: 1}}")
    async with harness(tmp_path) as lab:
        run, go = await writing(lab, "For bob.")
        await steer(lab)
        go.set()
        assert (await forwarded(lab, run)).output == "For bob."
        assert (await lab.wait(run)).output == "Hello!"


async def test_an_answer_stands_if_the_run_has_no_dollars_left_for_the_message(tmp_path):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/frugal.yaml").write_text(
        "{model: {name: openai/scripted, price: {input: 0, output: 1000}}, limits: {usd: 0.0165}}"
    )
    async with harness(tmp_path) as lab:
        run, go = await writing(lab, "For bob.")
        await steer(lab)
        go.set()
        ended = await lab.wait(run)
        assert (ended.status, ended.output) == ("succeeded", "Hello!")
        assert (await forwarded(lab, run)).output == "For bob."


async def test_an_answer_that_was_set_aside_is_the_output_of_a_run_that_then_fails(lab):
    run, go = await writing(lab, Fail(400))
    await steer(lab)
    go.set()
    failed = await lab.wait(run)
    assert (failed.status, failed.output, failed.partial) == ("failed", "Hello!", True)
    assert [it.content for it in await lab.messages(run)] == ["first", "Hello!", "I meant bob"]


@pytest.mark.parametrize("is_read", [True, False])
async def test_a_messages_queue_gets_only_the_run_that_had_the_message(lab, monkeypatch, is_read):
    published = {}

    async def publish(run, reply_to):
        published[run["output"] if run["status"] == "succeeded" else run["status"]] = reply_to

    monkeypatch.setattr(lab.host.runtime.host, "publish", publish)
    run, go = await writing(lab, "For bob.")
    request = RunRequest(input="I meant bob", session="s", if_busy="steer")
    assert await start(lab.host.runtime, "default", request, reply_to="queue") == run.id
    if is_read:
        go.set()
    else:
        await lab.cancel(run)
    expected = {"For bob.": "queue"} | ({} if is_read else {"cancelled": None})
    await eventually(lambda: len(published) == len(expected))
    assert published == expected


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-4-5", "bedrock/amazon.nova-pro-v1:0"])
async def test_no_agent_gets_an_outdated_task_and_a_successor_sees_the_message(tmp_path, model):
    (tmp_path / "agents").mkdir()
    (tmp_path / "stepwell.yaml").write_text(f"model: {model}")
    (tmp_path / "agents/desk.yaml").write_text(
        "{tools: [calculator], agents: [billing], handoffs: [billing]}"
    )
    (tmp_path / "agents/billing.yaml").write_text("description: Bills.")
    calls = [Call("ask_billing", {"task": "Bill ann."}), Call("calculator", {"expression": "1"})]
    async with harness(tmp_path) as lab:
        handoff = Say(calls=[Call("transfer_to_billing")])
        run, go = await writing(lab, handoff, "Billed.", calls=calls, agent="desk")
        await steer(lab)
        go.set()
        assert (await lab.wait(run)).output == "Billed."
        assert all("I meant bob" in request.text for request in lab.model.requests[1:])
        assert lab.model.requests[1].text.count("This call was not made.") == 2
        assert "agent.handoff" in [it.type for it in await lab.events(run)]
