"""The files that a run makes, as the client of each protocol receives them."""

import asyncio
import base64
import csv
import io
import json
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import httpx2
import mcp
import openai
import pytest
import pytest_asyncio
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from stepwell import AsyncClient, Client, File
from stepwell.delivery.notice_formats import render_notice
from stepwell.testing import harness
from stepwell_functions.api.protocols.mcp import resources
from tests.api.chat.test_ag_ui import of, turn, user
from tests.api.test_a2a import connect, saying, send
from tests.api.wire import items, run
from tests.making import CHART, MADE, REPORT, TABLE, TOOLS, blob
from tests.observe import eventually
from tests.sockets.wire import peer

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def stepwell(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    agent = "model: openai/scripted\ntools: [report, blob]"
    for name, text in {"agents/support.yaml": agent, "tools/making.py": TOOLS}.items():
        (project / name).parent.mkdir()
        (project / name).write_text(text)
    async with harness(project) as running:
        yield running


def key_of(api):
    return api.headers["authorization"].removeprefix("Bearer ")


async def fetched(api, url):
    return (await api.get(url, follow_redirects=True)).raise_for_status().content


@asynccontextmanager
async def mcp_client(api):
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {key_of(api)}"}) as http:
        transport = streamable_http_client(str(api.base_url.join("/mcp")), http_client=http)
        async with mcp.Client(transport) as client:
            yield client


async def test_both_python_clients_download_and_save(stepwell, api, tmp_path):
    stepwell.model.script(REPORT, "Here.")
    async with AsyncClient(str(api.base_url), key_of(api)) as client:
        done = await client.runs.run("Report.")
        assert [(it.name, it.size) for it in done.files] == [(n, len(d)) for n, d in MADE.items()]
        assert await client.runs.files(done.id) == [
            File("chart.png", CHART, "image/png"),
            File("totals.csv", TABLE, "text/csv"),
        ]

    def save():
        with Client(str(api.base_url), key_of(api)) as client:
            return client.runs.save_files(done.id, tmp_path / "new")

    assert {it.name: it.read_bytes() for it in await asyncio.to_thread(save)} == MADE


@pytest.mark.interop
async def test_the_client_sends_and_gets_the_largest_files(stepwell, api):
    size = 50_000_000
    stepwell.model.script(blob("big.bin", size), "Here.")
    async with AsyncClient(str(api.base_url), key_of(api)) as client:
        done = await client.runs.run("Go.", attachments=File("in.bin", b"\xfe" * size))
        assert done.text == "Here."
        [made] = await client.runs.files(done.id)
        sent = await client.attachments.download(done.id, done.attachments[0].id)
    assert (made.data.count(b"\xff"), sent.count(b"\xfe")) == (size, size)


async def test_an_agent_says_which_files_it_can_read(api):
    await api.put("/v1/agents/talker", json={"model": "openai/scripted"})
    types = {it["name"]: it["file_types"] for it in await items(api, "/v1/agents")}
    assert types["support"] is None
    assert {".xlsx", ".pptx", ".png"} <= set(types["talker"]) and ".zip" not in types["talker"]


async def test_mcp_shows_images_and_links_the_rest(stepwell, api, monkeypatch):
    stepwell.model.script(REPORT, blob("big.bin", 5001), "Here.")
    monkeypatch.setattr(resources, "MAX_READ_BYTES", 5000)
    async with mcp_client(api) as client:
        result = await client.call_tool("support", {"input": "Report."})
        image, table, big = result.content[2:]
        listed = result.structured_content["files"]
        [text] = (await client.read_resource(table.uri)).contents
        [picture] = (await client.read_resource(listed[0]["uri"])).contents
        with pytest.raises(MCPError, match=f"Download it with your key: {big.uri}"):
            await client.read_resource(table.uri.replace(listed[1]["id"], listed[2]["id"]))
    assert [it["name"] for it in listed] == [*MADE, "big.bin"]
    assert base64.b64decode(image.data) == base64.b64decode(picture.blob) == CHART
    assert (table.name, table.size, text.text) == ("totals.csv", len(TABLE), TABLE.decode())
    assert await fetched(api, big.uri) == b"\xff" * 5001


async def test_a2a_has_an_artifact_for_each_file(stepwell, api):
    stepwell.model.script(REPORT, "Here.", REPORT, "Here.")
    whole = (await send(await connect(api), "Report.")).artifacts
    streaming = await connect(api, streaming=True)
    streamed = [it.artifact_update.artifact async for it in streaming.send_message(saying("Go."))]
    for artifacts in (whole, streamed):
        parts = [part for it in artifacts for part in it.parts if part.url]
        assert {it.filename: await fetched(api, it.url) for it in parts} == MADE
        assert (parts[0].media_type, parts[0].metadata["size"]) == ("image/png", len(CHART))


async def test_openai_replies_carry_images_and_list_files(stepwell, api):
    stepwell.model.script(REPORT, "Here.", REPORT, "Here.")
    asked = {"model": "support", "messages": [{"role": "user", "content": "Report."}]}
    async with openai.AsyncOpenAI(
        base_url=str(api.base_url.join("/v1")), api_key=key_of(api)
    ) as it:
        whole = await it.chat.completions.create(**asked)
        async with it.chat.completions.stream(**asked) as stream:
            chunks = [event.chunk async for event in stream if event.type == "chunk"]
            streamed = await stream.get_final_completion()
    for reply, about in [(whole, whole.stepwell), (streamed, chunks[-1].stepwell)]:
        message = reply.choices[0].message
        [image] = message.images
        assert message.content == "Here."
        assert (
            image["image_url"]["url"] == f"data:image/png;base64,{base64.b64encode(CHART).decode()}"
        )
        assert {it["name"]: await fetched(api, it["url"]) for it in about["files"]} == MADE


async def test_an_ag_ui_result_has_a_part_for_each_file(stepwell, api):
    stepwell.model.script(REPORT, "Here.")
    events = await turn(api, user("Report."))
    [result] = of(events, "TOOL_CALL_RESULT")
    assert [it.type for it in result.content] == ["text", "image", "document"]
    parts = result.content[1:]
    assert {it.metadata["filename"]: await fetched(api, it.source.value) for it in parts} == MADE
    listed = events[-1].metadata["stepwell"]["files"]
    assert [it["url"] for it in listed] == [it.source.value for it in parts]


@pytest.mark.interop
async def test_ag_uis_own_client_goes_on_after_a_result_with_files(stepwell, api):
    stepwell.model.script(REPORT, "Here.", "Welcome.")
    process = await asyncio.create_subprocess_exec(
        "node",
        Path(__file__).parent / "chat/two_turns.mjs",
        str(api.base_url.join("/v1/ag-ui")),
        api.headers["authorization"],
        stdout=asyncio.subprocess.PIPE,
    )
    messages = json.loads((await process.communicate())[0])
    [result] = [it for it in messages if it["role"] == "tool"]
    assert [it["type"] for it in result["content"]] == ["text", "image", "document"]
    assert messages[-1]["content"] == "Welcome."
    assert "totals.csv" in stepwell.model.requests[-1].text


async def test_a_socket_names_files_in_events(stepwell, api):
    stepwell.model.script(REPORT, "Here.")
    async with httpx.AsyncClient(base_url=api.base_url) as keyless:
        url = (await keyless.get("/v1/socket")).json()["url"]
    async with peer(url, key_of(api)) as client:
        started = await client.do("start", request={"input": "Report."})
        files = (await client.until("tool.result"))["files"]
        await client.until("run.finished")
    route = f"/v1/runs/{started['id']}/attachments"
    assert {it["name"]: await fetched(api, f"{route}/{it['id']}") for it in files} == MADE


async def test_a_notification_names_the_files(stepwell, api):
    stepwell.model.script(REPORT, "Here.")
    payload = {"run": await run(api, "Report."), "timestamp": "2026-01-01T00:00:00Z"}
    notice = render_notice(payload | {"name": "support", "subject": None, "message": None})
    assert notice.text == "Here.\n\nFiles: chart.png, totals.csv"


async def test_a_batchs_items_and_exports_name_the_files(stepwell, api):
    stepwell.model.script(REPORT, "Here.", "Nothing.")
    body = {"items": [{"input": "a"}, {"input": "b"}], "concurrency": 1}
    route = "/v1/batches/" + (await api.post("/v1/batches", json=body)).json()["id"]

    async def has_ended():
        return (await api.get(route)).json()["finished_at"]

    await eventually(has_ended)
    lines = (await api.get(f"{route}/export")).text.splitlines()
    assert [[it["name"] for it in json.loads(line)["files"]] for line in lines] == [[*MADE], []]
    table = (await api.get(f"{route}/export", params={"format": "csv"})).content
    rows = csv.DictReader(io.StringIO(table.decode("utf-8-sig")))
    assert [row["files"] for row in rows] == ["chart.png\ntotals.csv", ""]
