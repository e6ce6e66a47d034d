"""Completes a project with the tools and agents that its files name as MODULE:NAME.

The toolbox imports them and answers with data, so the project's code never runs beside the
database.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from stepwell.errors import ProjectError
from stepwell.host import ToolboxLost, ToolboxRunner
from stepwell.project.code import is_reference
from stepwell.project.config import Agent
from stepwell.project.load import Project, place_of, yaml_files
from stepwell.project.references import with_implied_tools
from stepwell.project.sections.notify import unknown_channels
from stepwell.project.validation_errors import validated
from stepwell.project.yaml_files import read_yaml
from stepwell.text import Json
from stepwell.tools.toolbox import LOAD_SECONDS, ask_toolbox


async def resolve_code(
    host: ToolboxRunner,
    project: Project,
    attempt: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Project:
    """Return the project with its references replaced by what they name.

    A tool's reference becomes the tool's name, and a `stepwell.Agent` becomes an agent like any
    other. Another framework's agent keeps its `code`. Each agent is completed inside
    `with attempt()`, as in `load_project`.
    """
    wanted = {
        name: {"tools": list(filter(is_reference, agent.tools)), "code": agent.code}
        for name, agent in project.agents.items()
        if agent.code or any(map(is_reference, agent.tools))
    }
    if not wanted:
        return project
    try:
        reply = await ask_toolbox(host, {"action": "resolve", "agents": wanted}, LOAD_SECONDS)
    except ToolboxLost as lost:
        raise ProjectError(f"The code that agents/ names could not be loaded: {lost}") from None
    files = yaml_files(project.root, "agents")
    agents = dict(project.agents)
    tools: dict[str, Json] = {}
    for name, found in reply["agents"].items():
        with attempt():
            place = place_of(name, files)
            if "error" in found:
                raise ProjectError(f"{place}: {found['error']}")
            tools |= {spec["name"]: spec for spec in found["tools"]}
            agent = agents[name]
            if found["settings"] is not None:
                written = read_yaml(project.root, files[name]) if name in files else {}
                agent = _merged(name, written, found["settings"], place)
                for problem in unknown_channels(agent.notify, project.config.channels):
                    raise ProjectError(f"{place}: {problem}")
            agents[name] = _with_names(agent, found["names"])
    return replace(project, agents=agents, imported_tools=tools)


def _merged(name: str, written: Json, settings: Json, place: str) -> Agent:
    """Join the keys of an agent's file to those of its `stepwell.Agent`.

    Neither overrides the other, since a lost `approve` or `limits` would go unnoticed.
    """
    if settings.get("name", name) != name:
        raise ProjectError(
            f"{place}: code: the agent is named {settings['name']!r} in Python. "
            "Remove that name, or rename the file."
        )
    for key in sorted(written.keys() & settings.keys() - {"name"}):
        raise ProjectError(f"{place}: {key}: is also set in {written['code']}. Keep one.")
    data = written | settings | {"name": name}
    data.pop("code", None)
    return with_implied_tools(validated(Agent, data, place))


def _with_names(agent: Agent, names: Mapping[str, str]) -> Agent:
    """Put each tool's name wherever the agent has the tool's reference."""

    def named(entry: Any) -> Any:
        if isinstance(entry, str):
            return names.get(entry, entry)
        return entry.model_copy(update={"tool": named(entry.tool)})

    always = [named(entry) for entry in agent.tool_search.always]
    changes = {
        "tools": list(dict.fromkeys(map(named, agent.tools))),
        "approve": [named(entry) for entry in agent.approve],
        "tool_search": agent.tool_search.model_copy(update={"always": always}),
    }
    return agent.model_copy(update=changes)
