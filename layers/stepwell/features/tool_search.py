"""Offers the model only the best few of an agent's tools, when the agent has many.

Tools come first in a prompt, so any change to their list makes a provider read the whole prompt
again. The last call's list is therefore kept for as long as it has the tools that are needed.
"""

import asyncio

from stepwell.engine.hooks import Feature, RunSetup
from stepwell.engine.model_request import RequestDraft
from stepwell.models.embeddings import embed
from stepwell.tools.search.finder import Ranking
from stepwell.tools.search.shown import are_many, extended, question, shown
from stepwell.tools.spec import ToolSpec

NEEDED = 3  # A turn keeps the last turn's list if that list has this many of its best tools.


class ToolSearch(Feature):
    def __init__(self, setup: RunSetup) -> None:
        super().__init__(setup)
        self._rankings: dict[tuple[tuple[str, ...], str, int], Ranking] = {}

    async def before_model_call(self, draft: RequestDraft) -> None:
        if are_many(draft.agent_tools, draft.ask.agent.tool_search):
            draft.agent_tools = await self._choose(draft)
        if any(ranking.partial for ranking in self._rankings.values()):
            reason = "Tools were chosen by their keywords alone."
            draft.report_unavailable({"embedding_model": reason})

    async def _choose(self, draft: RequestDraft) -> list[ToolSpec]:
        ask, sent_tools = draft.ask, draft.state.sent_tools
        tools = {tool.name: tool for tool in draft.agent_tools}
        if ask.aloud and len(ask.messages) > 1 and sent_tools:
            chosen = extended(tools, ask.agent.tool_search, sent_tools, ask.messages)
        else:
            chosen = await self._for_new_turn(draft, tools)
        # The search does not cover the tools that this run has created, so they are all offered.
        searched = (await self.setup.platform.catalog.offer(self.setup.revision, ask.tools)).tools
        created = [tool for name, tool in tools.items() if name not in searched]
        return [*chosen, *(tool for tool in created if tool not in chosen)]

    async def _for_new_turn(
        self, draft: RequestDraft, tools: dict[str, ToolSpec]
    ) -> list[ToolSpec]:
        ask, earlier = draft.ask, draft.last_turn_tools
        settings, history = ask.agent.tool_search, [turn.words for turn in draft.turns]
        # An input such as "Yes, do it" matches no tool, so the turn before is searched for too.
        wanted = [(ask.messages, settings.show), *((it, settings.show // 2) for it in history[-1:])]
        found = await asyncio.gather(
            *(self._best(ask.tools, question(turn), limit) for turn, limit in wanted)
        )
        if earlier and set(found[0][:NEEDED]) <= set(earlier):
            return extended(tools, settings, earlier, ask.messages)
        best = {name for names in found for name in names}
        return shown(tools, settings, best, history, ask.messages)

    async def _best(self, patterns: tuple[str, ...], query: str, limit: int) -> list[str]:
        """A ranking is kept, so that vectors which arrive during the run do not change the list."""
        key = patterns, query, limit
        if key not in self._rankings:
            finder, revision = self.setup.platform.finder, self.setup.revision
            self._rankings[key] = await finder.rank(revision, patterns, query, limit, embed)
        return self._rankings[key].names
