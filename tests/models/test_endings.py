"""A reply succeeds only if its provider said that it ended well, and a failure shows its cause."""

import json

import pytest

from stepwell.errors import ModelError, Outage
from stepwell.models.messages import Reply, UserMessage
from stepwell.models.request import Usage
from tests.models.fixtures import CLAUDE, GEMINI, GPT, NOVA, with_keys
from tests.models.streams import (
    anthropic,
    chat,
    converse,
    error,
    frame,
    gemini,
    output_message,
    responses,
    sse,
)

ROUTER = {"name": "openrouter/acme/large"}
SAID = {"content": "Let me check."}
MALFORMED, BROKEN = "model_malformed_reply", "model_stream_broken"


@pytest.fixture
def caller(provider):
    return with_keys(provider.url)


def incomplete(reason):
    details = {"reason": reason}
    return responses(output_message("So"), status="incomplete", incomplete_details=details)


async def failure(caller, model):
    with pytest.raises(ModelError) as raised:
        await caller.ask(model={**model, "retries": 0})
    return raised.value


@pytest.mark.parametrize(
    ("model", "body", "code", "words"),
    [
        (NOVA, converse("So", stop="malformed_tool_use"), MALFORMED, "malformed_tool_use"),
        (NOVA, converse("So", stop="malformed_model_output"), MALFORMED, "malformed_model_output"),
        (NOVA, converse("So", stop="tool_use"), MALFORMED, "sent no call"),
        (NOVA, converse("So", stop="tired"), BROKEN, "'tired'"),
        (NOVA, converse("So")[:-3] + b"bad", None, None),
        (NOVA, b"\0" * 40, BROKEN, "malformed event"),
        ({}, chat(SAID, finish="error"), BROKEN, "'error'"),
        ({}, chat(SAID, finish="insufficient_system_resource"), BROKEN, "insufficient"),
        ({}, chat(SAID, native_finish_reason="MALFORMED_FUNCTION_CALL"), MALFORMED, "malformed_f"),
        ({}, chat(SAID, native_finish_reason="a gateway's word for done"), None, None),
        (ROUTER, chat(SAID, finish="tired"), BROKEN, "'tired'"),
        (CLAUDE, anthropic("So", stop="tired"), BROKEN, "'tired'"),
        (GEMINI, gemini("So", stop="MALFORMED_FUNCTION_CALL"), MALFORMED, "malformed_function"),
        (GPT, incomplete("tired"), BROKEN, "'tired'"),
        (GPT, responses(status="failed", error={"message": "A disk broke."}), BROKEN, "A disk"),
        (GPT, responses(output_message("So")).rpartition(b"event:")[0], BROKEN, "ended before"),
        (GPT, sse({"type": "error", "code": "insufficient_quota"}), "model_quota", "Add credit"),
    ],
    ids=lambda value: "" if isinstance(value, bytes | dict) else None,
)
async def test_how_a_reply_ended(provider, caller, model, body, code, words):
    provider.play(body)
    if code is None:
        assert (await caller.ask(model=model)).stop == "done"
        return
    failed = await failure(caller, model)
    assert failed.code == code
    assert words in failed.message


@pytest.mark.parametrize(
    ("model", "body", "stop"),
    [
        (NOVA, converse("So", stop="max_tokens"), "length"),
        (NOVA, converse("So", stop="model_context_window_exceeded"), "length"),
        (NOVA, converse("So", stop="guardrail_intervened"), "filtered"),
        (CLAUDE, anthropic("So", stop="model_context_window_exceeded"), "length"),
        (CLAUDE, anthropic("So", stop="refusal"), "filtered"),
        (GPT, incomplete("max_output_tokens"), "length"),
        (GPT, incomplete("content_filter"), "filtered"),
        ({}, chat({"refusal": "So"}), "filtered"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_reply_that_was_stopped_says_so(provider, caller, model, body, stop):
    provider.play(body)
    assert await caller.ask(model=model) == Reply("So", stop=stop)


async def test_a_malformed_call_is_paid_for_and_tried_again(provider, caller):
    provider.play(converse("Let me check.", stop="malformed_tool_use"))
    provider.play(converse("Noon."))
    assert (await caller.ask(model=NOVA)).text == "Noon."
    assert [(it.input_tokens, it.output_tokens) for it in caller.settled] == [(9, 5), (9, 5)]


@pytest.mark.parametrize("model", [{}, ROUTER])
async def test_a_malformed_call_that_comes_as_a_refusal_is_tried_again(provider, caller, model):
    body = error("Not valid.", code="tool_use_failed", failed_generation="the context window")
    provider.play(body, 400)
    provider.play(chat({"content": "Noon."}))
    assert (await caller.ask(model=model)).text == "Noon."


async def test_a_reply_that_fills_the_window_is_tried_with_less_history(provider, caller):
    provider.play(converse("So", stop="model_context_window_exceeded"))
    provider.play(converse("Whole."))
    history = [[UserMessage(f"{n} " * 500), Reply("Noted.")] for n in range(8)]
    assert await caller.ask(model=NOVA, history=history) == Reply("Whole.")
    first, second = (len(request.body["messages"]) for request in provider.requests)
    assert second < first


@pytest.mark.parametrize("model", [{}, ROUTER])
async def test_the_cause_behind_a_gateway_is_shown(provider, caller, model):
    raw = json.dumps({"error": {"message": "The image is too wide."}})
    provider.play(error("Provider returned error", metadata={"raw": raw}), 400)
    message = (await failure(caller, model)).message
    assert message.endswith("HTTP 400: Provider returned error: The image is too wide.")


async def test_a_spent_daily_quota_is_final_and_comes_with_advice(provider, caller):
    provider.play(b'{"message": "Too many tokens per day, please wait."}', 429)
    with pytest.raises(ModelError, match="Service Quotas") as raised:
        await caller.ask(model=NOVA)
    assert (raised.value.code, len(provider.requests)) == ("model_quota", 1)
    assert not isinstance(raised.value, Outage)


async def test_a_throttle_inside_a_stream_is_a_free_throttle(provider, caller):
    provider.play(frame("throttlingException", {"message": "Slow down."}, kind="exception"))
    failed = await failure(caller, NOVA)
    assert isinstance(failed, Outage)
    assert (failed.code, caller.settled) == ("model_rate_limited", [Usage()])


async def test_geminis_retry_delay_is_read(provider, caller):
    provider.play(error("Quota exceeded.", details=[{"retryDelay": "41s"}]), 429)
    assert (await failure(caller, GEMINI)).retry_after == 41


async def test_bedrock_blames_a_secret_only_if_it_used_one(provider, caller):
    for _ in range(2):
        provider.play(b'{"Message": "Not authorized."}', 403)
    assert (await failure(caller, NOVA)).message.endswith("HTTP 403: Not authorized.")
    caller.secrets["AWS_BEARER_TOKEN_BEDROCK"] = "token-0123456789"
    assert "Check the secret AWS_BEARER_TOKEN_BEDROCK" in (await failure(caller, NOVA)).message
    assert provider.requests[1].headers["authorization"] == "Bearer token-0123456789"


async def test_the_wrong_api_is_explained(provider, caller):
    provider.play(error("Function tools are not supported here. Use /v1/responses."), 400)
    provider.play(error("No such route."), 404)
    assert "Set `api: responses`" in (await failure(caller, {"name": "azure/prod"})).message
    assert "set `api: chat`" in (await failure(caller, GPT)).message
