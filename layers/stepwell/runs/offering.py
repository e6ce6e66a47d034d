"""The tools that go into one model call: all of the agent's or, if they are many, the best few.

Tools come first in a prompt, so any change to their list makes a provider read the whole prompt
again. The last call's list therefore stands for as long as it serves.
"""

import asyncio
from collections.abc import Sequence

from stepwell.models.embeddings import embed
from stepwell.runs.effects import Ask
from stepwell.runs.past import Past
from stepwell.runs.platform import Platform
from stepwell.runs.progress import Progress
from stepwell.tools.search.shown import are_many, extended, question, shown
from stepwell.tools.spec import ToolSpec

NEEDED = 3  # A turn keeps the last turn's list if that has this many of its best tools.


async def offered(
    platform: Platform, progress: Progress, ask: Ask, tools: dict[str, ToolSpec], past: Past
) -> list[ToolSpec]:
    settings = ask.agent.tool_search
    if not are_many(tools.values(), settings):
        return list(tools.values())
    if ask.aloud and len(ask.messages) > 1 and progress.sent_tools:
        chosen = extended(tools, settings, progress.sent_tools, ask.messages)
    else:
        chosen = await _for_new_turn(platform, progress, ask, tools, past)
    searched = (await platform.catalog.offer(progress.revision, ask.tools)).tools
    created = [tool for name, tool in tools.items() if name not in searched]  # By this very run.
    return [*chosen, *(tool for tool in created if tool not in chosen)]


def in_order(tools: Sequence[ToolSpec], earlier: Sequence[str]) -> list[ToolSpec]:
    """The earlier order, if these are the same tools. A server may list its own in any order."""
    by_name = {tool.name: tool for tool in tools}
    return [by_name[name] for name in earlier] if by_name.keys() == set(earlier) else list(tools)


async def _for_new_turn(
    platform: Platform, progress: Progress, ask: Ask, tools: dict[str, ToolSpec], past: Past
) -> list[ToolSpec]:
    settings, history = ask.agent.tool_search, [turn.words for turn in past.turns]
    # "Yes, do it" fits no tool, so the turn before has a say.
    wanted = [(ask.messages, settings.show), *((it, settings.show // 2) for it in history[-1:])]
    found = await asyncio.gather(
        *(_best(platform, progress, ask, question(turn), limit) for turn, limit in wanted)
    )
    if past.tools and set(found[0][:NEEDED]) <= set(past.tools):
        return extended(tools, settings, past.tools, ask.messages)
    best = {name for names in found for name in names}
    return shown(tools, settings, best, history, ask.messages)


async def _best(
    platform: Platform, progress: Progress, ask: Ask, query: str, limit: int
) -> list[str]:
    """Remembered, so that vectors which arrive in mid-run do not change the offer."""
    if (key := (ask.tools, query, limit)) not in progress.best_tools:
        ranking = platform.finder.rank(progress.revision, ask.tools, query, limit, embed)
        progress.best_tools[key] = await ranking
    return progress.best_tools[key].names
