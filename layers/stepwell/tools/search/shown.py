"""Chooses which tools a model is shown when its agent has too many to show at once.

Tools that were found or called stay on offer. They are read from the conversation's messages, so a
new worker needs no state of its own.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import chain

from stepwell.models.messages import Message, Reply, ToolMessage, UserMessage
from stepwell.models.prompt.toolspecs import alias
from stepwell.project.config import ToolSearch
from stepwell.tools.spec import ToolResult, ToolSpec

FOUND = 5  # Tools that a search gives, unless it asks for more.
MAX_KEPT = 60  # OpenAI refuses a request with over 128 tools.
_SUMMARY = 300

SEARCH_TOOLS = ToolSpec(
    name="search_tools",
    description=(
        "Find more tools. You have many that are not shown, so search before you decide that "
        "something cannot be done. The tools that are found can be called from then on."
    ),
    parameters={
        "type": "object",
        "properties": {
            "query": {"type": "string", "minLength": 1, "description": "What the tool should do."},
            "limit": {"type": "integer", "minimum": 1, "maximum": 20, "default": FOUND},
        },
        "required": ["query"],
        "additionalProperties": False,
    },
    idempotent=True,
)


def findings(tools: Iterable[ToolSpec]) -> ToolResult:
    """Format a search's result with a line for each tool.

    Sessions store this text and `_used` parses it, so the format must not change.
    """
    lines = [f"{alias(it.name)}: {' '.join(it.description.split())[:_SUMMARY]}" for it in tools]
    return ToolResult("\n".join(lines) or "No tool matches. Try other words.")


def are_many(tools: Iterable[ToolSpec], settings: ToolSearch) -> bool:
    return sum(tool.adapter != "builtin" for tool in tools) > settings.above


def question(turn: Sequence[Message]) -> str:
    return next((message.text for message in turn if isinstance(message, UserMessage)), "")


def shown(
    tools: Mapping[str, ToolSpec],
    settings: ToolSearch,
    best: Iterable[str],
    history: Sequence[Sequence[Message]],
    turn: Sequence[Message],
) -> list[ToolSpec]:
    """Return the search tool, the pinned tools, the `best` matches and the recently used tools."""
    always = [name for name, tool in tools.items() if _is_pinned(tool, settings)]
    earlier, now = list(_used(chain(*history), tools)), list(_used(turn, tools))
    recent = set(list(dict.fromkeys(reversed(earlier + now)))[:MAX_KEPT])
    kept = recent.__contains__
    names = chain(always, filter(kept, earlier), sorted(best), filter(kept, now))
    return _with_search(tools, names)


def extended(
    tools: Mapping[str, ToolSpec],
    settings: ToolSearch,
    earlier: Sequence[str],
    turn: Sequence[Message],
) -> list[ToolSpec]:
    """Return the tools that were on offer earlier, and those that this turn has found or called."""
    always = [name for name, tool in tools.items() if _is_pinned(tool, settings)]
    used = list(_used(turn, tools))
    names = [it for it in dict.fromkeys([*earlier, *used]) if it in tools and it not in always]
    recent = list(dict.fromkeys([*reversed(used), *reversed(names)]))
    kept = set(recent[: MAX_KEPT + settings.show + settings.show // 2])
    return _with_search(tools, [*always, *(name for name in names if name in kept)])


def _with_search(tools: Mapping[str, ToolSpec], names: Iterable[str]) -> list[ToolSpec]:
    # A project's own `search_tools` hides this one.
    search = tools.get(SEARCH_TOOLS.name, SEARCH_TOOLS)
    return [
        search,
        *(tools[it] for it in dict.fromkeys(names) if it in tools and it != search.name),
    ]


def _is_pinned(tool: ToolSpec, settings: ToolSearch) -> bool:
    return tool.adapter == "builtin" or any(fnmatchcase(tool.name, it) for it in settings.always)


def _used(messages: Iterable[Message], tools: Mapping[str, ToolSpec]) -> Iterator[str]:
    """Yield the name of each tool that the messages call or find, in order of appearance."""
    searches: set[str] = set()
    by_alias: dict[str, str] = {}
    for message in messages:
        if isinstance(message, Reply):
            searches |= {call.id for call in message.calls if call.tool == SEARCH_TOOLS.name}
            yield from (call.tool for call in message.calls if call.tool in tools)
        elif isinstance(message, ToolMessage) and message.call_id in searches:
            by_alias = by_alias or {alias(name): name for name in tools}
            labels = (line.partition(":")[0] for line in message.content.split("\n"))
            yield from (by_alias[label] for label in labels if label in by_alias)
