import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from stepwell.errors import StepwellError
from stepwell.host import ToolboxLost
from stepwell.project.config import McpServer
from stepwell.tools.context import ToolContext
from stepwell.tools.mcp.servers import call_tool, server_tools
from stepwell.tools.spec import ToolResult, ToolSpec
from tests.tools.servers import awkward
from tests.tools.toolbox_host import gone, toolbox_host, until

SHOP = str(Path(awkward.__file__).with_name("shop.py"))
AWKWARD = McpServer(command="python", args=[awkward.__file__])


@pytest.fixture
async def host(tmp_path):
    async with toolbox_host(tmp_path) as host:
        yield host


async def connect(host, server):
    specs = {spec.name: spec for spec in await server_tools(host, "s", server)}

    async def call(name, /, timeout=60, **arguments):
        spec = replace(specs[f"s/{name}"], timeout=timeout)
        return await call_tool(host, spec, arguments, ToolContext(), {"s": server})

    call.specs = specs
    return call


def calls(host):
    return (host.root / "calls").read_text().split()


async def test_the_real_time_server_without_an_activated_environment(host, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    call = await connect(host, McpServer(command="mcp-server-time"))
    result = await call(
        "convert_time", source_timezone="UTC", time="12:00", target_timezone="Japan"
    )
    assert "T21:00:00+09:00" in result.content
    assert (await call("get_current_time", timezone="Mars")).is_error


async def test_a_stdio_server_lasts_and_is_restarted_if_it_dies_idle(host):
    call = await connect(host, McpServer(command="python3", args=[SHOP]))
    [first] = set(await asyncio.gather(*(call("pid") for _ in range(4))))
    assert len((await call("repeat", text="x", times=5_000_000)).content) == 5_000_000
    os.kill(int(first.content), signal.SIGKILL)
    await until(lambda: gone(first.content))
    assert int((await call("pid")).content) != int(first.content)


async def test_an_awkward_server(host):
    host.secrets["WHO"] = "ann"
    call = await connect(host, AWKWARD.model_copy(update={"env": {"GREETING": "hi ${WHO}"}}))
    hints = {name: spec.idempotent for name, spec in call.specs.items()}
    assert hints == {"s/echo": False, "s/no_schema": False, "s/pay": False, "s/look": True}
    assert await call("echo") == ToolResult("hi ann")
    picture = {"type": "image", "data": "AA==", "mimeType": "image/png"}
    note = {"type": "resource", "resource": {"uri": "note://1", "text": "a\x00b"}}
    result = await call("echo", result={"content": [picture, note], "isError": True})
    [file] = result.files
    assert (file.data, result.is_error) == (b"\x00", True)
    assert result.content == f'[File "{file.name}": image/png, 1 bytes]\nab'
    result = await call("echo", result={"content": [], "structuredContent": {"a": 1}})
    assert result.content == '{"a": 1}'
    with pytest.raises(ToolboxLost, match="could not be read"):
        await call("pay", result={"content": 7})


async def test_a_call_that_may_have_run_is_not_sent_again(host):
    call = await connect(host, AWKWARD)
    with pytest.raises(ToolboxLost, match="exited"):
        await call("pay", die=True)
    assert len(calls(host)) == 1
    assert await call("pay") == ToolResult("pay")


async def test_an_idempotent_call_is_sent_again(host):
    call = await connect(host, AWKWARD)
    assert await call("look", die=True) == ToolResult("look")
    assert len(calls(host)) == 2


async def test_a_stuck_server_meets_the_deadline_and_is_replaced(host):
    call = await connect(host, AWKWARD)
    with pytest.raises(ToolboxLost, match=r"no answer in 0\.5 seconds"):
        await call("pay", sleep=600, timeout=0.5)
    assert await call("pay") == ToolResult("pay")
    await host.pool.close()
    await until(lambda: all(map(gone, calls(host))))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"command": "no-such-server"}, "'no-such-server' was not found"),
        ({"command": "python -m shop"}, "under args"),
        ({"command": "python", "args": ["-c", "pass"]}, "exited"),
        ({"url": "${SHOP_URL}"}, "SHOP_URL is not set"),
        ({"url": "${SHOP_URL:-shop}"}, "neither a command nor"),
    ],
)
async def test_a_server_that_is_down(host, settings, said):
    server = McpServer(**settings)
    with pytest.raises(StepwellError, match=f"MCP server 's'.*{said}"):
        await server_tools(host, "s", server)
    result = await call_tool(host, ToolSpec("s/pay", "", {}), {}, ToolContext(), {"s": server})
    assert result.is_error
    assert said in result.content


@pytest.fixture
def shop_url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, SHOP, str(listener.fileno())]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    yield url
    process.kill()
    process.wait()


async def test_an_http_server(host, shop_url):
    host.secrets["KEY"] = "hunter2"
    call = await connect(host, McpServer(url=shop_url, headers={"X-Key": "${KEY}"}))
    assert await call("header", name="x-key") == ToolResult("hunter2")
    assert len((await call("repeat", text="x", times=5_000_000)).content) == 5_000_000
    with pytest.raises(ToolboxLost, match="no answer"):
        await call("hang", timeout=0.2)
    assert not (await call("pid")).is_error
    with pytest.raises(ToolboxLost, match="cut off"):
        await call("die")
    assert "is not available" in (await call("pid")).content
    assert not host.log.exists()


class Sessions(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append(method := message["method"])
        if refusals := self.server.refusals.get(method):
            return self.send_error(refusals.pop(0))
        if method == "server/discover":
            return self.send_error(400)
        reply = awkward.answer(message, lambda *_: {"content": []}) if "id" in message else None
        self.send_response(200 if reply else 202)
        self.send_header("content-type", "application/json")
        self.send_header("mcp-session-id", str(self.server.seen.count("initialize")))
        self.end_headers()
        return self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def old_http():
    with ThreadingHTTPServer(("127.0.0.1", 0), Sessions) as http:
        http.seen, http.refusals = [], {}
        http.settings = McpServer(url=f"http://127.0.0.1:{http.server_port}/?key=hunter2")
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        yield http
        http.shutdown()


@pytest.mark.parametrize("status", [404, 400])
async def test_a_forgotten_session_is_opened_again_once(host, old_http, status):
    call = await connect(host, old_http.settings)
    old_http.refusals["tools/call"] = [status]
    assert await call("pay") == await call("pay") == ToolResult("")
    assert old_http.seen.count("initialize") == 2
    old_http.refusals["tools/call"] = [status] * 3
    assert (await call("pay")).is_error
    assert old_http.refusals["tools/call"] == [status]


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
async def test_each_revision_that_opens_with_a_handshake(host, old_http, monkeypatch, revision):
    monkeypatch.setattr(awkward, "REVISION", revision)
    call = await connect(host, old_http.settings)
    assert await call("pay") == ToolResult("")


async def test_a_wrong_sse_address_is_explained_and_not_shown(host, old_http):
    with pytest.raises(StepwellError, match="HTTP 501") as refusal:
        await server_tools(host, "s", old_http.settings.model_copy(update={"type": "sse"}))
    assert "hunter2" not in refusal.value.message


async def test_a_gateways_error_leaves_the_outcome_unknown(host, old_http):
    call = await connect(host, old_http.settings)
    old_http.refusals["tools/call"] = [504]
    with pytest.raises(ToolboxLost, match="504"):
        await call("pay")
    assert old_http.seen.count("tools/call") == 1


async def test_a_wrong_key_is_explained_and_not_shown(host, old_http):
    old_http.refusals["initialize"] = [401] * 4
    with pytest.raises(StepwellError, match="401 Unauthorized") as refusal:
        await server_tools(host, "s", old_http.settings)
    assert "hunter2" not in refusal.value.message
