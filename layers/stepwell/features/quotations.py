"""Finds the facts and passages that a turn quotes, and takes them out of it.

A turn's notes stay in the session's history. So a later turn need not repeat a fact or a passage,
and one that has been deleted must be taken out of the notes and results that quote it. The history
and deduplication features use this module.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from stepwell.memory.facts.scopes import readable
from stepwell.memory.facts.text import digest
from stepwell.memory.facts.views import facts_where
from stepwell.memory.turns import Note, Turn, paragraphs
from stepwell.models.messages import Message, ToolMessage
from stepwell.project.config import Agent
from stepwell.store.database import Scope
from stepwell.text import Json

Key = tuple[str | int | None, ...]  # Identifies a fact or a passage, and what it says.
Render = Callable[..., str]  # Takes a prompt's name and its variables.

_LEFT_OUT = "[This result is left out, because what it quoted is no longer available.]"
_PASSAGE_FIELDS = ("base", "document", "page", "heading", "text")
# With lists rather than a join, each document is read once however many passages are wanted.
_LIVE_PASSAGES = """
    SELECT d.base, d.name AS document, c.page, c.heading, p.text
    FROM documents d
    JOIN chunks c ON (c.document, c.version) = (d.id, d.live)
    JOIN passages p ON p.id = c.passage
    WHERE d.base = ANY(%(bases)s) AND d.name = ANY(%(names)s)
        AND coalesce(c.page, 0) = ANY(%(pages)s::integer[])
        AND coalesce(c.heading, '') = ANY(%(headings)s) AND p.text = ANY(%(texts)s)
"""


def keys(notes: Iterable[Note]) -> set[Key]:
    """Return a key for each fact and passage that the notes quote."""
    return {_key(note, item) for note in notes for item in note.items}


def without(notes: Iterable[Note], unwanted: set[Key], render: Render) -> list[Note]:
    """Return the notes without the unwanted facts and passages.

    A note that loses nothing keeps its exact text. A note with nothing left to say is dropped.
    """
    kept = []
    for note in notes:
        items = [item for item in note.items if _key(note, item) not in unwanted]
        if len(items) == len(note.items):
            kept.append(note)
        elif note.kind == "facts" and (items or note.partial):
            text = render("recalled_facts", facts=items, partial=note.partial)
            kept.append(replace(note, text=text, items=items))
        elif items:
            kept.append(replace(note, text=render("knowledge", passages=items), items=items))
    return kept


def turn_without(turn: Turn, unwanted: set[Key], render: Render) -> Turn:
    """Return the turn with these facts and passages taken out of its notes and tool results."""

    def cleared(message: Message) -> Message:
        if not isinstance(message, ToolMessage) or message.call_id not in turn.quotations:
            return message
        note = turn.quotations[message.call_id]
        if not keys([note]) & unwanted:
            return message
        if note.text not in message.content:  # The result was shortened or rewritten.
            return replace(message, content=_LEFT_OUT)
        rest = paragraphs(*(it.text for it in without([note], unwanted, render)))
        return replace(message, content=message.content.replace(note.text, rest or _LEFT_OUT))

    messages = [cleared(message) for message in turn.messages]
    return replace(turn, notes=without(turn.notes, unwanted, render), messages=messages)


async def withdrawn(
    scope: Scope, agent: Agent, user: str | None, notes: Sequence[Note]
) -> set[Key]:
    """Return the quoted items that have been deleted or changed, or that this agent can't read."""
    facts = keys(note for note in notes if note.kind == "facts")
    passages = keys(note for note in notes if note.kind == "passages")
    live = await _live_facts(scope, agent, user, facts)
    return (facts | passages) - live - await _live_passages(scope, agent, passages)


async def _live_facts(scope: Scope, agent: Agent, user: str | None, wanted: set[Key]) -> set[Key]:
    if not wanted or not agent.memory:
        return set()
    facts = await facts_where(
        scope,
        "shelf = ANY(%s) AND digest = ANY(%s) AND status <> 'superseded'",
        [namespace.shelf for namespace in readable(agent, user)],
        [digest(str(text)) for _, text in wanted],
    )
    return {(fact.scope, fact.text) for fact in facts}


async def _live_passages(scope: Scope, agent: Agent, wanted: set[Key]) -> set[Key]:
    if not wanted or not agent.knowledge:
        return set()
    by_stored = {_as_indexed(key): key for key in wanted}
    _, names, pages, headings, texts = zip(*by_stored, strict=True)
    rows = await scope.rows(
        _LIVE_PASSAGES,
        bases=list(agent.knowledge),
        names=list(set(names)),
        pages=list({page or 0 for page in pages}),
        headings=list({heading or "" for heading in headings}),
        texts=list(texts),
    )
    found = {tuple(row[name] for name in _PASSAGE_FIELDS) for row in rows}
    return {key for stored, key in by_stored.items() if stored in found}


def _as_indexed(passage: Key) -> Key:
    """A passage is stored with its heading as the first line of its text."""
    *place, heading, text = passage
    return *place, heading, f"{heading}\n{text}" if heading else text


def _key(note: Note, item: Json) -> Key:
    if note.kind == "facts":
        return item["scope"], json.loads(item["quoted"])
    return tuple(item[name] for name in _PASSAGE_FIELDS)
