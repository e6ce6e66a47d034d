"""An identifier that cleaning would change is refused, since it would name somebody else."""

import json

import pytest

from stepwell.client.wire import _plain
from stepwell.errors import RequestError
from stepwell.project.sections.triggers import Trigger
from stepwell.service.sockets import incoming
from stepwell.service.triggers.causes import run_request
from stepwell.service.triggers.envelopes import Message, content_of
from stepwell.service.triggers.queues import mapped

shared_host = pytest.mark.asyncio(loop_scope="module")
BAD = "an\0n"
REFUSAL = "must not contain a NUL"
ASKING = [{"role": "user", "content": "Hi"}]
TO_AGENT = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Hi"}]}


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


@shared_host
@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/tokens", {"user": BAD}),
        ("/v1/tokens", {"user": "ann\ud800"}),
        ("/v1/tokens", {"us\0er": BAD}),
        ("/v1/tokens", {"user": "ann", "context": {"customer": {"id": "c\0_42"}}}),
        ("/v1/keys", {"role": "member", "agents": ["sup\0port"]}),
        ("/v1/keys", {"role": "member", "tenant": BAD}),
        ("/v1/runs", {"input": "Hi", "session": BAD}),
        ("/v1/memories", {"text": "Likes tea", "user": BAD}),
        ("/v1/batches", {"items": [{"input": "Hi", "context": {"customer": BAD}}]}),
        ("/v1/chat/completions", {"model": "support", "messages": ASKING, "user": BAD}),
        ("/a2a", rpc("SendMessage", message=TO_AGENT | {"contextId": BAD})),
        ("/a2a", rpc("SendMessage", message=TO_AGENT, metadata={"user": BAD})),
        ("/mcp", rpc("tools/call", name="support", arguments={"input": "Hi", "session": BAD})),
    ],
)
async def test_every_protocol_refuses_it(api, path, body):
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    reply = await api.post(path, content=json.dumps(body), headers=headers)
    assert REFUSAL in reply.text
    assert (await api.get("/v1/runs")).json()["items"] == []


@shared_host
async def test_a_message_is_still_cleaned(api):
    run = (await api.post("/v1/runs", json={"input": "H\0i", "wait": True})).json()
    assert run["output"] == "said Hi"


def test_a_socket_and_the_client_refuse_it():
    with pytest.raises(RequestError, match=REFUSAL):
        incoming.parse({"type": "start", "request": {"input": "Hi", "user": BAD}})
    with pytest.raises(RequestError, match=REFUSAL):
        _plain({"user": BAD})


def test_a_trigger_refuses_it_in_any_field_that_names_the_user():
    message = Message("id", **content_of(json.dumps({"from": BAD})))
    trigger = Trigger.model_construct(input="Hi", user="{{ message.from }}")
    with pytest.raises(RequestError, match=REFUSAL):
        run_request(mapped(trigger, vars(message)))
