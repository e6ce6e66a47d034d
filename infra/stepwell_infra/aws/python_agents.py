"""Reads the settings of a project's `stepwell.Agent` objects, for the stack to provide for.

An agent's model and guardrails decide which layers and rights the functions get. Only importing the
agent shows them, so a local toolbox does that.
"""

import asyncio
import re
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

_USES_AGENT = re.compile(
    r"\bstepwell\.[aA]gent\b|\bimport stepwell as\b"
    r"|\bfrom stepwell import (?:\*|(?:\([^)]*|.*)\bAgent\b)"
)


def with_python_agents(project: Project) -> Project:
    """Return the project with those agents' settings, and with each agent's `code` as it was.

    A project that has no `stepwell.Agent` is not imported, so its packages need not be installed.
    """
    if not any(agent.code for agent in project.agents.values()):
        return project
    sources = read_sources(project.root)
    if not any(map(_USES_AGENT.search, sources.values())):
        return project
    with ThreadPoolExecutor(max_workers=1) as thread:  # The caller may have a running event loop.
        resolved = thread.submit(asyncio.run, _resolve(project, sources)).result()
    agents = {
        name: agent.model_copy(update={"code": project.agents[name].code})
        for name, agent in resolved.agents.items()
    }
    return replace(resolved, agents=agents)


async def _resolve(project: Project, sources: Sources) -> Project:
    with tempfile.TemporaryDirectory(prefix="stepwell-") as folder:
        toolbox = Toolbox(project.root, Path(folder, "toolbox.log"))
        try:
            await toolbox.start(sources)
            host = cast(ToolboxRunner, SimpleNamespace(toolbox=toolbox.invoke))
            return await resolve_code(host, project)
        finally:
            await toolbox.close()
