"""The tool that comes with an agent's `knowledge`."""

from functools import partial

from stepwell.errors import ToolError
from stepwell.memory.knowledge.retrieval import RETRIEVED, Searcher
from stepwell.memory.quotations import record_quotation
from stepwell.memory.turns import Note
from stepwell.models.vectors import embed_in_step
from stepwell.store.database import as_json
from stepwell.tools.invocation import Invocation
from stepwell.tools.python import tool

_PASSAGES = 6
_NOTHING = "Nothing was found. Try other words."


@tool(idempotent=True)
async def search_knowledge(query: str, call: Invocation) -> str:
    """Search your documents.

    Args:
        query: A question, or key words.
    """
    if not (bases := call.agent.knowledge):
        raise ToolError(f"{call.agent.name} has no documents. Give it `knowledge: [BASE]`.")
    searcher = Searcher(call.host, call.scope, call.revision, embed_in_step)
    event = await searcher.event(bases, await searcher.search_for_run(bases, query, _PASSAGES))
    if event["empty_bases"] == bases:
        raise ToolError(f"There are no documents in {', '.join(bases)}.")
    sql = "SELECT emit_for_call(%s, %s, %s, %s)"
    await call.scope.rows(sql, call.run, call.key, RETRIEVED, as_json(event))
    render = partial(call.revision.prompts.render, agent=call.agent.name)
    passages = event["sources"]
    text = render("knowledge", {"passages": passages}) if passages else _NOTHING
    note = Note(text, kind="passages", items=passages)
    await record_quotation(call.scope, run=call.run, key=call.key, note=note)
    return f"{text}\n\n{render('knowledge_partial', {})}" if event["partial"] else text
