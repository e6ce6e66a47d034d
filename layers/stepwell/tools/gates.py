"""Applies an agent's `approve` to a tool call: whether it needs approval, and from whom.

Every doubt counts as a need for approval. A pattern that matches no tool is misspelt, or its tool
was renamed, so it covers every tool that it could have meant: each tool of the source that it names
or, if it names no source, each tool except the built-in ones. A condition lets a call through only
if it is certainly false for the arguments that the tool will get.
"""

from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from stepwell.models.prompt.toolspecs import offer
from stepwell.project.references import code_tools_of, source_names
from stepwell.project.sections.approval import ApprovalRule, as_rules
from stepwell.store.definitions import Revision
from stepwell.text import Json
from stepwell.tools.catalog import Catalog
from stepwell.tools.results import READ_RESULT
from stepwell.tools.search.shown import SEARCH_TOOLS
from stepwell.tools.spec import ToolSpec


async def rules_for(
    catalog: Catalog, revision: Revision, approve: Iterable[str | ApprovalRule], spec: ToolSpec
) -> list[ApprovalRule]:
    """Return the entries of `approve` that cover the tool."""
    rules = []
    # An agent's code may offer a function under another name, which a deploy can't know.
    function = spec.settings.get("function") if spec.adapter == "code" else None
    suspected = spec.settings.get("could_be", ()) if spec.adapter == "code" else ()
    could_be = [name for name in suspected if name not in revision.tools]
    for rule in as_rules(approve):
        is_suspected = any(fnmatchcase(name, rule.tool) for name in could_be)
        if fnmatchcase(spec.name, rule.tool) or (function and fnmatchcase(function, rule.tool)):
            rules.append(rule)
        elif is_suspected or await _stands_in(catalog, revision, spec, rule.tool):
            # The condition was written for another tool's arguments.
            rules.append(rule.model_copy(update={"when": None}))
    return rules


def stored_rules(rules: Sequence[ApprovalRule]) -> list[Json] | None:
    """Return the value of a call's `rules` column."""
    if all(rule.is_plain for rule in rules):
        return None
    return [rule.model_dump(mode="json", exclude_none=True) for rule in dict.fromkeys(rules)]


def triggered(
    rules: Iterable[ApprovalRule], revision: Revision, spec: ToolSpec, arguments: Json
) -> list[ApprovalRule]:
    """Return those of a tool's rules that require approval for a call with these arguments."""
    return [it for it in rules if not it.when or _may_hold(it.when, revision, spec, arguments)]


def approvers_of(rules: Iterable[ApprovalRule]) -> list[list[str]]:
    """Return each rule's groups. Whoever approves must be in one group of each list."""
    return [list(groups) for groups in dict.fromkeys(rule.by for rule in rules if rule.by)]


def _may_hold(condition: str, revision: Revision, spec: ToolSpec, arguments: Json) -> bool:
    from stepwell.project.conditions import evaluate  # Jinja is slow to load.

    # An argument that the tool does not declare may be another spelling of one that it does.
    if arguments.keys() - offer(spec)["function"]["parameters"]["properties"].keys():
        return True
    return evaluate(condition, _unbound(revision, spec, arguments)) is not False


def _unbound(revision: Revision, spec: ToolSpec, arguments: Json) -> Json:
    """Return the arguments without those whose values come from `bind`, whatever the model sent."""
    if spec.adapter == "registered" and "bind" in spec.settings:
        # A manifest's `bind` is stored encrypted, but the schema's own properties omit its names.
        declared = spec.parameters.get("properties", {})
        return {name: value for name, value in arguments.items() if name in declared}
    source, slash, _ = spec.name.partition("/")
    settings = revision.config.mcp.get(source) or revision.config.apis.get(source)
    return dict(_without(settings.bind.arguments, arguments)) if slash and settings else arguments


def _without(names: Collection[str], value: Any) -> Any:
    """Remove these fields at every depth, since an API's bound fields may be inside its body."""
    if names and isinstance(value, dict):
        return {key: _without(names, inner) for key, inner in value.items() if key not in names}
    if names and isinstance(value, list):
        return [_without(names, item) for item in value]
    return value


async def _stands_in(catalog: Catalog, revision: Revision, spec: ToolSpec, pattern: str) -> bool:
    """Return whether the pattern matches no tool, and could have meant this one."""
    sources = _sources_named(revision, pattern)
    return _could_mean(spec, sources) and not await _matches_a_tool(catalog, revision, pattern)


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
    names = [*revision.tools, *code_tools_of(revision.file_agents.values())]
    for source in _sources_named(revision, pattern):
        if source in revision.config.mcp:
            names += await catalog.listed_parameters(revision, source)
    return any(fnmatchcase(name, pattern) for name in names)
