"""The scripted model's wires, read by clients that we did not write: openai, boto3 and litellm."""

import json

import boto3
import httpx
import openai
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from stepwell.testing import Call, Fail, Say, ScriptedModel

NOVA = "global.amazon.nova-2-lite-v1:0"
CLAUDE = "claude-sonnet-5-5"
BEDROCK_CLAUDE = f"global.anthropic.{CLAUDE}"
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
TOOL = {"type": "function", "function": {"name": "time__now", "parameters": SCHEMA}}
IMAGE = "data:image/png;base64,iVBORw0KGgo="
POINT = {"cachePoint": {"type": "default"}}
BOUND = "bound to a different conversation"


@pytest.fixture(scope="module")
def server():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def http(server):
    headers = {"authorization": "Bearer key", "anthropic-version": "2023-06-01"}
    server.respond = lambda request: "ok"
    with httpx.Client(base_url=server.url.removesuffix("/v1"), headers=headers) as client:
        yield client


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def litellm(monkeypatch):
    """Imported so that it downloads nothing and reads no .env."""
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    monkeypatch.setenv("LITELLM_MODE", "PRODUCTION")
    import litellm

    monkeypatch.setattr(litellm, "disable_hf_tokenizer_download", True)
    return litellm


def bedrock(model, secret="scripted"):
    return boto3.client(
        "bedrock-runtime",
        endpoint_url=model.url,
        region_name="us-east-1",
        aws_access_key_id="scripted",
        aws_secret_access_key=secret,
        config=Config(retries={"total_max_attempts": 1}),
    )


def assert_refused(response, why):
    """`why` is None for a request that the provider takes."""
    assert response.is_success == (why is None), response.text
    assert (why or "") in response.text


@pytest.mark.filterwarnings("ignore:.*using the `ReadOnly` qualifier")
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("name", "wire", "thinking"),
    [
        ("openai/gpt-4o", "chat", 0),
        (f"anthropic/{CLAUDE}", "messages", 1),
        (f"bedrock/{NOVA}", "converse", 0),
        (f"bedrock/{BEDROCK_CLAUDE}", "converse", 1),
    ],
)
def test_a_script_and_its_requests_read_the_same_on_every_wire(
    model, litellm, name, wire, thinking, stream
):
    reasoning = "Hm." if thinking else ""
    model.script(Say("Wait.", [Call("time/now", {"a": 1})], chunks=2, reasoning=reasoning), "Noon.")
    content = [
        {"type": "text", "text": "When?"},
        {"type": "image_url", "image_url": {"url": IMAGE}},
    ]
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": content}]

    def ask():
        reply = litellm.completion(
            name, messages, tools=[TOOL], base_url=model.url, api_key="key", stream=stream
        )
        return (litellm.stream_chunk_builder(list(reply)) if stream else reply).choices[0].message

    first = ask()
    [call] = first.tool_calls
    assert first.content == "Wait."
    assert (call.function.name, call.function.arguments) == ("time__now", '{"a": 1}')
    messages += [first.model_dump(), {"role": "tool", "tool_call_id": call.id, "content": "12:00"}]
    assert ask().content == "Noon."
    model.verify()
    request = model.requests[-1]
    assert (request.wire, request.model) == (wire, name.partition("/")[2])
    assert (request.instructions, request.prompt, request.turn) == ("Be brief.", "When?", 1)
    assert (request.tools, request.results, request.images) == (["time__now"], ["12:00"], [IMAGE])
    assert request.text == "Be brief.\n\nWhen?\n\nWait.\n\n12:00"
    assert len(request.thinking) == thinking


def test_the_openai_client_holds_a_conversation_on_responses(model):
    client = openai.OpenAI(base_url=model.url, api_key="key", max_retries=0)
    model.script(
        Say("Wait.", [Call("time/now", {"a": 1})], chunks=2, reasoning="Hm."),
        Say("No", finish="length"),
        Fail(429, retry_after=7),
    )
    tool = {"type": "function", "name": "time__now", "parameters": SCHEMA, "strict": False}
    content = [{"type": "input_text", "text": "When?"}, {"type": "input_image", "image_url": IMAGE}]
    items = [{"role": "user", "content": content}]
    sent = {"model": "gpt-6-sol", "instructions": "Be brief.", "tools": [tool], "store": False}
    with client.responses.stream(input=items, **sent) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        first = stream.get_final_response()
    assert deltas == ["Wa", "it."]
    assert [item.type for item in first.output] == ["reasoning", "message", "function_call"]
    assert (first.usage.input_tokens, first.usage.output_tokens) == (100, 10)
    result = {"type": "function_call_output", "call_id": first.output[2].call_id, "output": "12:00"}
    second = client.responses.create(input=[*items, *first.output, result], **sent)
    assert (second.status, second.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    request = model.requests[-1]
    assert (request.instructions, request.prompt, request.turn) == ("Be brief.", "When?", 1)
    assert (request.tools, request.results, request.images) == (["time__now"], ["12:00"], [IMAGE])
    assert len(request.thinking) == 1
    with pytest.raises(openai.RateLimitError) as raised:
        client.responses.create(input="Hi", **sent)
    assert raised.value.code == "rate_limit_exceeded"
    model.verify()


@pytest.mark.parametrize(
    ("ending", "last"),
    [({}, "completed"), ({"finish": "length"}, "incomplete"), ({"error": Fail(500)}, "failed")],
)
def test_responses_events_have_the_official_types(server, http, ending, last):
    server.script(Say("Wait.", [Call("now")], reasoning="Hm.", **ending))
    body = {"model": "gpt-6-sol", "input": "Hi", "stream": True}
    lines = http.post("/openai/v1/responses", json=body).text.splitlines()
    adapter = TypeAdapter(ResponseStreamEvent)
    events = [adapter.validate_json(line[6:]) for line in lines if line.startswith("data: ")]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert events[-1].type == f"response.{last}"


def test_boto3_reads_stop_reasons_and_errors(model):
    client = bedrock(model)
    sent = {"modelId": NOVA, "messages": [user("Hi")]}
    model.script(
        Say("Hm", finish="malformed_tool_use"),
        Say("Hm", error=Fail(429, message="Slow")),
        Fail(429),
    )
    events = list(client.converse_stream(**sent)["stream"])
    assert events[-2] == {"messageStop": {"stopReason": "malformed_tool_use"}}
    assert events[-1]["metadata"]["usage"]["totalTokens"] == 110
    with pytest.raises(ClientError, match=r"throttlingException.*Slow"):
        list(client.converse_stream(**sent)["stream"])
    with pytest.raises(client.exceptions.ThrottlingException):
        client.converse_stream(**sent)
    model.verify()


def test_bedrock_wants_a_true_signature_or_a_token(model):
    with pytest.raises(ClientError, match="InvalidSignatureException"):
        bedrock(model, secret="wrong").converse_stream(modelId=NOVA, messages=[user("Hi")])
    unsigned = httpx.post(f"{model.url}/model/{NOVA}/converse", json={"messages": [user("Hi")]})
    assert unsigned.status_code == 403


def user(*content, role="user"):
    return {
        "role": role,
        "content": [{"text": it} if isinstance(it, str) else it for it in content],
    }


def tools(*more, schema=SCHEMA, **fields):
    spec = {"toolSpec": {"name": "now", "inputSchema": {"json": schema}}}
    return {"toolConfig": {"tools": [spec, *more], **fields}}


def nova_effort(effort):
    config = {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": effort}}
    return {"additionalModelRequestFields": config, "inferenceConfig": {"maxTokens": 9}}


def document(name):
    return {"document": {"name": name, "format": "pdf", "source": {"bytes": "AA=="}}}


USE = user({"toolUse": {"toolUseId": "a", "name": "now", "input": {}}}, role="assistant")
RESULT = {"toolResult": {"toolUseId": "a", "content": [{"text": "12:00"}]}}
BITMAP = {"image": {"format": "bmp", "source": {"bytes": "AA=="}}}


@pytest.mark.parametrize(
    ("name", "sent", "why"),
    [
        (NOVA, {"max_tokens": 5}, "Unknown parameter"),
        (NOVA, {"inferenceConfig": {"topP": 1.5}}, "less than or equal to 1"),
        (NOVA, {"messages": [user("Hi", BITMAP)]}, "enum value set"),
        (NOVA, {"messages": [user("a"), user("b")]}, "must alternate"),
        (NOVA, {"messages": [user("a", role="assistant"), user("b")]}, "must start with a user"),
        (NOVA, {"messages": [user("a", " ")]}, "is blank"),
        (NOVA, {"messages": [user()]}, "is empty"),
        (NOVA, {"messages": [user("x" * 600_000)]}, "Input is too long"),
        (NOVA, {"messages": [user("a", document("a.pdf"))]}, "document file name"),
        (NOVA, {"messages": [user("a", document("a"), document("a"))]}, "duplicate document"),
        (NOVA, {"messages": [user("a", *map(document, "abcdef"))]}, "more than 5 documents"),
        (NOVA, {"messages": [user("a"), USE, user(RESULT)]}, "toolConfig field must be defined"),
        (NOVA, {"messages": [user("a"), USE, user("b")], **tools()}, "without a result"),
        (NOVA, {"messages": [user("a", POINT), USE, user(RESULT)], **tools()}, None),
        (NOVA, {"messages": [user("a"), USE, user(RESULT, POINT)], **tools()}, "[cachePoint]"),
        (NOVA, {"messages": [user(*["a", POINT] * 5)]}, "A maximum of 4"),
        (NOVA, tools(POINT), "[cachePoint]"),
        (NOVA, tools(schema=SCHEMA | {"title": "Now"}), "[title]"),
        (NOVA, {"additionalModelRequestFields": {"thinking": {}}}, "[thinking]"),
        (NOVA, nova_effort("low"), None),
        (NOVA, nova_effort("high"), "maxTokens must be unset"),
        (BEDROCK_CLAUDE, tools(POINT, schema=SCHEMA | {"title": "Now"}), None),
        (BEDROCK_CLAUDE, tools(toolChoice={"any": {}}), "tool_choice"),
        (BEDROCK_CLAUDE, {"inferenceConfig": {"temperature": 0.7}}, "`temperature`"),
    ],
)
def test_the_rules_of_converse(http, name, sent, why):
    body = {"messages": [user("Hi")], **sent}
    assert_refused(http.post(f"/model/{name}/converse", json=body), why)


def budget(tokens):
    return {"thinking": {"type": "enabled", "budget_tokens": tokens}}


HI = {"role": "user", "content": "Hi"}
MARKED = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}
FORCED = {"tools": [{"name": "now", "input_schema": SCHEMA}], "tool_choice": {"type": "any"}}


@pytest.mark.parametrize(
    ("name", "sent", "why"),
    [
        (CLAUDE, {"temperature": 0.7}, "`temperature` is deprecated"),
        (CLAUDE, {"temperature": 1}, None),
        (CLAUDE, {"top_k": 5}, "`top_k`"),
        (CLAUDE, FORCED, "tool_choice"),
        (CLAUDE, budget(2000), "thinking.type.enabled"),
        (CLAUDE, {"thinking": {"type": "disabled"}}, "thinking.type.disabled"),
        (CLAUDE, {"messages": [HI, HI | {"role": "assistant"}]}, "prefill"),
        (CLAUDE, {"system": [MARKED] * 5}, "A maximum of 4"),
        (CLAUDE, {"seed": 1}, "Extra inputs"),
        (CLAUDE, {"system": "x" * 600_000}, "prompt is too long"),
        ("claude-haiku-5-5", FORCED, None),
        ("claude-haiku-4-5", {"temperature": 0.7, **FORCED}, None),
        ("claude-haiku-4-5", {"temperature": 0.7, "top_p": 0.9}, "cannot both"),
        ("claude-haiku-4-5", budget(2000), None),
        ("claude-haiku-4-5", budget(4096), "must be greater than"),
        ("claude-haiku-4-5", budget(2000) | FORCED, "forces tool use"),
        ("claude-haiku-4-5", budget(2000) | {"temperature": 0.7}, "when thinking is enabled"),
    ],
)
def test_the_rules_of_claude(http, name, sent, why):
    body = {"model": name, "max_tokens": 4096, "messages": [HI], **sent}
    assert_refused(http.post("/v1/messages", json=body), why)


def drop_thinking(*turns):
    def edit(body):
        for turn in turns:
            del body["messages"][2 * turn + 1]["content"][0]

    return edit


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        (lambda body: None, None),
        (lambda body: body["tools"].reverse(), None),
        (lambda body: body["messages"][0].update(content=[MARKED]), None),
        (lambda body: body.update(model="claude-opus-5-5", system="Be long."), None),
        (drop_thinking(0), None),
        (drop_thinking(2), None),
        (drop_thinking(0, 1, 2), None),
        (drop_thinking(1), BOUND),
        (lambda body: body.update(system="Be long."), BOUND),
        (lambda body: body["tools"].pop(), BOUND),
        (lambda body: body["tools"][0].update(description="New."), BOUND),
        (lambda body: body["messages"][2].update(content="Hello"), BOUND),
        (lambda body: body.update(messages=body["messages"][2:]), BOUND),
        (
            lambda body: body["messages"][1]["content"][0].update(thinking="x"),
            "Invalid `signature`",
        ),
        (
            lambda body: body["messages"][1]["content"][0].update(signature=""),
            "Invalid `signature`",
        ),
    ],
)
def test_claude_binds_its_thinking_to_what_came_before(http, edit, why):
    offered = [{"name": name, "input_schema": SCHEMA} for name in "ab"]
    body = {"model": CLAUDE, "max_tokens": 9, "system": "Be brief.", "tools": offered}
    body["messages"] = [dict(HI)]
    for _ in range(3):
        content = http.post("/v1/messages", json=body).json()["content"]
        body["messages"] += [{"role": "assistant", "content": content}, dict(HI)]
    edit(body)
    assert_refused(http.post("/v1/messages", json=body), why)


def test_claude_binds_its_thinking_on_bedrock_too(http):
    path = f"/model/{BEDROCK_CLAUDE}/converse"
    reply = http.post(path, json={"messages": [user("Hi", POINT)]}).json()["output"]["message"]
    assert_refused(http.post(path, json={"messages": [user("Hi"), reply, user("So?")]}), None)
    assert_refused(http.post(path, json={"messages": [user("Ho"), reply, user("So?")]}), BOUND)


@pytest.mark.parametrize(
    ("name", "sent", "why"),
    [
        ("gpt-6-sol", {}, None),
        ("gpt-6-sol", {"tools": [TOOL]}, "Function tools with reasoning_effort"),
        ("gpt-5.6", {"tools": [TOOL]}, "Function tools with reasoning_effort"),
        ("gpt-6-sol", {"tools": [TOOL], "reasoning_effort": "none", "temperature": 0}, None),
        ("gpt-6-astra", {"reasoning_effort": "none"}, "does not support 'none'"),
        ("gpt-6-sol", {"temperature": 0.7}, "'temperature'"),
        ("gpt-6-sol", {"max_tokens": 9}, "Use 'max_completion_tokens'"),
        ("gpt-5.4", {"tools": [TOOL], "temperature": 0.7}, None),
        ("gpt-5.3-codex", {}, "only supported in v1/responses"),
        ("gpt-4o", {"reasoning_effort": "low"}, "'reasoning_effort'"),
        ("qwen3", {"tools": [TOOL], "reasoning_effort": "low", "temperature": 0.7}, None),
    ],
)
def test_the_rules_of_gpt_on_chat_completions(http, name, sent, why):
    body = {"model": name, "messages": [HI], **sent}
    assert_refused(http.post("/v1/chat/completions", json=body), why)


def without(item, key):
    return {name: value for name, value in item.items() if name != key}


@pytest.mark.parametrize(
    ("replayed", "why"),
    [
        (lambda thought, said: [thought, said], None),
        (lambda thought, said: [without(thought, "id"), without(said, "id")], None),
        (lambda thought, said: [without(said, "id")], None),
        (lambda thought, said: [said], "without its required 'reasoning' item"),
        (lambda thought, said: [thought], "without its required following item"),
        (lambda thought, said: [without(thought, "encrypted_content"), said], "not persisted"),
        (lambda thought, said: [{"id": said["id"]}], "not persisted"),
        (lambda thought, said: [thought | {"encrypted_content": "x"}, said], "not be verified"),
        (lambda thought, said: [without(thought, "summary"), said], "summary"),
        (lambda thought, said: [thought, said | {"role": "user"}], "Invalid value: 'output_text'"),
    ],
)
def test_responses_wants_its_reasoning_back_whole(http, replayed, why):
    body = {"model": "gpt-6-sol", "store": False, "input": [HI]}
    output = http.post("/v1/responses", json=body).json()["output"]
    body["input"] += [*replayed(*output), HI]
    assert_refused(http.post("/v1/responses", json=body), why)


@pytest.mark.parametrize(
    ("sent", "why"),
    [
        ({"temperature": 0.7}, "'temperature'"),
        ({"max_tokens": 99}, "Unknown parameter: 'max_tokens'"),
        ({"tools": [TOOL]}, "tools[0].name"),
        ({"input": "x" * 600_000}, "context_length_exceeded"),
    ],
)
def test_the_parameters_of_responses(http, sent, why):
    body = {"model": "gpt-6-sol", "input": "Hi", **sent}
    assert_refused(http.post("/v1/responses", json=body), why)


def test_anthropic_errors_have_their_own_shape(server, http):
    server.script(Fail(529, message="Busy"), Say("Hm", error=Fail(529, message="Busy")))
    body = {"model": CLAUDE, "max_tokens": 9, "messages": [HI], "stream": True}
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}
    assert http.post("/v1/messages", json=body).json() == error
    assert http.post("/v1/messages", json=body).text.endswith(f"data: {json.dumps(error)}\n\n")
