"""The passages that an agent is given unasked: those of its bases that bear on the input."""

from typing import Any

from stepwell.memory.knowledge.retrieval import RETRIEVED, Searcher
from stepwell.memory.turns import Note
from stepwell.models.embeddings import embed
from stepwell.runs.context import Run
from stepwell.runs.lookups import Reach
from stepwell.runs.tasks import Task

PASSAGES = 4


async def retrieved(run: Run, task: Task) -> list[Note]:
    if not task.agent.knowledge:
        return []
    found = await run.look_up(task, retrieve_knowledge, query=task.input)
    if isinstance(found, list):  # Some stored journals hold the passages alone.
        found = {"sources": found, "partial": False}
    notes, passages = [], found["sources"]
    if passages:
        notes.append(Note(run.prompt(task, "knowledge", passages=passages), "passages", passages))
    if found["partial"]:
        notes.append(Note(run.prompt(task, "knowledge_partial")))
    return notes


async def retrieve_knowledge(reach: Reach, query: str) -> Any:
    bases = reach.agent.knowledge
    searcher = Searcher(reach.host, reach.scope, reach.revision, embed)
    found = await searcher.search_for_run(bases, query, PASSAGES, relevant_only=True)
    event = await searcher.event(bases, found)
    if any(event.values()):
        reach.emit(RETRIEVED, **event)
    return {"sources": event["sources"], "partial": found.partial}
