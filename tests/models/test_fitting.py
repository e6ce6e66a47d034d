import json
from itertools import pairwise

import pytest

from stepwell.models.messages import Reply, ToolCall, ToolMessage, UserMessage
from stepwell.models.prompt.composition import compose
from stepwell.models.request import Request
from stepwell.project.config import Model
from tests.models.fixtures import Caller, Tool
from tests.models.test_providers import (
    BEDROCK_CLAUDE,
    CLAUDE,
    KEY,
    recorded,
)

HI, ADD, ROOM = UserMessage("Hi"), [Tool("add")], 10_000


def group(n):
    return [Reply(calls=(ToolCall(f"c{n}", "add", "{}"),)), ToolMessage(f"c{n}", f"{n} " * 300)]


def turn(n):
    return [UserMessage(f"turn {n}"), *group(n), Reply("ok")]


def fitted(messages, **fields):
    prompt = compose(Request(Model(name="m"), messages, tools=ADD, **fields), "m", ROOM)
    assert prompt.tokens <= ROOM + 1
    called = [call["id"] for message in prompt.messages for call in message.get("tool_calls", ())]
    assert called == [m["tool_call_id"] for m in prompt.messages if m["role"] == "tool"]
    return prompt.messages


def breaks(prompts):
    return sum(after[: len(before)] != before for before, after in pairwise(prompts))


def test_history_is_cut_in_large_steps_and_keeps_its_summary():
    turns = [turn(n) for n in range(100)]
    prompts = [fitted(turns[n][:1], history=turns[:n], summary="Gist") for n in range(100)]
    assert 1 <= breaks(prompts) <= 12
    assert {prompt[0]["content"] for prompt in prompts} == {"Gist"}


def test_a_run_that_outgrows_the_window_still_reads_its_latest_result_whole():
    rounds = [message for n in range(150) for message in group(n)]
    prompts = [fitted([HI, *rounds[: 2 * n + 2]]) for n in range(150)]
    assert [prompt[-1]["content"] for prompt in prompts] == [f"{n} " * 300 for n in range(150)]
    assert {prompt[0]["content"] for prompt in prompts} == {"Hi"}
    assert 1 <= breaks(prompts) <= 40


@pytest.mark.parametrize(
    ("model", "stream", "marker"),
    [
        (CLAUDE, "anthropic-thinking-1", "cache_control"),
        (BEDROCK_CLAUDE, "bedrock-tool-call-2", "cachePoint"),
    ],
)
async def test_claude_is_told_what_to_cache(provider, model, stream, marker):
    provider.play(recorded(stream))
    await Caller(provider.url, ANTHROPIC_API_KEY=KEY).ask(
        HI, *group(9), model=model, tools=ADD, history=[turn(1)], instructions="Be kind. " * 500
    )
    [request] = provider.requests
    assert marker in json.dumps(request.body["system"])
    assert [n for n, it in enumerate(request.messages) if marker in json.dumps(it)] == [3, 6]
