"""What an agent refers to: tools, skills, resources, strategies and other agents.

This module checks that they exist, for agents from files and from the API alike. It also names the
tools that an agent gets from its sub-agents and its other settings.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import filter as filter_names
from fnmatch import fnmatchcase
from typing import Any

from stepwell.errors import StepwellError, nearest
from stepwell.project.config import Agent, McpServer, ProjectConfig, logs_in_each_user
from stepwell.project.sections.agent import MEMORY_TOOLS
from stepwell.project.sections.approval import ApprovalRule, as_rules, patterns_of
from stepwell.project.sections.knowledge import SEARCH_KNOWLEDGE
from stepwell.project.sections.network import REGISTERED
from stepwell.project.skills import READ_SKILL
from stepwell.text import Json

# Maps a strategy's name to a function that raises StepwellError for invalid parameters.
Strategies = Mapping[str, Callable[[dict[str, Any]], object]]
_UNLISTED = "If the code gets that tool from a library or a server, list it under code_tools."


@dataclass(frozen=True)
class Existing:
    """Everything that an agent may name."""

    config: ProjectConfig
    agents: Collection[str]
    # MCP servers' tools are not included, since they are unknown until the servers run.
    tools: Collection[str]
    skills: Collection[str]
    strategies: Strategies
    parameters: Mapping[str, Json] = field(default_factory=dict)  # Each tool's JSON Schema.
    code_tools: Collection[str] = ()  # The known tools of every agent's `code`.

    def problems(self, agent: Agent) -> Iterator[str]:
        own = self.code_tools if may_delegate(agent) else agent.code_tools
        others = [rule for rule in as_rules(agent.approve) if not filter_names(own, rule.tool)]
        listed = agent.model_copy(update={"approve": others})
        for problem in _tool_problems(listed, self.tools, source_names(self.config)):
            is_in_doubt = agent.code and problem.startswith("approve: ")
            yield f"{problem} {_UNLISTED}" if is_in_doubt else problem
        yield from _code_problems(agent)
        yield from condition_problems(agent.approve, self.parameters)
        yield from _resource_problems(agent, self.config.mcp)
        yield from _skill_problems(agent, self.skills)
        yield from _operation_problems(agent, self.tools, [*self.config.apis, *self.config.a2a])
        yield from _strategy_problems(agent, self.strategies)
        yield from subagent_problems(agent, self.agents, self.tools)


def code_tools_of(agents: Iterable[Agent]) -> list[str]:
    return [name for agent in agents for name in agent.code_tools]


def _code_problems(agent: Agent) -> Iterator[str]:
    if not agent.code:
        for key in ("code_tools", "idempotent", "tool_timeout"):
            if getattr(agent, key) != Agent.model_fields[key].default:
                yield f"{key}: applies only to the tools of an agent that has `code`."
        return
    if agent.strategy.name != "react":
        yield "strategy: an agent's `code` takes the place of a strategy. Keep one."
    if agent.handoffs:
        yield "handoffs: an agent that has `code` can't hand over. Use its framework's handoffs."
    for entry in agent.idempotent:
        if not filter_names(agent.code_tools, entry):
            yield f"idempotent: no tool is named {entry!r}. {_UNLISTED}"


def gate_problems(config: ProjectConfig, tools: Collection[str]) -> Iterator[str]:
    """Yield a problem for each pattern in `tenant_agents.approve` that can match no tool."""
    for entry in patterns_of(config.tenant_agents.approve or ()):
        if problem := _unknown_tool(entry, tools, source_names(config)):
            yield f"tenant_agents.approve: {problem}"


def condition_problems(
    approve: Iterable[str | ApprovalRule], parameters: Mapping[str, Json]
) -> Iterator[str]:
    """Yield a problem for each argument that a rule's condition reads and its tool lacks."""
    for rule in as_rules(approve):
        for problem in rule.unknown_arguments(parameters):
            yield f"approve: {problem}"


def source_names(config: ProjectConfig) -> list[str]:
    return [*config.mcp, *config.sources, *config.apis, *config.a2a, REGISTERED, "created"]


def _tool_problems(agent: Agent, tools: Collection[str], sources: Collection[str]) -> Iterator[str]:
    for entry in agent.tools:
        if problem := _unknown_tool(entry, tools, sources):
            yield f"tools: {problem}"
    for entry in agent.tool_search.always:
        if not any(_overlap(entry, own, tools) for own in agent.tools):
            hint = nearest(entry, agent.tools)
            yield f"tool_search.always: {entry!r} is not among its tools. {hint}"
    for entry in patterns_of(agent.approve):
        if problem := _unknown_tool(entry, tools, sources):
            yield f"approve: {problem}"
        elif not may_delegate(agent) and not any(_overlap(entry, it, tools) for it in agent.tools):
            yield f"approve: {entry!r} is not among its tools. {nearest(entry, agent.tools)}"


def _operation_problems(
    agent: Agent, tools: Collection[str], apis: Collection[str]
) -> Iterator[str]:
    for key, entries in (("tools", agent.tools), ("approve", patterns_of(agent.approve))):
        for entry in entries:
            source, slash, _ = entry.partition("/")
            if slash and source in apis and not any(fnmatchcase(it, entry) for it in tools):
                yield f"{key}: no usable operation matches {entry!r}. {nearest(entry, tools)}"


def _unknown_tool(entry: str, tools: Collection[str], sources: Collection[str]) -> str | None:
    source, slash, _ = entry.partition("/")
    if entry == "*" or any(fnmatchcase(name, source) for name in (sources if slash else tools)):
        return None
    if slash:
        return f"{entry!r}: no MCP server is named {source!r}. {nearest(source, sources)}"
    known = [*tools, *(f"{name}/*" for name in sources)]
    return f"no tool is named {entry!r}. {nearest(entry, known)}"


def _overlap(one: str, other: str, tools: Collection[str]) -> bool:
    """Whether a tool could match both patterns. A server's tools are unknown until it runs."""
    if "*" in (one, other):
        return True
    if "/" in one and "/" in other:
        return all(map(_could_agree, one.split("/", 1), other.split("/", 1)))
    return any(fnmatchcase(name, one) and fnmatchcase(name, other) for name in tools)


def _could_agree(one: str, other: str) -> bool:
    both_patterns = all(set(text) & set("*?[") for text in (one, other))
    return both_patterns or fnmatchcase(one, other) or fnmatchcase(other, one)


def _resource_problems(agent: Agent, servers: Mapping[str, McpServer]) -> Iterator[str]:
    for entry in agent.resources:
        source, _, uri = entry.partition("/")
        if ":" not in uri or (source not in servers and ":" in source):
            yield f"resources: {entry!r} should be SOURCE/URI, such as docs/file:///faq.md."
        elif source not in servers:
            yield f"resources: no MCP server is named {source!r}. {nearest(source, servers)}"
        elif servers[source].bind.headers or logs_in_each_user(servers[source].auth):
            yield (
                f"resources: {source} tells its callers apart, but an attached resource is "
                f"the same for all. Give the agent {source}/read_resource instead."
            )


def _skill_problems(agent: Agent, skills: Collection[str]) -> Iterator[str]:
    for entry in agent.skills:
        if entry != "*" and not any(fnmatchcase(name, entry) for name in skills):
            yield f"skills: no skill is named {entry!r}. {nearest(entry, skills)}"


def _strategy_problems(agent: Agent, strategies: Strategies) -> Iterator[str]:
    name = agent.strategy.name
    if name not in strategies:
        yield f"strategy: no strategy is named {name!r}. {nearest(name, strategies)}"
        return
    try:
        strategies[name](agent.strategy.parameters)
    except StepwellError as error:
        yield f"strategy: {error.message}"


def consulted(agent: Agent) -> dict[str, str]:
    """Map the name of each `ask_` tool to the agent that it consults."""
    return {f"ask_{name}": name for name in agent.agents}


def successors(agent: Agent) -> dict[str, str]:
    """Map the name of each `transfer_to_` tool to the agent that it hands over to."""
    return {f"transfer_to_{name}": name for name in agent.handoffs}


def may_delegate(agent: Agent) -> bool:
    return bool(agent.agents or agent.handoffs) or agent.strategy.name != "react"


def subagent_problems(
    agent: Agent, agents: Collection[str], tools: Collection[str]
) -> Iterator[str]:
    for key, named in (("agents", consulted(agent)), ("handoffs", successors(agent))):
        for tool, name in named.items():
            if name not in agents:
                yield f"{key}: no agent is named {name!r}. {nearest(name, agents)}"
            elif tool in tools:
                yield f"{key}: {name!r} would hide the tool {tool}. Rename one."
    if agent.name in agent.handoffs:
        yield "handoffs: an agent can't hand over to itself."


def implied_tools(agent: Agent) -> list[str]:
    """Return the built-in tools that come with the agent's knowledge, memory and skills."""
    return [
        *([SEARCH_KNOWLEDGE] if agent.knowledge else ()),
        *(MEMORY_TOOLS if agent.memory and agent.memory.tools else ()),
        *([READ_SKILL] if agent.skills else ()),
    ]


def with_implied_tools(agent: Agent) -> Agent:
    missing = [tool for tool in implied_tools(agent) if tool not in agent.tools]
    return agent.model_copy(update={"tools": [*agent.tools, *missing]})
