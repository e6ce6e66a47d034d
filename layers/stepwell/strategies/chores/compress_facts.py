"""The chore that merges a group of old, related facts into a summary, which is recalled instead."""

from stepwell.engine.context import Run
from stepwell.engine.lookups import LookupContext
from stepwell.engine.task import Answer, Task
from stepwell.features.memory import index_of
from stepwell.memory.facts import compaction
from stepwell.memory.facts.scopes import writable
from stepwell.memory.facts.store import FactWriter, Source
from stepwell.memory.facts.text import MAX_CHARACTERS, is_drawn_from, one_line
from stepwell.store.database import Scope
from stepwell.strategies.chores.examples import ask_by_example
from stepwell.strategies.registry import strategy
from stepwell.tools.receipts import once

_GROUP = 8
_NONE = "Joined 0."
_FIELDS = {
    "numbers": {"type": "array", "items": {"type": "integer"}},
    "summary": {"type": "string"},
}


@strategy(name="_compress_facts")
async def compress_facts(run: Run, task: Task) -> Answer:
    """Summarize the fact that has waited longest, with those on its subject."""
    if len(texts := await run.look_up(task, related_old_facts)) < 2:
        return Answer(_NONE)
    listed = "\n".join(f"{number}. {text}" for number, text in enumerate(texts, 1))
    reply = await ask_by_example(run, task, "compress_facts", listed, _FIELDS)
    summary = one_line(reply["summary"])
    chosen = [text for number, text in enumerate(texts, 1) if number in reply["numbers"]]
    if not _is_faithful(summary, chosen):
        return Answer(_NONE)
    return Answer(await run.look_up(task, store_summary, summary=summary, texts=chosen))


def _is_faithful(summary: str, texts: list[str]) -> bool:
    """Return whether a summary adds no words, and keeps those by which each fact is found."""
    whole = all(is_drawn_from(text, summary) for text in texts)
    fits = len(texts) > 1 and len(summary) <= MAX_CHARACTERS
    return fits and whole and is_drawn_from(summary, " ".join(texts))


async def related_old_facts(ctx: LookupContext) -> list[str]:
    """Return the old fact that is next to be reviewed, and others on its subject."""
    scope, namespace, memory = ctx.scope, writable(ctx.agent, ctx.user), ctx.agent.memory
    if not (
        namespace
        and memory
        and (first := await compaction.next_to_review(scope, namespace, memory))
    ):
        return []
    await compaction.mark_reviewed(scope, first)
    found = await index_of(ctx).search([namespace], first.text, 4 * _GROUP)
    group = await compaction.compressible(scope, namespace, memory, [first.id, *found.relevant])
    return [fact.text for fact in group[:_GROUP]]


async def store_summary(ctx: LookupContext, summary: str, texts: list[str]) -> str:
    """Replace the facts with their summary, unless one changed while the model was writing."""
    namespace, memory, index = (
        writable(ctx.agent, ctx.user),
        ctx.agent.memory,
        index_of(ctx),
    )
    assert namespace and memory, "there would have been no facts"
    embedding = await index.embedding(summary)

    async def store(tx: Scope) -> str:
        writer = await FactWriter.lock(tx, namespace)
        ids = [fact.id for text in texts if (fact := await writer.holding(text))]
        parts = await compaction.compressible(tx, namespace, memory, ids)
        if len(parts) < len(texts) or await writer.holding(summary):
            return _NONE
        source = Source("summary", ctx.run, decay_days=memory.decay_days or None)
        await writer.summarize(parts, await writer.add(summary, embedding, source))
        return f"Joined {len(parts)}."

    result = await once(ctx, store)
    await index.catch_up()
    return result
