"""What an agent with long-term memory recalls before it starts on a task.

If the database fails, so does the step, which is then taken again. No run goes on as if its agent
knew nothing.
"""

from stepwell.host import Json
from stepwell.memory.facts import decay
from stepwell.memory.facts.finding import Index, quotation
from stepwell.memory.facts.places import readable
from stepwell.memory.turns import Note
from stepwell.models.embeddings import embed
from stepwell.runs.context import Run
from stepwell.runs.lookups import Reach
from stepwell.runs.tasks import Task


async def recalled(run: Run, task: Task) -> list[Note]:
    """The task's note in the briefing."""
    memory = task.agent.memory
    if not memory or not memory.recall or task.strategy.startswith("_"):
        return []
    found = await run.look_up(task, recall_facts, query=task.input, limit=memory.recall)
    if not any(found.values()):
        return []
    text = run.prompt(task, "recalled_facts", **found)
    return [Note(text, kind="facts", items=found["facts"], partial=found["partial"])]


async def recall_facts(reach: Reach, query: str, limit: int) -> Json:
    found = await index_of(reach).nearest(readable(reach.agent, reach.user), query, limit)
    await decay.reinforce(reach.scope, found.relevant, reach.run)
    shown = [fact.model_dump(include={"id", "text", "scope", "score"}) for fact in found.facts]
    reach.emit("memory.recalled", memories=shown, partial=found.partial)
    return {"facts": [quotation(fact) for fact in found.facts], "partial": found.partial}


def index_of(reach: Reach) -> Index:
    return Index(reach.scope, reach.host, reach.revision, embed)
