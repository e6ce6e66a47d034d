import json

import pytest

from stepwell.errors import ProjectError
from stepwell.project.load import load_project
from stepwell.tools.context import ToolContext
from stepwell.tools.mcp.servers import call_tool, server_tools
from stepwell_infra.cli.commands.new_server import new
from tests.tools.toolbox_host import toolbox_host


@pytest.fixture
def root(tmp_path, monkeypatch):
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents" / "main.yaml").write_text("model: openai/any")
    monkeypatch.chdir(tmp_path)
    return tmp_path


async def test_the_new_server_works_even_if_it_is_named_after_a_module(root):
    new("mcp")
    servers = load_project(root).config.mcp
    async with toolbox_host(root) as host:
        specs = await server_tools(host, "mcp", servers["mcp"])
        result = await call_tool(host, specs[0], {"text": "a b c"}, ToolContext(), servers)
    assert result.content == "3"
    assert {"mcp/prompt_review", "mcp/read_resource"} < {spec.name for spec in specs}


def test_what_is_there_is_kept(root):
    before = {"old": {"url": "${URL}", "type": "sse"}, "off": {"command": "é", "disabled": True}}
    (root / ".mcp.json").write_text(json.dumps(before), "utf-8-sig")
    (root / "servers").mkdir()
    (root / "servers" / "mine_server.py").write_text("mine")
    for name in ("old", "off", "mine", "../up", ""):
        with pytest.raises(ProjectError):
            new(name)
    new("shop")
    added = {"shop": {"command": "python", "args": ["servers/shop_server.py"]}}
    assert json.loads((root / ".mcp.json").read_text()) == before | added
    assert (root / "servers" / "mine_server.py").read_text() == "mine"
    assert load_project(root).config.mcp["old"].type == "sse"
