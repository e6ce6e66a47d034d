"""Reads the settings of a project's `stepwell.Agent` objects, for the stack to provide for.

An agent's model and guardrails decide which layers and rights the functions get. Only importing the
agent shows them, so a local toolbox does that.
"""

import ast
import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import cast

from stepwell.host import ToolboxRunner
from stepwell.project.code import Sources, read_sources
from stepwell.project.load import Project
from stepwell.tools.resolving import resolve_code
from stepwell_infra.local.toolbox import Toolbox

_AGENT_NAMES = ("Agent", "agent", "*")  # The class, its module, and everything.


def with_python_agents(project: Project) -> Project:
    """Return the project with those agents' settings, and with each agent's `code` as it was.

    A project that has no `stepwell.Agent` is not imported, so its packages need not be installed.
    """
    if not any(agent.code for agent in project.agents.values()):
        return project
    sources = read_sources(project.root)
    if not any(map(uses_agent, sources.values())):
        return project
    with ThreadPoolExecutor(max_workers=1) as thread:  # The caller may have a running event loop.
        resolved = thread.submit(asyncio.run, _resolve(project, sources)).result()
    agents = {
        name: agent.model_copy(update={"code": project.agents[name].code})
        for name, agent in resolved.agents.items()
    }
    return replace(resolved, agents=agents)


def uses_agent(source: str) -> bool:
    """Whether a file, as `read_sources` gives it, refers to `stepwell.Agent` under any name."""
    if "stepwell" not in source:
        return False
    try:
        nodes = list(ast.walk(ast.parse(source.encode("latin-1"))))
    except (SyntaxError, ValueError):  # The stack's Python may be newer than this one.
        return "Agent" in source
    imported = [alias for it in nodes if isinstance(it, ast.Import) for alias in it.names]
    packages = {"stepwell"} | {alias.asname for alias in imported if alias.name == "stepwell"}
    for node in nodes:
        match node:
            case ast.alias(name="stepwell.agent") | ast.ImportFrom(module="stepwell.agent"):
                return True
            case ast.ImportFrom(module="stepwell", names=names):
                if any(alias.name in _AGENT_NAMES for alias in names):
                    return True
            case ast.Attribute(value=ast.Name(id=package), attr=name):
                if package in packages and name in _AGENT_NAMES:
                    return True
    return False


async def _resolve(project: Project, sources: Sources) -> Project:
    with tempfile.TemporaryDirectory(prefix="stepwell-") as folder:
        toolbox = Toolbox(project.root, Path(folder, "toolbox.log"))
        try:
            await toolbox.start(sources)
            host = cast(ToolboxRunner, SimpleNamespace(toolbox=toolbox.invoke))
            return await resolve_code(host, project)
        finally:
            await toolbox.close()
