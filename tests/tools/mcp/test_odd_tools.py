"""A server whose list has the entries that hand-written servers really send."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from stepwell.testing import Call, Say, harness
from stepwell_infra.cli.authoring.inspection import inspect_project
from tests.tools.servers import awkward

NAME = {"type": "string", "pattern": r"^\p{L}+$", "required": True}
USABLE = [
    {"name": "greet", "inputSchema": {"properties": {"name": NAME}}},
    {"name": "php", "inputSchema": {"type": "object", "properties": []}, "annotations": []},
    {"name": "go", "inputSchema": {"type": "object", "required": None}, "description": None},
    {"name": "bare", "icons": "none", "outputSchema": 7, "execution": {"taskSupport": "maybe"}},
    {"name": "endless", "inputSchema": {"properties": {"n": {"maximum": float("inf")}}}},
]
UNUSABLE = {
    "odd/#6": (None, "no usable name"),
    "odd/#7": ({"name": 7}, "no usable name"),
    "odd/text": ({"name": "text", "inputSchema": {"type": "string"}}, "has the type 'string'"),
    "odd/list": ({"name": "list", "inputSchema": [1]}, "is not an object"),
    "odd/fields": ({"name": "fields", "inputSchema": {"properties": ["a"]}}, "properties should"),
    "odd/far": ({"name": "far", "inputSchema": {"$ref": "a.json"}}, "'a.json' is not in"),
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if message["method"] == "server/discover":
            return self.send_error(400)
        reply = awkward.answer(message, echo) if "id" in message else None
        if message["method"] == "tools/list":
            reply["result"] = {"tools": [*USABLE, *(entry for entry, _ in UNUSABLE.values())]}
        self.send_response(200 if reply else 202)
        self.send_header("content-type", "application/json")
        self.end_headers()
        return self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


def echo(name, arguments):
    return {"content": [{"type": "text", "text": f"{name} got {arguments}"}]}


@pytest.fixture
def root(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        servers = {"odd": {"url": f"http://127.0.0.1:{http.server_port}"}}
        model = {"name": "openai/any", "price": {"input": 1, "output": 1}}
        (tmp_path / "stepwell.yaml").write_text(yaml.safe_dump({"model": model, "mcp": servers}))
        (tmp_path / "agents").mkdir()
        (tmp_path / "agents" / "main.yaml").write_text("tools: [odd/*]")
        yield tmp_path
        http.shutdown()


def assert_names_each_unusable_tool(warnings):
    told = [it for it in warnings if "MCP tool odd/" in it]
    for warning, (tool, (_, reason)) in zip(told, UNUSABLE.items(), strict=True):
        assert f"{tool} is left out" in warning
        assert reason in warning


async def test_odd_tools_cost_only_themselves_and_are_named(root, caplog):
    async with harness(root) as app:
        calls = [Call("odd/greet", {"name": name}) for name in ("R2", "Zoë")]
        app.model.script(*(Say(calls=[call]) for call in calls), "Greeted.")
        assert (await app.run("go")).output == "Greeted."
        _, refused, done = (it.body for it in app.model.requests)
        assert "does not match" in refused["messages"][-1]["content"]
        assert done["messages"][-1]["content"] == "greet got {'name': 'Zoë'}"
        tools = {it["function"]["name"]: it["function"]["parameters"] for it in done["tools"]}
        assert {f"odd__{it['name']}" for it in USABLE} == {it for it in tools if "odd__" in it}
        assert tools["odd__greet"]["required"] == ["name"]
        runtime = app.host.runtime
        source = await runtime.catalog.listing(await runtime.definitions.latest("default"), "odd")
        assert (source.error, source.tools) == (None, len(USABLE))
        assert [it.tool for it in source.left_out] == list(UNUSABLE)
        assert_names_each_unusable_tool(app.host.warnings)
    logged = [it.getMessage() for it in caplog.records if it.name == "stepwell.tools.catalog"]
    assert_names_each_unusable_tool(logged)


@pytest.mark.interop
async def test_check_names_the_tools_that_are_left_out_over_http_and_stdio(root, monkeypatch):
    local = {"command": "python", "args": [awkward.__file__]}
    (root / ".mcp.json").write_text(json.dumps({"mcpServers": {"local": local}}))
    monkeypatch.chdir(root)
    warnings = [problem.message for problem in await inspect_project(None, servers=True)]
    assert_names_each_unusable_tool(warnings)
    assert any("local/bad_type is left out" in it and "properties.a.type" in it for it in warnings)
