"""Whatever a model, a tool or a user has said, and however it is cut, a provider accepts it."""

import json
import math
import re

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stepwell.models.messages import Reply, ToolCall, ToolMessage, UserMessage
from stepwell.models.prompt.composition import compose
from stepwell.models.prompt.fitting import encode
from stepwell.models.request import Request
from stepwell.project.config import Model
from stepwell.testing.wire import ModelRequest, complaint
from stepwell.text import clean
from tests.models.fixtures import Tool

AWKWARD = ["", " \n", "\u2028", "\0", "\ud83d", "é" * 700, "x" * 3000, "Error"]
texts = (st.sampled_from(AWKWARD) | st.text(max_size=8)).map(clean)  # As at every way in.
ids = st.sampled_from(["", "a", "b", "abcdefghi", "no id", "x" * 70, "a__thought__sig"])
arguments = st.sampled_from(["{}", '{"a": 1}', '{"a": ', "[1]", '{"a": NaN}', '"\\ud800"']) | texts
calls = st.builds(ToolCall, ids, st.sampled_from(["add", "a/b"]) | texts, arguments, ids)
replies = st.builds(Reply, texts, st.lists(calls, max_size=3).map(tuple))
strays = st.builds(ToolMessage, ids, texts, st.booleans())


@st.composite
def turns(draw):
    """Most calls have their results. Some lack one, and some results have no call."""
    turn = []
    for message in draw(st.lists(replies | st.builds(UserMessage, texts) | strays, max_size=5)):
        answered = message.calls[draw(st.integers(0, 1)) :] if isinstance(message, Reply) else ()
        turn += [message, *(ToolMessage(call.id, draw(texts)) for call in reversed(answered))]
    return turn


requests = st.builds(
    Request,
    model=st.sampled_from([Model(name="openai/any"), Model(name="mistral/any")]),
    messages=turns(),
    instructions=texts,
    history=st.lists(turns(), max_size=3),
    tools=st.sampled_from([[Tool("add"), Tool("a/b")], []]),
    summary=texts,
)
steady = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def sent(request, room):
    prompt = compose(request, request.model.name, room)
    return json.loads(encode({"model": "any", "messages": prompt.messages, "tools": prompt.tools}))


@settings(steady, max_examples=120)
@given(requests, st.integers(0, 5000))
def test_a_transcript_is_valid_and_the_same_every_time_however_it_is_cut(request, some_room):
    size = compose(request, request.model.name, math.inf).tokens
    for room in (math.inf, some_room, size - 1, size * 3 // 4, size // 2, size // 4, 0):
        body = sent(request, room)
        spoken = [it for it in body["messages"] if it["role"] != "system"]
        assert complaint(ModelRequest(body)) is None
        assert spoken[0]["role"] == "user"
        assert spoken[-1]["role"] != "assistant"
        assert body == sent(request, room)
        if request.model.name.startswith("mistral/"):
            named = [it["tool_call_id"] for it in spoken if it["role"] == "tool"]
            assert all(re.fullmatch("[a-zA-Z0-9]{9}", id) for id in named)


@settings(steady, max_examples=50)
@given(requests, st.integers(0, 2000))
def test_cutting_keeps_what_the_user_said_in_this_turn(request, room):
    kept = [it["content"] for it in sent(request, room)["messages"] if it["role"] == "user"]
    said = [it.text for it in request.messages if isinstance(it, UserMessage) and it.text.strip()]
    assert [text for text in said if text not in kept] == []
