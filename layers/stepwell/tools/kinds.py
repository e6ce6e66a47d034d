"""The registry of tool kinds. Each kind has an adapter, which lists its tools and invokes them.

A tool's `ToolSpec.adapter` names its kind. `adapter_for` finds Stepwell's own adapters, which are
listed in `BUILT_IN`, and those that installed packages add in the entry point group
`stepwell.adapters`. To add a built-in kind, write its package and give it a line in `BUILT_IN`.
The names are stored with each tool, so they must not change. If the kind adds a section of sources
to stepwell.yaml, with tools named `SOURCE/TOOL`, list it in `project.references.source_names` too.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol

from stepwell import plugins
from stepwell.errors import ProjectError, ToolError, Unavailable, nearest
from stepwell.host import ToolboxLost, ToolRunner
from stepwell.tools.auth.pausing import pausing_for_login
from stepwell.tools.invocation import Deployment, Invocation, Warn, run_inline
from stepwell.tools.spec import Outcome, ToolSpec

if TYPE_CHECKING:  # The loader imports YAML, which the `tool` function does not need to start.
    from stepwell.project.load import Project


class Adapter(Protocol):
    """What Stepwell needs from a kind of tool."""

    async def tools(self, deployment: Deployment) -> list[ToolSpec]:
        """List the tools of this kind that the project declares, or raise `ProjectError`."""

    async def invoke(self, call: Invocation) -> Outcome:
        """Make one attempt at a call, and return its result, or a request to pause or sleep.

        Raises:
            ToolError: The call failed, and the model is shown the message.
            Unavailable: The tool certainly did not start, so the call can be tried again.
            ToolboxLost: The tool may or may not have taken effect.
        """


@dataclass(frozen=True, kw_only=True)
class BuiltInAdapter:
    """An adapter whose two functions are named as `module:function`, as an entry point is.

    Entry points themselves won't do, because Lambda bundles hold Stepwell's source without its
    package metadata. Each function is imported when it is first needed, since the bundle that
    deploys a project and the bundle that calls its tools have different libraries.
    """

    lister: str | None = None
    invoker: str

    async def tools(self, deployment: Deployment) -> list[ToolSpec]:
        if self.lister is None:
            return []
        lister: Callable[[Deployment], Awaitable[list[ToolSpec]]] = await _import(self.lister)
        return await lister(deployment)

    async def invoke(self, call: Invocation) -> Outcome:
        invoker: Callable[[Invocation], Awaitable[Outcome]] = await _import(self.invoker)
        return await invoker(call)


@dataclass(frozen=True)
class InstalledAdapter:
    """A plug-in's adapter. It lists one entry of the project's `sources` at a time."""

    name: str

    async def tools(self, deployment: Deployment) -> list[ToolSpec]:
        specs: list[ToolSpec] = []
        for name, source in deployment.project.config.sources.items():
            if source.adapter != self.name:
                continue
            try:
                listed = await plugins.load("adapters", self.name).tools(source.model_extra or {})
            except Exception as error:
                raise ProjectError(f"stepwell.yaml: sources.{name}: {error}") from error
            specs += [replace(it, name=f"{name}/{it.name}", adapter=self.name) for it in listed]
        return specs

    async def invoke(self, call: Invocation) -> Outcome:
        async def run() -> object:
            try:
                return await plugins.load("adapters", self.name).invoke(call)
            except Unavailable as error:  # A plug-in may raise this after its side effect.
                raise ToolboxLost(error.message) from error

        return await run_inline(call, run)


# A later kind's tool hides an earlier one of the same name. "builtin" comes first, so that a new
# built-in tool never replaces a project's own.
BUILT_IN = {
    "builtin": BuiltInAdapter(
        lister="stepwell.tools.builtin:tools", invoker="stepwell.tools.builtin:invoke"
    ),
    "python": BuiltInAdapter(
        lister="stepwell.tools.toolbox:tools", invoker="stepwell.tools.toolbox:invoke"
    ),
    "rest": BuiltInAdapter(
        lister="stepwell.tools.rest.openapi:tools", invoker="stepwell.tools.rest.adapter:invoke"
    ),
    "a2a": BuiltInAdapter(
        lister="stepwell.tools.a2a:tools", invoker="stepwell.tools.a2a.adapter:invoke"
    ),
    # These kinds' tools change between deploys. The catalog asks MCP servers for theirs, agents
    # write created tools, and tenants add registered tools through the API. An agent's code names
    # its own as it runs.
    "code": BuiltInAdapter(invoker="stepwell.tools.code:invoke"),
    "mcp": BuiltInAdapter(invoker="stepwell.tools.mcp.adapter:invoke"),
    "created": BuiltInAdapter(invoker="stepwell.tools.sandbox:invoke"),
    "registered": BuiltInAdapter(invoker="stepwell.tools.registered.adapter:invoke"),
}
_imported: dict[str, Any] = {}


async def adapter_for(kind: str) -> Adapter:
    """Find a kind's adapter. A plug-in cannot replace a built-in kind."""
    if kind in BUILT_IN:
        return BUILT_IN[kind]
    if kind in await _installed_kinds():
        return InstalledAdapter(kind)
    raise ToolError(f"This tool needs the adapter {kind!r}, which is not installed.")


async def declared_tools(host: ToolRunner, project: "Project", warn: Warn) -> dict[str, ToolSpec]:
    """Ask every adapter for the project's tools, to be stored with its other definitions."""
    installed = await _installed_kinds()
    for name, source in project.config.sources.items():
        if source.adapter not in installed:
            raise ProjectError(
                f"stepwell.yaml: sources.{name}.adapter: {source.adapter!r} is not installed. "
                f"{nearest(source.adapter, installed)}"
            )
    deployment = Deployment(host=host, project=project, warn=warn)
    specs: list[ToolSpec] = []
    for kind in [*BUILT_IN, *installed]:
        adapter = await adapter_for(kind)
        specs += await adapter.tools(deployment)
    return {spec.name: spec for spec in specs}


async def invoke(call: Invocation) -> Outcome:
    """Call a tool through its kind's adapter. The call pauses if its user must log in first."""
    adapter = await adapter_for(call.spec.adapter)
    return await pausing_for_login(adapter.invoke, call)


async def _installed_kinds() -> list[str]:
    names = await asyncio.to_thread(plugins.names, "adapters")  # The first call reads the disk.
    return [name for name in names if name not in BUILT_IN]


async def _import(path: str) -> Any:
    """Import in a thread, so that the process's other calls go on meanwhile."""
    if path not in _imported:
        _imported[path] = await asyncio.to_thread(resolve_name, path)
    return _imported[path]
