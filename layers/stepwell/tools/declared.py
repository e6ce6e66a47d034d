"""The tools that a project's files declare. They are stored with its definitions, and versioned."""

import asyncio
from dataclasses import replace

from stepwell import plugins
from stepwell.errors import ProjectError, nearest
from stepwell.host import ToolRunner
from stepwell.project.config import Source
from stepwell.project.load import Project
from stepwell.tools import adapters, builtin
from stepwell.tools.a2a import remote_tool
from stepwell.tools.rest.openapi import Warn, api_tools
from stepwell.tools.spec import ToolSpec


async def declared_tools(host: ToolRunner, project: Project, warn: Warn) -> dict[str, ToolSpec]:
    """A project's own tool hides a built-in of the same name, so a new built-in breaks nobody."""
    specs = [*builtin.specs(), *await adapters.python_tools(host)]
    for name, api in project.config.apis.items():
        specs += await asyncio.to_thread(api_tools, project.root, name, api, warn)
    specs += [remote_tool(name, agent) for name, agent in project.config.a2a.items()]
    for name, source in project.config.sources.items():
        specs += await _from_plugin(name, source)
    return {spec.name: spec for spec in specs}


async def _from_plugin(name: str, source: Source) -> list[ToolSpec]:
    place, installed = f"stepwell.yaml: sources.{name}", plugins.names("adapters")
    if source.adapter not in installed:
        hint = nearest(source.adapter, installed)
        raise ProjectError(f"{place}.adapter: {source.adapter!r} is not installed. {hint}")
    try:
        specs = await plugins.load("adapters", source.adapter).tools(source.model_extra or {})
    except Exception as error:
        raise ProjectError(f"{place}: {error}") from error
    return [replace(spec, name=f"{name}/{spec.name}", adapter=source.adapter) for spec in specs]
