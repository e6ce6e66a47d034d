"""The starter project holds a whole conversation on each provider, through `stepwell dev`."""

import json
import uuid

import httpx
import pytest
import yaml

from stepwell.testing import Call, Say, ScriptedModel
from stepwell.testing.wires import aws
from tests.cli.conftest import KEY, PATIENCE, new_shell, until

# Each agent's model, its wire, and whether it thinks unasked.
MODELS = {
    "nova": ("bedrock/global.amazon.nova-2-lite-v1:0", "converse", False),
    "claude": ("anthropic/claude-sonnet-5-5", "messages", True),
    "bedrock-claude": ("bedrock/global.anthropic.claude-sonnet-5-5", "converse", True),
    "gpt": ("openai/gpt-6-sol", "responses", True),
}
LONG_TOOL = '''
from stepwell import tool


@tool(idempotent=True)
def tracking_log(order_id: str) -> str:
    """List every scan of an order's parcel."""
    return "\\n".join(f"Scan {n}: parcel {order_id} passed the depot." for n in range(1000))
'''
FACT = "My kettle is blue."
SUMMARY = "The customer asked about a kettle, and was refunded."
# What the user says in each turn, and the tool that the model calls before it answers.
TURNS = {
    f"Hello. {FACT} Where is A1001?": Call("order_status", {"order_id": "A1001"}),
    "What warranty has my kettle?": Call("search_knowledge", {"query": "returns"}),
    "Show me its tracking log.": Call("tracking_log", {"order_id": "A1001"}),
    "Please refund A1001.": Call("refund", {"order_id": "A1001"}),
    "What time is it?": Call("time/get_current_time", {"timezone": "UTC"}),
}


def respond(request):
    if request.instructions.startswith("List the lasting facts"):
        return json.dumps({"facts": [FACT] if FACT in request.prompt else []})
    if request.instructions.startswith("You keep the summary"):
        return SUMMARY
    [call] = [call for words, call in TURNS.items() if words in request.prompt]
    return "Here you are." if request.turn else Say("One moment.", calls=[call])


@pytest.fixture(scope="module")
def shop():
    """One host, with a copy of the starter's agent for each model."""
    with ScriptedModel() as model, new_shell() as shell:
        assert shell.run("init", ".").returncode == 0
        (shell.folder / "tools/tracking.py").write_text(LONG_TOOL)
        support = yaml.safe_load((shell.folder / "agents/support.yaml").read_text())
        support |= {"tools": [*support["tools"], "tracking_log"], "history": {"tokens": 7500}}
        for agent, (name, _, _) in MODELS.items():
            settings = support | {"model": {"name": name, "base_url": model.url}}
            (shell.folder / f"agents/{agent}.yaml").write_text(yaml.safe_dump(settings))
        shell.env = {name: it for name, it in shell.env.items() if not name.startswith("AWS_")}
        dev = shell.dev(
            STEPWELL_API_KEY=KEY,
            STEPWELL_EMBEDDING_MODEL="none",
            STEPWELL_MODEL="openai/unused",
            OPENAI_BASE_URL=model.url,
            OPENAI_API_KEY="an-openai-key",
            ANTHROPIC_API_KEY="an-anthropic-key",
            AWS_ACCESS_KEY_ID=aws.KEY,
            AWS_SECRET_ACCESS_KEY=aws.KEY,
            AWS_REGION="us-east-1",
            AWS_EC2_METADATA_DISABLED="true",
        )
        model.respond = respond
        headers = {"authorization": f"Bearer {KEY}"}
        with httpx.Client(base_url=dev.url, headers=headers, timeout=PATIENCE) as api:
            search = "/v1/knowledge/handbook/search?query=warranty"
            until(lambda: "two years" in api.get(search).raise_for_status().text)
            yield api, model


@pytest.mark.parametrize("agent", MODELS)
def test_five_turns_with_no_request_refused(shop, agent):
    api, model = shop
    name, wire, thinks = MODELS[agent]
    user, session = f"user-of-{agent}", uuid.uuid4().hex
    introduction, warranty, log, refund, clock = TURNS

    def settled(run, *statuses):
        def read():
            found = api.get(f"/v1/runs/{run['id']}").json()
            return found if found["status"] in (*statuses, "succeeded", "failed") else None

        return until(read)

    def say(words):
        fields = {"input": words, "agent": agent, "user": user, "session": session}
        run = settled(api.post("/v1/runs", json=fields).raise_for_status().json(), "waiting")
        assert (run["status"] == "waiting") == (words == refund), run
        if words == refund:
            decision = {"id": run["pending"][0]["id"], "approve": True}
            api.post(f"/v1/runs/{run['id']}/decisions", json=decision).raise_for_status()
            run = settled(run)
        model.verify()
        assert run["output"] == "Here you are.", run
        own = [it for it in model.requests if it.model == name.partition("/")[2] and it.tools]
        calling, answering = [it for it in own if words in it.prompt]
        assert calling.wire == answering.wire == wire
        return calling, answering

    requests = [*say(introduction)]
    until(lambda: FACT in api.get("/v1/memories", params={"user": user}).text)

    requests += say(warranty)
    assert FACT in requests[-1].prompt
    assert "two years against faults" in requests[-1].prompt
    assert "within 30 days" in requests[-1].results[0]

    requests += say(log)
    assert "read_result" in requests[-1].results[0]
    assert "read_result" in requests[-1].tools

    requests += say(refund)
    assert "has been refunded" in requests[-1].results[0]

    # So far the prompt has only grown, so every reply goes back with its thinking.
    assert [len(it.thinking) for it in requests] == [n if thinks else 0 for n in range(8)]

    until(lambda: api.get(f"/v1/sessions/{session}", params={"user": user}).json()["summary"])
    calling, answering = say(clock)
    assert SUMMARY in calling.text
    assert introduction not in calling.text
    assert "UTC" in answering.results[0]
    assert len(answering.thinking) == len(calling.thinking) + thinks
