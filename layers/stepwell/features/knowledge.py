"""Knowledge bases: an agent is given the passages that bear on a task before it starts on it."""

from typing import Any

from stepwell.engine.context import Run
from stepwell.engine.hooks import Feature
from stepwell.engine.lookups import LookupContext
from stepwell.engine.task import Task
from stepwell.memory.knowledge.retrieval import RETRIEVED, Searcher
from stepwell.memory.turns import Note
from stepwell.models.embeddings import embed

PASSAGES = 4  # The most that an agent is given without searching for them.


class Knowledge(Feature):
    async def before_task(self, run: Run, task: Task) -> list[Note]:
        if not task.agent.knowledge:
            return []
        found = await run.look_up(task, retrieve_knowledge, query=task.input)
        if isinstance(found, list):  # Some stored journals hold the passages alone.
            found = {"sources": found, "partial": False}
        notes, passages = [], found["sources"]
        if passages:
            text = run.prompt(task, "knowledge", passages=passages)
            notes.append(Note(text, kind="passages", items=passages))
        if found["partial"]:
            notes.append(Note(run.prompt(task, "knowledge_partial")))
        return notes


async def retrieve_knowledge(ctx: LookupContext, query: str) -> Any:
    bases = ctx.agent.knowledge
    searcher = Searcher(ctx.host, ctx.scope, ctx.revision, embed)
    found = await searcher.search_for_run(bases, query, PASSAGES, relevant_only=True)
    event = await searcher.event(bases, found)
    if any(event.values()):
        ctx.emit(RETRIEVED, **event)
    return {"sources": event["sources"], "partial": found.partial}
