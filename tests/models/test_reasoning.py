"""Reasoning is never taken for the answer, and goes back in the form that its server wants."""

import json
import tracemalloc
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwell.errors import ModelError
from stepwell.models.messages import Reply, UserMessage
from stepwell.models.reasoning import TagSplitter
from stepwell.models.request import Request
from stepwell.models.stream import Accumulator
from stepwell.project.config import Model
from tests.models.fixtures import BEDROCK_CLAUDE, BEDROCK_HAIKU, GPT, Tool, reloaded, with_keys
from tests.models.streams import chat, converse, error, output_message, responses

QUESTION = UserMessage("Why?")
PIECE = "word " * 200
THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
TEXT = {"type": "text", "text": "Yes."}


@pytest.fixture
def caller(provider):
    return with_keys(provider.url)


@pytest.mark.parametrize(
    ("deltas", "sent_back"),
    [
        ([{"reasoning_content": "Hm."}, {"content": "Yes."}], {"reasoning_content": "Hm."}),
        ([{"reasoning": "Hm."}, {"content": "Yes."}], {"reasoning": "Hm."}),
        ([{"content": [THINKING]}, {"content": [TEXT]}], {"content": [THINKING, TEXT]}),
        (
            [{"content": "<th"}, {"content": "ink>Hm.</think>\n\nYes."}],
            {"content": "<think>Hm.</think>\n\nYes."},
        ),
        ([{"content": "[THINK]Hm.[/THINK]Yes."}], {"content": "[THINK]Hm.[/THINK]Yes."}),
        ([{"content": "Hm."}, {"content": "</think>\nYes."}], {}),
        (
            [
                {"reasoning": it, "reasoning_details": [{"type": "reasoning.text", "text": it}]}
                for it in ("H", "m.")
            ]
            + [{"reasoning_details": [{"type": "reasoning.text", "signature": "s"}]}]
            + [{"content": "Yes."}],
            {"reasoning_details": [{"type": "reasoning.text", "text": "Hm.", "signature": "s"}]},
        ),
    ],
    ids=["DeepSeek", "vLLM", "Mistral", "tags", "brackets", "no opening tag", "OpenRouter"],
)
async def test_each_form_is_kept_apart_and_sent_back(provider, caller, deltas, sent_back):
    provider.play(chat(*deltas))
    reply = reloaded(await caller.ask(QUESTION))
    assert (reply.text, "".join(caller.pieces), "".join(caller.thoughts)) == ("Yes.", "Yes.", "Hm.")
    assert ("Hm." in str(reply.without_unsigned_reasoning())) == ("signature" in str(sent_back))
    provider.play(chat({"content": "More."}))
    await caller.ask(history=[[QUESTION, reply]])
    assert provider.requests[1].body["messages"][1] == {
        "role": "assistant",
        "content": "Yes.",
        **sent_back,
    }


@pytest.mark.parametrize(
    ("text", "instructions", "answer"),
    [
        ("Write `<think>` and `</think>`.", "", "Write `<think>` and `</think>`."),
        ("<thin", "", "<thin"),
        ("  <b>bold</b>", "", "  <b>bold</b>"),
        ("<reasoning>a</reasoning>b", "Use <reasoning> tags.", "<reasoning>a</reasoning>b"),
        ("<reasoning>a</reasoning>b", "", "b"),
    ],
)
async def test_what_counts_as_the_answer(provider, caller, text, instructions, answer):
    provider.play(chat(*({"content": letter} for letter in text)))
    reply = await caller.ask(instructions=instructions)
    assert reply.text == "".join(caller.pieces) == answer


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "a", " "])), st.integers(1, 9))
def test_tags_are_split_alike_wherever_the_stream_is_cut(words, size):
    def split(text, size):
        splitter = TagSplitter("")
        pieces = [splitter.add(text[at : at + size])[0] for at in range(0, len(text), size)]
        return "".join(pieces) + splitter.finish(), splitter.before_answer

    text = "".join(words)
    answer, before = split(text, size)
    assert (answer, before) == split(text, len(text) + 1)
    assert before + answer == text


async def test_deepseek_gets_reasoning_on_every_reply(provider, caller):
    provider.play(chat({"reasoning_content": "Hm."}, {"content": "Yes."}))
    provider.play(chat({"content": "So."}))
    provider.play(error("The `reasoning_content` must be passed back to the API."), 400)
    provider.play(chat({"content": "So."}))
    reply = await caller.ask(QUESTION)
    await caller.ask(summary="Earlier.", history=[[QUESTION, reply]])
    await caller.ask(summary="Earlier.")
    sent = [
        [it.get("reasoning_content") for it in request.body["messages"][1::2]]
        for request in provider.requests[1:]
    ]
    assert sent == [["", "Hm."], [None], [""]]


class Session:
    """A conversation on Bedrock in which Claude signs each thought with the number of its turn."""

    def __init__(self, provider, caller, model=BEDROCK_CLAUDE):
        self.provider, self.caller, self.model = provider, caller, model
        self.turns, self.count = [], 0

    async def turn(self, **request):
        """Returns the signatures that were sent."""
        self.count += 1
        signed = {"reasoningContent": {"signature": str(self.count)}}
        self.provider.play(converse(signed, "Yes."))
        question = UserMessage(f"Question {self.count}")
        reply = await self.caller.ask(question, model=self.model, history=self.turns, **request)
        self.turns.append([question, reloaded(reply)])
        blocks = [it for m in self.provider.requests[-1].body["messages"] for it in m["content"]]
        thoughts = [it["reasoningContent"] for it in blocks if "reasoningContent" in it]
        return "".join(it["reasoningText"]["signature"] for it in thoughts)


@pytest.mark.parametrize(
    "change", [{"instructions": "New."}, {"tools": [Tool("new")]}, {"summary": "Earlier."}]
)
async def test_thinking_is_sent_only_while_what_preceded_it_is_unchanged(provider, caller, change):
    session = Session(provider, caller)
    assert [await session.turn() for _ in range(3)] == ["", "1", "12"]
    assert [await session.turn(**change) for _ in range(3)] == ["", "4", "45"]
    assert await session.turn() == "123"


async def test_a_dropped_turn_ends_the_thinking_after_it(provider, caller):
    session = Session(provider, caller)
    assert [await session.turn() for _ in range(4)] == ["", "1", "12", "123"]
    del session.turns[1]
    assert [await session.turn() for _ in range(2)] == ["1", "15"]


async def test_the_order_of_tools_does_not_matter(provider, caller):
    session = Session(provider, caller)
    await session.turn(tools=[Tool("a"), Tool("b")])
    assert await session.turn(tools=[Tool("b"), Tool("a")]) == "1"


async def test_a_model_that_binds_nothing_keeps_its_thinking(provider, caller):
    session = Session(provider, caller, BEDROCK_HAIKU)
    await session.turn()
    assert await session.turn(instructions="New.") == "1"


async def test_refused_thinking_costs_one_more_request_and_no_more(provider, caller):
    """The first reply is as the release stored it, with no digest."""
    session = Session(provider, caller)
    await session.turn()
    question, reply = session.turns[0]
    extra = {key: reply.extra[key] for key in ("model", "fields")}
    session.turns[0] = [question, replace(reply, extra=extra)]
    refusal = "Invalid `signature` in `thinking` block. It is bound to a different conversation."
    provider.play(json.dumps({"message": refusal}).encode(), 400)
    assert [await session.turn(instructions="New.") for _ in range(3)] == ["", "2", "23"]
    assert (len(provider.requests), len(caller.retries)) == (5, 1)


async def test_encrypted_reasoning_is_retried_without_only_once(provider, caller):
    sealed = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    provider.play(responses(sealed, output_message("Yes.")))
    for _ in range(2):
        provider.play(error("The encrypted content could not be verified."), 400)
    reply = await caller.ask(QUESTION, model=GPT)
    with pytest.raises(ModelError, match="could not be verified"):
        await caller.ask(model=GPT, history=[[QUESTION, reply]])
    assert ["sealed" in json.dumps(it.body) for it in provider.requests] == [False, True, False]


async def test_a_model_that_turns_out_to_reason_is_given_room(provider, caller):
    provider.play(chat({"reasoning_content": "Hm."}, finish="length"))
    provider.play(chat({"content": "Yes."}))
    assert await caller.ask() == Reply("Yes.")
    assert [request.body["max_tokens"] for request in provider.requests] == [4096, 32_000]
    provider.play(chat({"reasoning_content": "Hm."}, finish="length"))
    assert (await caller.ask(model={"parameters": {"max_tokens": 4096}})).stop == "length"


async def test_reasoning_that_is_never_closed_is_not_an_empty_success(provider, caller):
    provider.play(chat({"content": "<think>Hm. So the answer is yes."}))
    provider.play(chat({"content": "Yes."}))
    assert (await caller.ask()).text == "".join(caller.pieces) == "Yes."


@pytest.mark.parametrize(
    "earlier",
    [
        {"history": [[UserMessage("Always begin with <reasoning> tags."), Reply("I will.")]]},
        {"summary": "The user wants every answer to begin with <reasoning> tags."},
    ],
)
async def test_a_tag_that_an_earlier_turn_asked_for_stays_in_the_answer(provider, caller, earlier):
    provider.play(chat({"content": "<reasoning>a</reasoning>b"}))
    assert (await caller.ask(**earlier)).text == "<reasoning>a</reasoning>b"


async def test_an_answer_that_mentions_the_closing_tag_is_kept_whole(provider, caller):
    text = "The tag that ends it is:\n</think>\nPut it on its own line."
    provider.play(converse(text))
    provider.play(responses(output_message(text)))
    assert (await caller.ask(model=BEDROCK_CLAUDE)).text == text
    assert (await caller.ask(model=GPT)).text == text


async def test_more_room_to_think_is_asked_for_only_once(provider, caller):
    reserve = caller.reserve

    async def capped(attempt):
        return replace(await reserve(attempt), max_tokens=4096)

    caller.reserve = capped
    for _ in range(3):
        provider.play(chat({"reasoning_content": "Hm."}, finish="length"))
    assert (await caller.ask()).stop == "length"
    assert len(provider.requests) == 2


async def test_a_call_refused_for_want_of_its_reasoning_is_sent_without_its_id(provider, caller):
    call = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "f", "arguments": "{}"}
    refusal = (
        "Item 'fc_1' of type 'function_call' was provided without its required 'reasoning' item"
    )
    provider.play(responses({"type": "reasoning", "id": "rs_1", "summary": []}, call))
    provider.play(error(refusal), 400)
    provider.play(responses(output_message("Yes.")))
    reply = await caller.ask(QUESTION, model=GPT, tools=[Tool("f")])
    assert (await caller.ask(QUESTION, reply, model=GPT, tools=[Tool("f")])).text == "Yes."
    assert ["fc_1" in json.dumps(it.body) for it in provider.requests] == [False, True, False]


async def test_a_failure_does_not_quote_what_the_model_wrote(provider, caller):
    """Ollama quotes it, and no output guardrail reads a retry's reason or a run's error."""
    said = "error parsing tool call: raw='The PIN is\n'1234'.', err=invalid character 'T'"
    for _ in range(2):
        provider.play(error(said), 500)
    with pytest.raises(ModelError, match=r"error parsing tool call.*invalid character") as raised:
        await caller.ask(model={"retries": 1})
    assert "1234" not in f"{raised.value} {caller.retries}"


@pytest.mark.parametrize(
    ("opening", "delta"),
    [
        ("", {"reasoning_content": PIECE}),
        ("", {"thinking_blocks": [{"type": "thinking", "thinking": PIECE}]}),
        ("", {"reasoning_details": [{"type": "reasoning.text", "text": PIECE}]}),
        ("", {"tool_calls": [{"index": 0, "function": {"arguments": PIECE}}]}),
        ("<think>", {"content": PIECE}),
        ("<think></think> ", {"content": " " * len(PIECE)}),
    ],
    ids=["field", "blocks", "details", "arguments", "tags", "spaces"],
)
def test_a_piece_is_added_without_copying_those_before_it(opening, delta):
    received = Accumulator(Request(Model(name="a/b"), []))
    for it in [{"content": opening}, *[delta] * 1000]:
        received.add({"choices": [{"delta": it}]})
    tracemalloc.start()
    try:
        received.add({"choices": [{"delta": delta}]})
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 100 * len(PIECE)
