"""The harness keeps each model on its own wire, and needs no credentials for any."""

import base64
import os

import botocore.session
import pytest
import pytest_asyncio
import yaml

from stepwell.testing import Call, Fail, Say, harness
from tests.memory.documents.samples import PNG, pdf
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


CURRENT = {
    "nova": NOVA,
    "claude": "anthropic/claude-sonnet-5-5",
    "bedrock-claude": "bedrock/global.anthropic.claude-sonnet-5-5",
    "gpt": "openai/gpt-6-sol",
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def current(tmp_path_factory):
    """For each current model, an agent with a tool, and one whose strategy sets a temperature."""
    files = {"stepwell.yaml": "default_agent: nova", "tools/clock.py": TOOL}
    voting = {"name": "self_consistency", "samples": 2}
    for name, model in CURRENT.items():
        files[f"agents/{name}.yaml"] = yaml.safe_dump({"model": model, "tools": ["clock"]})
        files[f"agents/voting-{name}.yaml"] = yaml.safe_dump({"model": model, "strategy": voting})
    async with harness(write(tmp_path_factory.mktemp("current"), files)) as agent:
        yield agent


@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize("name", CURRENT)
class TestCurrentModels:
    async def test_files_can_be_attached_and_attached_again(self, current, name):
        contents = {"a.png": PNG, "my bill.pdf": pdf("Ten dollars.")}
        files = [{"name": it, "data": base64.b64encode(contents[it]).decode()} for it in contents]
        current.model.script(Say(calls=[Call("clock")]), "A bill.", "Ten.", "Ten.")
        first = await current.run("What is it?", agent=name, attachments=files)
        assert first.output == "A bill.", first.error
        assert current.model.requests[-1].images == [f"data:image/png;base64,{files[0]['data']}"]
        for again in ([], files):
            run = await current.run(
                "How much?", agent=name, session=first.session, attachments=again
            )
            assert run.output == "Ten.", run.error
        current.model.verify()

    async def test_seven_documents_are_taken_at_the_first_attempt(self, current, name):
        data = base64.b64encode(pdf("Ten dollars.")).decode()
        files = [{"name": f"{n}.pdf", "data": data} for n in range(7)]
        current.model.script("Seventy.")
        run = await current.run("How much?", agent=name, attachments=files)
        assert run.output == "Seventy.", run.error
        current.model.verify()

    async def test_an_output_schema_is_taken(self, current, name):
        schema = {"type": "object", "properties": {"hour": {"type": "integer"}}}
        current.model.script(Say(calls=[Call("clock")]), '{"hour": 12}')
        run = await current.run("When?", agent=name, output_schema=schema)
        assert run.output == {"hour": 12}, run.error

    async def test_a_strategy_that_samples_is_not_refused(self, current, name):
        chain = '{"steps": [{"thought": "It is noon.", "confidence": 1}], "answer": "12"}'
        current.model.script(chain, chain)
        run = await current.run("When?", agent=f"voting-{name}")
        assert run.output == "12", run.error

    @pytest.mark.parametrize(
        "broken", [{"finish": "malformed_tool_use"}, {"cut": 1}, {"error": Fail(500)}]
    )
    async def test_a_broken_reply_is_not_the_answer(self, current, name, broken):
        current.model.script(Say("Let me check.", **broken), "Noon.")
        run = await current.run("When?", agent=name)
        assert run.output == "Noon.", run.error
