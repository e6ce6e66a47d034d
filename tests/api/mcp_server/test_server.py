import asyncio
import base64
import re

import pytest
from mcp.shared.exceptions import MCPError
from mcp_types import ElicitResult

from stepwell.memory.attachments import store
from stepwell.store.database import as_json
from stepwell.testing import Call, Say
from stepwell_functions.api.protocols.mcp import resources
from tests.api.wire import items, run
from tests.manual.pages import section

pytestmark = pytest.mark.asyncio(loop_scope="module")
both_eras = pytest.mark.parametrize("mode", ["auto", "legacy"])
ACCEPT = {"Accept": "application/json, text/event-stream"}


class Person:
    def __init__(self, action, **answers):
        self.action, self.answers, self.asked = action, answers, []

    async def __call__(self, context, params):
        self.asked.append(params)
        answer = self.answers.get(params.message.rstrip("?"))
        return ElicitResult(action=self.action, content=answer and {"answer": answer})


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def new_key(api, **fields):
    return (await api.post("/v1/keys", json=fields)).json()["key"]


def raw_call(id, **arguments):
    params = {"name": "support", "arguments": arguments}
    return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}


@both_eras
async def test_agents_are_tools(connect, stepwell, api, mode):
    async with connect(mode, "?user=ann") as client:
        assert client.protocol_version == {"auto": "2026-07-28", "legacy": "2025-11-25"}[mode]
        counter, renamed, support, *own = (await client.list_tools()).tools
        assert [it.name for it in own] == ["get_run", "decide_run", "cancel_run"]
        assert (support.name, support.description) == ("support", "Helps with orders.")
        assert (await call(client, renamed.name, input="h\0i", session=None))["output"] == "said hi"

        told = []

        async def note(progress, total, message):
            told.append((progress, message))

        first = await client.call_tool("support", {"input": "weather"}, progress_callback=note)
        assert first.content[0].text == "rain"
        session = first.structured_content["session"]
        assert session in first.content[1].text
        assert "Calling weather" in dict(told).values()
        assert [n for n, _ in told] == sorted({n for n, _ in told})

        file = {"name": "a.txt", "data": base64.b64encode(b"the code is 71").decode()}
        await call(client, "support", input="more", session=session, attachments=[file])
        assert all(it in stepwell.model.requests[-1].text for it in ("rain", "the code is 71"))

        stepwell.model.script(Say(calls=[Call("transfer_to_support", {})]), "Hello.")
        assert (await call(client, renamed.name, input="help"))["handed_to"] == "support"

        stepwell.model.script('{"n": 3}')
        assert (await call(client, counter.name, input="count"))["output"] == {"n": 3}
    assert {it["user"] for it in await items(api, "/v1/runs")} == {"ann"}


async def test_bad_calls(connect, stepwell):
    async with connect() as client:
        assert "input" in await refusal(client, "support")
        assert await refusal(client, "support", input=" ") == "input: must not be blank."
        assert "user" in await refusal(client, "support", input="hi", user="bob")
        assert await refusal(client, "get_run", run="nope") == "There is no run 'nope'."
        stepwell.model.script("one", "two", "three")
        assert "The run failed" in await refusal(client, "counter", input="count")
        with pytest.raises(MCPError, match="Did you mean 'support'"):
            await client.call_tool("suport", {"input": "hi"})
        with pytest.raises(MCPError, match="requestState"):
            await client.call_tool("support", {"input": "hi"}, request_state="made up")


async def test_a_person_is_asked(connect):
    async with connect(
        elicitation_callback=(person := Person("accept", Name="Al", Size="L"))
    ) as it:
        assert (await call(it, "support", input="refund"))["output"] == "refunded A1"
        assert person.asked[0].message == 'Allow the call of refund with {"order": "A1"}?'
        assert (await call(it, "support", input="ask"))["output"] == "Al L"
        person.action = "decline"
        assert "refunded" not in (await call(it, "support", input="refund"))["output"]

        person.action = "cancel"
        left = await call(it, "support", input="refund")
        decision = {"run": left["run"], "id": left["pending"][0]["id"], "approve": True}
        assert (await call(it, "decide_run", **decision))["pending"] == left["pending"]
        assert (await call(it, "cancel_run", run=left["run"]))["status"] == "cancelled"


async def test_a_login_is_opened_and_then_waited_for(connect, stepwell, api, tenant):
    waiting = await run(api, "refund", agent="support")
    await stepwell.host.runtime.database.tenant(tenant).rows(
        "UPDATE decisions SET kind = 'authorization', details = %s",
        as_json({"message": "Log in.", "url": "https://shop.example/login"}),
    )
    async with connect(query="?wait=0.1", elicitation_callback=(person := Person("accept"))) as it:
        still = await call(it, "get_run", run=waiting["id"])
    assert [asked.url for asked in person.asked] == ["https://shop.example/login"]
    assert still["pending"][0]["id"] == waiting["pending"][0]["id"]


async def test_an_answer_that_is_sent_twice_counts_once(connect, api):
    async with connect(elicitation_callback=Person("accept")) as client:
        arguments = {"input": "refund"}
        asked = await client.session.call_tool("support", arguments, allow_input_required=True)
        answers = {id: ElicitResult(action="accept") for id in asked.input_requests}
        again = {"input_responses": answers, "request_state": asked.request_state}
        results = await asyncio.gather(
            *(client.call_tool("support", arguments, **again) for _ in "ab")
        )
    assert [it.content[0].text for it in results] == ["refunded A1"] * 2
    assert len(await items(api, "/v1/runs")) == 1


@both_eras
async def test_without_elicitation_a_tool_decides(connect, api, mode):
    person = Person("decline") if mode == "legacy" else None
    async with connect(mode, elicitation_callback=person) as client:
        waiting = await call(client, "support", input="refund")
        [pending] = waiting["pending"]
        assert (waiting["status"], pending["tool"]) == ("waiting", "refund")
        done = await call(client, "decide_run", run=waiting["run"], id=pending["id"], approve=True)
        assert done["output"] == "refunded A1"

        other = await run(api, "ask", agent="support")  # Begun by another protocol.
        name, size = (
            {"run": other["id"], "id": it["id"], "approve": True} for it in other["pending"]
        )
        assert other["id"] in await refusal(client, "decide_run", **size, answer="XL")
        assert len((await call(client, "decide_run", **size, answer="S"))["pending"]) == 1
        assert (await call(client, "decide_run", **name, answer="Bo"))["output"] == "Bo S"


@both_eras
async def test_a_run_outlasts_its_request(connect, hold, mode):
    async with connect(mode, "?wait=0") as client:
        begun = await call(client, "support", input="hi")
    assert "get_run" in begun["next"]
    hold.set()
    async with connect(mode) as client:
        assert (await call(client, "get_run", run=begun["run"]))["output"] == "one two three"


@both_eras
async def test_a_client_that_leaves_does_not_stop_the_run(connect, api, hold, mode):
    heard = asyncio.Event()

    async def note(*progress):
        heard.set()

    async with connect(mode) as client:
        calling = asyncio.create_task(client.call_tool("support", {"input": "hi"}, None, note))
        await heard.wait()
        [listening] = (it for it in asyncio.all_tasks() if it.get_coro().__qualname__ == "_listen")
        calling.cancel()
        await asyncio.wait([calling])
    await asyncio.wait([listening])
    assert listening.cancelled()
    hold.set()
    [begun] = await items(api, "/v1/runs")
    async with connect(mode) as client:
        assert (await call(client, "get_run", run=begun["id"]))["output"] == "one two three"


async def test_a_retry_starts_no_second_run(connect, api, second_instance):
    async with connect() as client:
        meta = {"stepwell/idempotency-key": "once"}
        for _ in range(2):
            await client.call_tool("support", {"input": "hi"}, meta=meta)
    assert len(await items(api, "/v1/runs")) == 1

    hello = {"protocolVersion": "2025-03-26", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    opening = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}
    opened = await api.post("/mcp", json=opening, headers=ACCEPT)
    headers = ACCEPT | {"Mcp-Session-Id": opened.headers["mcp-session-id"]}
    for url, id in (("", 1), (second_instance, 1), ("", 2)):
        reply = await api.post(f"{url}/mcp", json=raw_call(id, input="hi"), headers=headers)
        assert "said hi" in reply.text
    assert len(await items(api, "/v1/runs")) == 3


@both_eras
async def test_knowledge_and_prompts(connect, api, monkeypatch, mode):
    monkeypatch.setattr(resources, "PAGE", 1)
    text = " ".join(f"Rule {n} is about shelf number {n}." for n in range(100))
    await api.put("/v1/knowledge/hr/documents/a b/é%25.md", content=f"# Rules\n\n{text}")
    await api.put("/v1/knowledge/ops/documents/z.txt", content="Parcels leave at noon.")
    async with connect(mode) as client:
        first = await client.list_resources()
        last = await client.list_resources(cursor=first.next_cursor)
        assert [it.name for it in (*first.resources, *last.resources)] == ["a b/é%.md", "z.txt"]
        assert last.next_cursor is None
        [contents] = (await client.read_resource(first.resources[0].uri)).contents
        assert contents.text == f"# Rules\n\n{text}"
        with pytest.raises(MCPError) as missing:
            await client.read_resource("stepwell://knowledge/hr/z.txt")
        assert missing.value.code == {"auto": -32602, "legacy": -32002}[mode]
        found = await call(client, "search_knowledge", query="parcels")
        assert found["passages"][0]["uri"] == last.resources[0].uri

        [prompt] = (await client.list_prompts()).prompts
        assert (prompt.name, [it.name for it in prompt.arguments]) == ("greeting", ["name"])
        [message] = (await client.get_prompt("greeting", {"name": "{{ 1 }}"})).messages
        assert message.content.text == "Greet {{ 1 }}."
        with pytest.raises(MCPError, match="'name'"):
            await client.get_prompt("greeting")


async def test_files_that_a_run_made(connect, stepwell, api, tenant):
    done = await run(api, agent="support")
    sizes = {"small.png": 3, "large.png": 700_001}
    files = [
        store.StoredFile(name, "image/png", b"x" * n, origin="tool") for name, n in sizes.items()
    ]
    await store.keep(stepwell.host.runtime.database.tenant(tenant), done["id"], files)
    async with connect() as client:
        blocks = {
            it.type: it for it in (await client.call_tool("get_run", {"run": done["id"]})).content
        }
        [large] = (await client.read_resource(blocks["resource_link"].uri)).contents
    assert [base64.b64decode(it) for it in (blocks["image"].data, large.blob)] == [
        it.data for it in files
    ]


async def test_each_caller_gets_only_their_own(connect, api, owner, tenant):
    await api.put("/v1/knowledge/hr/documents/a.txt", content="Pay is secret.")
    theirs = await run(api, "refund", agent="support", user="bob")
    async with connect(key=await new_key(api, role="viewer")) as client:
        assert [it.name for it in (await client.list_tools()).tools] == [
            "get_run",
            "search_knowledge",
        ]
        assert "role member" in await refusal(client, "support", input="hi")

    key = await new_key(api, role="member", user="ann", agents=["support"])
    async with connect(key=key, elicitation_callback=(person := Person("accept"))) as client:
        names = [it.name for it in (await client.list_tools()).tools]
        assert names == ["support", "get_run", "decide_run", "cancel_run"]
        assert "no run" in await refusal(client, "get_run", run=theirs["id"])
        state = f"{theirs['id']}.{(id := theirs['pending'][0]['id'])}"
        answers = {id: ElicitResult(action="accept")}
        assert (
            await client.call_tool("support", input_responses=answers, request_state=state)
        ).is_error
        assert "Someone else" in (await call(client, "support", input="refund"))["next"]
        assert person.asked == []
        assert "closed" in await refusal(client, "search_knowledge", query="pay")
        assert (
            (await client.list_resources()).resources == (await client.list_prompts()).prompts == []
        )
        with pytest.raises(MCPError, match="closed"):
            await client.read_resource("stepwell://knowledge/hr/a.txt")
        with pytest.raises(MCPError, match="role admin"):
            await client.get_prompt("greeting", {"name": "Al"})

    stranger = await new_key(owner, role="admin", tenant=f"not-{tenant}")
    async with connect(key=stranger) as client:
        assert "no run" in await refusal(client, "cancel_run", run=theirs["id"])
        assert (await client.list_resources()).resources == []


async def test_the_door(api, monkeypatch):
    async def post(query="", **headers):
        ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        return await api.post(f"/mcp{query}", json=ping, headers=ACCEPT | headers)

    for key, flaw in (("", ""), ("Bearer wrong", ', error="invalid_token"')):
        reply = await post(Authorization=key)
        assert (reply.status_code, reply.json()["error"]["data"]) == (401, {"code": "unauthorized"})
        assert reply.headers["www-authenticate"] == f'Bearer realm="stepwell"{flaw}'
    monkeypatch.setenv("STEPWELL_CORS_ORIGINS", "https://app.example")
    origins = {"https://app.example": 200, "http://localhost:6274": 200, "null": 403}
    for origin, status in (origins | {"http://localhost.example": 403}).items():
        assert (await post(Origin=origin)).status_code == status, origin
    assert (await post("?tenant=another")).status_code == 403
    assert (await post("?wait=soon")).json()["error"]["message"].startswith("wait:")
    assert (await api.get("/mcp", headers=ACCEPT)).status_code == 405
    garbage = await api.post(
        "/mcp", content="{", headers=ACCEPT | {"Content-Type": "application/json"}
    )
    assert (garbage.status_code, garbage.json()["error"]["code"]) == (400, -32700)


async def test_the_manuals_example(api, second_instance):
    page = section("reference/protocols.md", "The MCP server")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], example := {})
    key = await new_key(api, role="member")
    assert await example["ask"](second_instance, key) == "said Where is my order?"
