import asyncio
import json
import os
import uuid
from pathlib import Path

import pytest
from ag_ui.core import Event, RunAgentInput
from pydantic import TypeAdapter

from stepwell.runs.events import Event as RunEvent
from stepwell.service.segments import Segment
from stepwell.testing import Call, Fail, Say
from stepwell_functions.api.protocols.chat.ag_ui.events import EventEncoder
from tests.api.wire import bearer, frames, items

pytestmark = pytest.mark.asyncio(loop_scope="module")

HERE = Path(__file__).parent
EVENT = TypeAdapter(Event)
PAINT = {"name": "paint", "description": "Paints."}


def user(content):
    return {"id": uuid.uuid4().hex, "role": "user", "content": content}


def body(*messages, **more):
    return {"threadId": "t", "runId": uuid.uuid4().hex, "messages": messages, **more}


async def turn(api, *messages, **more):
    async with api.stream("POST", "/v1/ag-ui", json=body(*messages, **more)) as reply:
        assert reply.status_code == 200, await reply.aread()
        return [EVENT.validate_python(it["data"]) async for it in frames(reply) if "data" in it]


def of(events, type):
    return [event for event in events if event.type == type]


def resume(interrupt, payload):
    return [{"interruptId": interrupt.id, "status": "resolved", "payload": payload}]


async def test_a_thread_is_a_session(stepwell, api):
    hello = user("hello")
    first = await turn(api, hello, runId="r")
    assert [it.type.value.rpartition("_")[2] for it in first] == [
        *("STARTED", "START", "CONTENT", "END", "FINISHED")
    ]
    assert await turn(api, hello, runId="r") == first
    context = [{"description": "The basket", "value": "two pears"}]
    await turn(api, user("again"), context=context, state={"page": "cart"})
    system, *said = (it["content"] for it in stepwell.model.requests[-1].body["messages"])
    assert said == ["hello", "said hello", "again"]
    assert "The basket:\ntwo pears" in system
    assert '{"page": "cart"}' in system

    await turn(api, user("edited"), {"id": "a", "role": "assistant", "content": "so"}, user("and"))
    sent = stepwell.model.requests[-1].body["messages"]
    assert [it["content"] for it in sent] == ["edited", "so", "and"]
    assert len(await items(api, "/v1/runs", session="t")) == 3


async def test_a_front_end_tool_and_an_approval_in_one_run(stepwell, api):
    stepwell.model.script(Say(calls=[Call("refund", {"order": "A1"}), Call("paint")]), "Done.")
    first = await turn(api, user("go"), tools=[PAINT])
    refund, paint = (it.tool_call_id for it in of(first, "TOOL_CALL_START"))
    assert first[-1].outcome.pending_tool_call_ids == [paint]

    failed = {"id": "2", "role": "tool", "toolCallId": paint, "content": "", "error": "No paint."}
    second = await turn(api, user("go"), failed)
    [interrupt] = second[-1].outcome.interrupts
    assert (interrupt.tool_call_id, of(second, "TOOL_CALL_RESULT")) == (refund, [])

    unclear = await api.post("/v1/ag-ui", json=body(resume=resume(interrupt, "yes")))
    assert (unclear.status_code, unclear.json()["type"]) == (422, "RUN_ERROR")
    edit = {"approved": True, "editedArgs": {"order": "B2"}}
    third = await turn(api, resume=resume(interrupt, edit))
    assert of(third, "TOOL_CALL_RESULT")[0].content.endswith("refunded B2")
    assert third[-1].result == "Done."
    assert stepwell.model.requests[-1].body["messages"][-1]["content"] == "Error: No paint."
    assert (await turn(api, resume=resume(interrupt, {"approved": False})))[1:-1] == third[1:-1]


async def test_an_end_user_reaches_only_their_own_run(stepwell, api):
    async def key_of(name):
        made = await api.post("/v1/keys", json={"role": "member", "user": name})
        return bearer(made.json()["key"])

    ann, bob = await key_of("ann"), await key_of("bob")
    stepwell.model.script(Say(calls=[Call("paint")]), "Done.")
    await api.post("/v1/ag-ui", json=body(user("go"), tools=[PAINT]), headers=ann)
    [pending] = await items(api, "/v1/decisions", user="ann")
    done = body(
        user("go"), {"id": "2", "role": "tool", "toolCallId": pending["call"], "content": "ok"}
    )
    assert (await api.post("/v1/ag-ui", json=done, headers=bob)).status_code == 404
    assert "Done." in (await api.post("/v1/ag-ui", json=done, headers=ann)).text


async def test_a_strategys_events_set_the_state_or_are_custom():
    encoder = EventEncoder(RunAgentInput(**body()), Segment(None, "run_1"), base_url="")
    [state] = encoder.encode(RunEvent(1, "state.snapshot", {"snapshot": {"step": 2}}))
    assert state == {"type": "STATE_SNAPSHOT", "snapshot": {"step": 2}}
    [handoff] = encoder.encode(RunEvent(2, "agent.handoff", {"agent": "sales"}))
    assert handoff == {"type": "CUSTOM", "name": "agent.handoff", "value": {"agent": "sales"}}


async def test_errors(stepwell, api):
    stepwell.model.script(Fail(400))
    assert (await turn(api, user("hi")))[-1].code == "model_rejected"
    for wrong, words in [({}, "threadId"), (body(), "one from the user"), (body({}), "messages")]:
        reply = await api.post("/v1/ag-ui", json=wrong)
        assert reply.status_code == 422
        assert words in EVENT.validate_python(reply.json()).message


@pytest.mark.interop
async def test_the_official_client(stepwell, api):
    stepwell.model.script(
        Say("broken off", chunks=3, cut=2),
        Say("On it.", [Call("weather", {"city": "Oslo"}), Call("paint")], reasoning="Hm."),
        Say(calls=[Call("refund", {"order": "A1"})]),
        "Done.",
    )
    node = await asyncio.create_subprocess_exec(
        *(HERE.parents[2] / "node_modules/.bin/node", HERE / "front_end.mjs"),
        *(str(api.base_url.join("/v1/ag-ui?agent=support")), api.headers["authorization"]),
        env={"PATH": os.defpath},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    printed, warnings = await node.communicate()
    assert (node.returncode, warnings) == (0, b"")
    seen = json.loads(printed)
    assert [it["type"] for it in seen["outcomes"]] == ["success", "interrupt", "success", "success"]
    assert [it["content"] for it in seen["messages"] if it.get("content")] == [
        *("go", "Hm.", "On it.", "rain", "painted", "refunded A1", "Done.", "thanks", "said thanks")
    ]
    assert len(await items(api, "/v1/runs")) == 2
