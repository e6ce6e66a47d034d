"""The chore that extracts facts about a user from one run, and stores them in memory.

The model is shown only the user's new message. A recalled fact or a tool's result therefore cannot
be stored as something that the user said.
"""

import asyncio
import json
from collections.abc import Sequence

from stepwell.engine.context import Run
from stepwell.engine.lookups import LookupContext
from stepwell.engine.task import Answer, Task
from stepwell.features.memory import index_of
from stepwell.memory.facts.scopes import writable
from stepwell.memory.facts.store import FactWriter, Source
from stepwell.memory.facts.text import MAX_CHARACTERS, digest, is_drawn_from, one_line
from stepwell.memory.facts.views import unpacked
from stepwell.memory.search.passages import Embedding
from stepwell.runs.queries import input_to_learn_from
from stepwell.store.database import Scope
from stepwell.strategies.chores.examples import ask_by_example
from stepwell.strategies.registry import strategy
from stepwell.text import Json
from stepwell.tools.receipts import once

_MOST_FACTS = 12
_NEIGHBOURS = 4
_END = 4000  # Characters that are read at each end of a long input.
_FACTS = {"facts": {"type": "array", "items": {"type": "string"}}}
_VERDICT = {"type": "string", "enum": ["compatible", "same", "outdated"]}


@strategy(name="_extract_facts")
async def extract_facts(run: Run, task: Task, source: str) -> Answer:
    """Store the facts that the user stated in the run `source`."""
    words = await run.look_up(task, new_words, source=source)
    if not words or not (texts := await _stated_in(run, task, words)):
        return Answer("Learned 0.")
    known = await run.look_up(task, neighbours_of_facts, texts=texts)
    pairs = [(old, new) for new, olds in zip(texts, known, strict=True) for old in olds]
    verdicts = await _confirmed(run, task, await _compare(run, task, pairs))
    return Answer(await run.look_up(task, store_facts, texts=texts, verdicts=verdicts, run=source))


async def _stated_in(run: Run, task: Task, words: str) -> list[str]:
    reply = await ask_by_example(run, task, "extract_facts", words, _FACTS)
    lines = (one_line(text) for text in reply["facts"] if len(text) <= MAX_CHARACTERS)
    stated = (it for it in lines if is_drawn_from(it, words) and not it.endswith(("?", "\uff1f")))
    return list({digest(text): text for text in stated}.values())[:_MOST_FACTS]


async def _compare(run: Run, task: Task, pairs: Sequence[tuple[str, str]]) -> list[Json]:
    if not pairs:
        return []
    numbered = {str(number): pair for number, pair in enumerate(pairs, 1)}
    lines = (f"{n}. Old: {_quoted(old)} New: {_quoted(new)}" for n, (old, new) in numbered.items())
    fields = dict.fromkeys(numbered, _VERDICT)
    reply = await ask_by_example(run, task, "compare_facts", "\n".join(lines), fields)
    return [{"old": old, "new": new, "verdict": reply[n]} for n, (old, new) in numbered.items()]


async def _confirmed(run: Run, task: Task, verdicts: list[Json]) -> list[Json]:
    """Ask again, one pair at a time, for each verdict that would drop a fact.

    Small models make more mistakes when they judge a list.
    """
    if len(verdicts) < 2:
        return verdicts
    pairs = [(it["old"], it["new"]) for it in verdicts if it["verdict"] != "compatible"]
    return [verdict for pair in pairs for verdict in await _compare(run, task, [pair])]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


async def new_words(ctx: LookupContext, source: str) -> str:
    """Return the user's message in the run `source`, or "" if the agent can't store facts."""
    if not writable(ctx.agent, ctx.user):
        return ""
    words: str = await input_to_learn_from(ctx.scope, source) or ""
    return words if len(words) <= 2 * _END else f"{words[:_END]}\n…\n{words[-_END:]}"


async def neighbours_of_facts(ctx: LookupContext, texts: list[str]) -> list[list[str]]:
    """For each text, return the stored facts that it most likely repeats or contradicts."""
    namespace = writable(ctx.agent, ctx.user)
    assert namespace, "there would have been no words"

    async def neighbours(text: str) -> list[str]:
        found = await index_of(ctx).nearest([namespace], text, _NEIGHBOURS)
        unsure = (it for it in found.facts if it.id not in found.unrelated)
        facts = await unpacked(ctx.scope, list(unsure))
        return [fact.text for fact in facts if digest(fact.text) != digest(text)]

    # In parallel, so that a slow embedding model delays the step only once.
    return await asyncio.gather(*map(neighbours, texts))


async def store_facts(ctx: LookupContext, texts: list[str], verdicts: list[Json], run: str) -> str:
    """Store the new facts in one transaction.

    Verdicts name old facts by their text, so a fact that has changed meanwhile is left alone.
    """
    namespace, memory, index = (
        writable(ctx.agent, ctx.user),
        ctx.agent.memory,
        index_of(ctx),
    )
    assert namespace and memory, "there would have been no words"
    embeddings = await asyncio.gather(*map(index.embedding, texts))

    async def store(tx: Scope) -> str:
        writer, source = (
            await FactWriter.lock(tx, namespace),
            Source.under(memory, "extraction", run),
        )
        for text, embedding in zip(texts, embeddings, strict=True):
            own = {it["old"]: it["verdict"] for it in verdicts if it["new"] == text}
            await _learn(writer, text, embedding, source, own)
        return f"Learned {len(texts)}."

    result = await once(ctx, store)
    await index.catch_up()
    return result


async def _learn(
    writer: FactWriter,
    text: str,
    embedding: Embedding | None,
    source: Source,
    verdicts: dict[str, str],
) -> None:
    held = [(old, said) for it, said in verdicts.items() if (old := await writer.holding(it))]
    if same := next((old for old, said in held if said == "same"), None):
        fact = await writer.confirm(same, source)
    else:
        fact = await writer.add(text, embedding, source)
    for old, said in held:
        if said == "outdated" and not old.is_protected:
            await writer.supersede(old, fact)
