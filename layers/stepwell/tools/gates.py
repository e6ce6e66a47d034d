"""Decides whether an agent's `approve` patterns require approval for a tool.

A pattern that matches no tool is misspelt, or its tool was renamed. To fail closed, every tool that
it could have meant needs approval: each tool of the source that it names or, if it names no source,
each tool except the built-in ones.
"""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from stepwell.project.references import source_names
from stepwell.store.definitions import Revision
from stepwell.tools.catalog import Catalog
from stepwell.tools.results import READ_RESULT
from stepwell.tools.search.shown import SEARCH_TOOLS
from stepwell.tools.spec import ToolSpec


async def is_gated(
    catalog: Catalog, revision: Revision, patterns: Sequence[str], spec: ToolSpec
) -> bool:
    if any(fnmatchcase(spec.name, pattern) for pattern in patterns):
        return True
    for pattern in patterns:
        sources = _sources_named(revision, pattern)
        if _could_mean(spec, sources) and not await _matches_a_tool(catalog, revision, pattern):
            return True
    return False


def _sources_named(revision: Revision, pattern: str) -> list[str]:
    source, slash, _ = pattern.partition("/")
    return [name for name in source_names(revision.config) if slash and fnmatchcase(name, source)]


def _could_mean(spec: ToolSpec, sources: Collection[str]) -> bool:
    source, slash, _ = spec.name.partition("/")
    if sources:
        return bool(slash) and source in sources
    return spec.adapter != "builtin" and spec not in (READ_RESULT, SEARCH_TOOLS)


async def _matches_a_tool(catalog: Catalog, revision: Revision, pattern: str) -> bool:
    """Return whether any tool matches.

    Servers' lists are read from the database, since this process's copy may predate the called
    tool.
    """
    names = list(revision.tools)
    for source in _sources_named(revision, pattern):
        if source in revision.config.mcp:
            names += await catalog.listed_names(revision, source)
    return any(fnmatchcase(name, pattern) for name in names)
