from stepwell.testing import Call, Say, harness
from stepwell.tools import kinds
from stepwell.tools.spec import ToolResult, ToolSpec


async def tools(deployment):
    return [ToolSpec("reverse", "Reverse a text.", {"type": "object"}, adapter="mirror")]


async def invoke(call):
    return ToolResult(call.arguments["text"][::-1])


async def test_a_built_in_kind_needs_only_its_module_and_a_line(tmp_path, monkeypatch):
    adapter = kinds.BuiltInAdapter(lister=f"{__name__}:tools", invoker=f"{__name__}:invoke")
    monkeypatch.setitem(kinds.BUILT_IN, "mirror", adapter)
    (tmp_path / "agents").mkdir()
    (tmp_path / "agents/a.yaml").write_text("model: openai/x\ntools: [reverse]")
    (tmp_path / "stepwell.yaml").write_text("")
    async with harness(tmp_path) as agent:
        agent.model.script(Say(calls=[Call("reverse", {"text": "abc"})]), "done")
        await agent.run("go")
        assert agent.model.requests[-1].results == ["cba"]
