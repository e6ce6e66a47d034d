"""The harness keeps each model on its own wire, and needs no credentials for any."""

import os

import botocore.session
import yaml

from stepwell.testing import Call, Say, harness
from tests.project.folders import write

NOVA = "bedrock/global.amazon.nova-2-lite-v1:0"
# A model as a project gives it, the wire that it is heard on, and whether it thinks unasked.
MODELS = [
    (NOVA, "converse", False),
    ({"name": NOVA, "parameters": {"aws_role_name": "a-role"}}, "converse", False),
    ("bedrock/global.anthropic.claude-sonnet-5-5", "converse", True),
    ({"name": "anthropic/claude-sonnet-5-5", "secret": "NOT_SET"}, "messages", True),
    ("claude-sonnet-5-5", "messages", True),
    ("openai/gpt-6-sol", "responses", True),
    ("gpt-6-sol", "responses", True),
    ("azure/gpt-6-sol", "responses", True),
    ("azure/gpt-4o", "chat", False),
    ({"name": "openai/qwen3", "api": "responses"}, "responses", False),
    ("openai/gpt-4o-mini", "chat", False),
    ("openrouter/openai/gpt-6-sol", "chat", False),
    ("gemini/gemini-2.5-flash", "chat", False),
]
TOOL = '''
from stepwell import tool


@tool
def clock() -> str:
    """Tell the time."""
    return "12:00"
'''


async def test_each_model_is_scripted_on_its_own_wire(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AWS_", "ANTHROPIC_", "AZURE_", "OPENAI_")):
            monkeypatch.delenv(name)
    lookups = []
    monkeypatch.setattr(botocore.session.Session, "get_credentials", lambda _: lookups.append(1))
    files = {
        f"agents/a{n}.yaml": yaml.safe_dump({"model": model, "tools": ["clock"]})
        for n, (model, _, _) in enumerate(MODELS)
    }
    write(tmp_path, files | {"stepwell.yaml": "default_agent: a0", "tools/clock.py": TOOL})
    async with harness(tmp_path) as agent:
        for n, (model, wire, thinks) in enumerate(MODELS):
            agent.model.script(Say(calls=[Call("clock")]), "Noon.")
            run = await agent.run("When?", agent=f"a{n}")
            assert run.output == "Noon.", (model, run.error)
            request = agent.model.requests[-1]
            heard = (request.wire, request.prompt, request.results, len(request.thinking))
            assert heard == (wire, "When?", ["12:00"], thinks), model
    assert not lookups
