"""Imports the tools and agents that a project names as MODULE:NAME. Only the toolbox uses this.

A reference always comes from the project's files, or from the script that hosts the project. At
deploy it is stored in its tool's settings, and every agent then knows the tool by name alone. An
agent that is made through the API can therefore choose among tools, but never name a module.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeGuard

from pydantic import PydanticUserError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from stepwell.agent import Agent
from stepwell.errors import ProjectError
from stepwell.project.code import import_object, is_reference
from stepwell.text import Json
from stepwell.tools.python import PythonTool, as_tool


class ImportedTools:
    """The tools that references give. Each reference is imported when it is first needed."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._by_reference: dict[str, list[PythonTool]] = {}

    def by_name(self, reference: str) -> dict[str, PythonTool]:
        """Return the tool that a reference names, or the functions among an agent's tools."""
        return {tool.spec.name: tool for tool in self._tools_of(reference)}

    def describe(self, agents: Mapping[str, Json], listed: Mapping[str, PythonTool]) -> Json:
        """Describe what each agent's `tools` and `code` refer to, or say why that failed.

        `listed` has the tools that need no reference. A function is one tool however many agents
        name it, and two functions may not share a name.
        """
        taken = dict(listed)
        replies: Json = {}
        for name, wanted in agents.items():
            try:
                replies[name] = self._describe(wanted["tools"], wanted["code"], taken)
            except ProjectError as error:
                replies[name] = {"error": error.message}
        return replies

    def _describe(
        self, references: list[str], code: str | None, taken: dict[str, PythonTool]
    ) -> Json:
        found = import_object(self._root, code) if code else None
        settings, sources = None, references
        if code and isinstance(found, Agent):
            settings = _settings(found, self._tools_of(code))
            references = [*references, *filter(_is_named, found.tools or ())]
            sources = [*references, code]
        names = {reference: self._name_of(reference) for reference in references}
        specs = [spec for reference in sources for spec in self._new_specs(reference, taken)]
        return {"settings": settings, "names": names, "tools": specs}

    def _name_of(self, reference: str) -> str:
        if isinstance(import_object(self._root, reference), Agent):
            raise ProjectError(f"tools: {reference} is an agent. List its name under `agents`.")
        return next(iter(self.by_name(reference)))

    def _new_specs(self, reference: str, taken: dict[str, PythonTool]) -> Iterable[Json]:
        for tool in self._tools_of(reference):
            first = taken.setdefault(tool.spec.name, tool)
            if first is tool:
                yield asdict(replace(tool.spec, settings=tool.spec.settings | {"code": reference}))
            elif first.source != tool.source:
                raise ProjectError(
                    f"tools: two functions are named {tool.spec.name!r}, in "
                    f"{first.place(self._root)} and in {tool.place(self._root)}. "
                    'Rename one, or give it @tool(name="…").'
                )

    def _tools_of(self, reference: str) -> list[PythonTool]:
        if reference not in self._by_reference:
            found = import_object(self._root, reference)
            if isinstance(found, Agent):
                functions = [it for it in found.tools or () if not isinstance(it, str)]
                tools = [_tool(it, name=None, place="tools") for it in functions]
            else:
                name = reference.replace(":", ".").rpartition(".")[2]
                tools = [_tool(found, name=name, place=f"tools: {reference}")]
            self._by_reference[reference] = tools
        return self._by_reference[reference]


def _is_named(entry: object) -> TypeGuard[str]:
    return isinstance(entry, str) and is_reference(entry)


def _tool(function: Any, *, name: str | None, place: str) -> PythonTool:
    if not callable(function) or inspect.isclass(function):
        raise ProjectError(f"{place}: should be a function, not {type(function).__name__!r}.")
    return as_tool(function, name=name, place=place)


def _settings(agent: Agent[Any], tools: list[PythonTool]) -> Json:
    """Return an agent's settings as JSON, with each function replaced by its tool's name."""

    def named(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: named(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [named(item) for item in value]
        return _name_among(value, tools) if callable(value) else value

    try:
        settings: Json = to_jsonable_python(named(agent.settings()))
    except PydanticUserError as error:
        raise ProjectError(f"output: has no JSON form. {error.message.split('. ')[0]}.") from error
    except PydanticSerializationError as error:
        raise ProjectError(f"the agent has a setting that is not JSON. {error}.") from error
    return settings


def _name_among(function: Callable[..., Any], tools: Iterable[PythonTool]) -> str:
    for tool in tools:
        if tool.source == function:
            return tool.spec.name
    name = getattr(function, "__name__", type(function).__name__)
    raise ProjectError(f"the function {name} is in the agent's settings, but not among its tools.")
