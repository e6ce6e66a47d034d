"""A round reuses the work of the round before, and gets the same bytes as it would without."""

import hashlib
import json
import math
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.engine import effects
from stepwell.models.messages import Reply, ToolCall, ToolMessage, UserMessage
from stepwell.models.prompt import transcript
from stepwell.models.prompt.composition import compose
from stepwell.models.prompt.fitting import encode
from stepwell.models.prompt.prefixes import MIN_MESSAGES, PrefixCache
from stepwell.models.request import Request
from stepwell.project.config import Agent, Model
from stepwell.tools.results import READ_RESULT

IDS = st.sampled_from("abcdefgh")
TEXTS = st.sampled_from(["", "hi", 'é"]]]', "long " * 200])
CALLS = st.builds(ToolCall, IDS, st.just("add"), st.just("{}"), IDS)
MESSAGES = st.one_of(
    st.builds(UserMessage, TEXTS),
    st.builds(Reply, TEXTS, st.lists(CALLS, max_size=2).map(tuple)),
    st.builds(ToolMessage, IDS, TEXTS),
)
# How many messages to take back, which to add, the room for them, and the summary.
ROUNDS = st.tuples(
    st.sampled_from([0, 0, 0, 2]),
    st.lists(MESSAGES, max_size=3),
    st.sampled_from([math.inf, 400]),
    st.sampled_from(["", "", "", "Earlier."]),
)


def ask(messages, hashes):
    fields = (Agent(name="a"), "Be brief.", tuple(messages), ("add",), None, {}, True, False)
    return effects.Ask(*fields, hashes=hashes)


def request_for(messages, **fields):
    return Request(Model(name="m"), list(messages), tools=[READ_RESULT], **fields)


@settings(max_examples=60, deadline=None)
@given(st.lists(ROUNDS, min_size=2, max_size=8))
def test_reuse_changes_no_prompt_and_no_fingerprint(rounds):
    messages, hashes, transcripts = [UserMessage("go")] * MIN_MESSAGES, PrefixCache(), PrefixCache()
    for taken_back, added, room, summary in rounds:
        messages = messages[: len(messages) - taken_back] + added
        fresh = request_for(messages, summary=summary)
        reusing = replace(fresh, transcripts=transcripts)
        prompt = compose(reusing, "m", room)
        assert prompt == compose(fresh, "m", room)
        assert prompt.tokens == len(encode([prompt.messages, prompt.tools])) // 3 + 1
        effect = ask(messages, hashes)
        whole = json.dumps([effect.kind, effect.identity()])
        assert effect.fingerprint == hashlib.sha256(whole.encode()).hexdigest()[:16]


def test_a_round_writes_and_hashes_only_its_own_messages(monkeypatch):
    work = []
    for module, name in ((effects, "_identity"), (transcript, "_result")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda it, real=real: work.append(it) or real(it))
    messages, hashes, transcripts = [UserMessage("go")], PrefixCache(), PrefixCache()
    for n in range(30):
        work.clear()
        messages += [Reply(calls=(ToolCall(f"c{n}", "add", "{}"),)), ToolMessage(f"c{n}", "3")]
        assert ask(messages, hashes).fingerprint
        compose(request_for(messages, transcripts=transcripts), "m", math.inf)
    assert len(work) == 3, "two messages hashed, and one result written"
