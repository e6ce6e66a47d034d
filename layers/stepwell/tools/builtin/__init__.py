"""Stepwell's own tools, and their adapter. An agent has one of these tools only if it names it.

They are declared with `@tool`, as a project's are, but they are async, run in the `tool` function,
and may take the `Invocation`. A deploy imports every module here, so a tool's module imports heavy
libraries only when the tool is called. A tool's module name is stored in its settings.
"""

from dataclasses import replace
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from stepwell.tools.invocation import Deployment, Invocation, run_inline
from stepwell.tools.python import PythonTool, tools_in
from stepwell.tools.spec import Outcome, ToolSpec


def specs() -> list[ToolSpec]:
    return [
        replace(tool.spec, adapter="builtin", settings={"module": module.name})
        for module in iter_modules(__path__)
        for tool in _declared_in(module.name).values()
    ]


async def tools(deployment: Deployment) -> list[ToolSpec]:
    return specs()


async def invoke(call: Invocation) -> Outcome:
    tool = _declared_in(call.spec.settings["module"])[call.spec.name]
    return await run_inline(call, lambda: tool.call(call.arguments, call))


@cache
def _declared_in(module: str) -> dict[str, PythonTool]:
    return {tool.spec.name: tool for tool in tools_in(import_module(f"{__name__}.{module}"))}
