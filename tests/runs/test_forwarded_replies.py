"""A typed reply that its run never reads starts a run, whose answer each protocol gives."""

import json
import uuid

import pytest

from stepwell.engine.inbox import Inbox
from stepwell.runs import lifecycle
from stepwell.testing import Call, Say
from tests.api.wire import OWNER, bearer

pytestmark = pytest.mark.asyncio(loop_scope="module")

FILES = {"agents/desk.yaml": "{model: openai/scripted, description: Helps., tools: [ask_user]}"}


async def over_openai(api, run):
    notice = f"[Waiting for a decision about ask_user in {run.id}.]"
    messages = [{"role": "assistant", "content": notice}, {"role": "user", "content": "A2"}]
    reply = await api.post("/v1/chat/completions", json={"model": "desk", "messages": messages})
    return reply.raise_for_status().json()["choices"][0]["message"]["content"]


async def over_ag_ui(api, run):
    given = {"threadId": run.session, "runId": "r", "tools": [], "context": [], "state": {}}
    given |= {"messages": [{"id": "m", "role": "user", "content": "A2"}], "forwardedProps": {}}
    reply = await api.post("/v1/ag-ui", json=given)
    return json.loads(reply.text.strip().rpartition("data: ")[2])["result"]


async def over_a2a(api, run):
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "A2"}]}
    params = {"message": message | {"contextId": run.session}}
    rpc = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}
    reply = await api.post("/a2a", json=rpc, headers={"A2A-Version": "1.0"})
    return reply.json()["result"]["task"]["artifacts"][0]["parts"][0]["text"]


async def over_mcp(api, run):
    params = {"name": "desk", "arguments": {"input": "A2", "session": run.session}}
    rpc = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    accept = {"Accept": "application/json, text/event-stream"}
    reply = await api.post("/mcp", json=rpc, headers=accept)
    return json.loads(reply.text.strip().rpartition("data: ")[2])["result"]["content"][0]["text"]


@pytest.mark.parametrize("reply_to", [over_openai, over_ag_ui, over_a2a, over_mcp])
async def test_the_reply_is_that_of_the_run_that_the_message_starts(served, monkeypatch, reply_to):
    lab, api = served
    api.headers.update(bearer(OWNER))
    lab.model.script(Say(calls=[Call("ask_user", {"question": "Which order?"})]), "About A2.")
    run = await lab.run("Refund it.", session=uuid.uuid4().hex)

    async def cancel_before_reading(inbox):
        await lifecycle.cancel(lab.host.runtime, run.tenant, run.id)

    monkeypatch.setattr(Inbox, "pass_on_answers", cancel_before_reading)
    assert await reply_to(api, run) == "About A2."
    assert "run.forwarded" in [it.type for it in await lab.events(run)]
