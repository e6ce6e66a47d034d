"""At deploy, MCP servers are asked for their tools, and agents are held to what they answer.

What is amiss is a warning, since a server may change at any time. `gates` keeps such an agent safe.
"""

import asyncio
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from stepwell.errors import nearest
from stepwell.project.config import Agent, McpServer
from stepwell.store.definitions import Revision
from stepwell.tools.catalog import Catalog


async def list_servers(catalog: Catalog, revision: Revision) -> list[str]:
    """List those that are new, or whose code may be. Gives warnings."""
    servers = revision.config.mcp
    due = [
        it for it in servers if _is_own(servers[it]) or not await catalog.is_listed(revision, it)
    ]
    errors = await asyncio.gather(*(catalog.list_server(revision, it) for it in due))
    listed = {it: await catalog.listed_names(revision, it) for it in servers}
    misses = [miss for agent in revision.agents.values() for miss in _misses(agent, listed)]
    return [*filter(None, errors), *misses]


def _is_own(server: McpServer) -> bool:
    """Whether it runs a Python file of the project's."""
    return any(
        it.suffix == ".py" and not it.is_absolute() for it in map(PurePosixPath, server.args)
    )


def _misses(agent: Agent, listed: Mapping[str, list[str]]) -> Iterator[str]:
    for key, entries in (("tools", agent.tools), ("approve", agent.approve)):
        for entry in entries:
            source, slash, _ = entry.partition("/")
            names = listed.get(source) if slash else None
            if names and not any(fnmatchcase(name, entry) for name in names):
                problem = f"{key}: the server lists no {entry!r}. {nearest(entry, names)}"
                if key == "approve":
                    problem += f" Until it does, every tool of {source} needs approval."
                yield f"Agent {agent.name}: {problem}"
