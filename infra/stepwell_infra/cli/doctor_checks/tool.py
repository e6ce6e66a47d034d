"""Checks tool calls, by asking the agent to call an idempotent tool that needs no approval.

The API does not say which tools those are, so this check needs the project's files.
"""

import re
from contextlib import aclosing, redirect_stdout
from fnmatch import fnmatchcase
from io import StringIO

from stepwell.errors import ProjectError, StepwellError
from stepwell.project.config import Agent
from stepwell.project.load import load_project
from stepwell.text import Json
from stepwell.tools.python import load_tools
from stepwell.tools.spec import ToolSpec
from stepwell_infra.cli import terminal
from stepwell_infra.cli.doctor_checks.context import CheckContext, Skipped

# These match errors that the tool did not return itself: it was called wrongly, or it crashed.
_MISCALLED = re.compile(r"Invalid arguments|The arguments for ")
_BROKEN = re.compile(
    r"\w*(Error|Exception|Exit): |tools/|The project has no tool|There is no tool"
    r"|\S+ (gave no result|cannot be used)"
)


async def tool(context: CheckContext) -> str:
    spec = await _choose(context)
    prompt = (
        f"This is a health check. Call the tool {spec.name} once, with example arguments that you "
        "make up, and call no other. Then reply with the word OK."
    )
    run = await context.start(context.request(prompt))
    async with aclosing(context.client.runs.events(run.id)) as events:
        async for event in events:
            match event.type, event.data:
                case "tool.result", {"tool": spec.name}:
                    return _judge(event.data)
                case "tool.called", {"tool": other} if other != spec.name:
                    raise Skipped(f"The model chose {other}, so its run was cancelled.")
                case "decision.requested", _:
                    raise Skipped(f"{spec.name} needs approval in this deployment.")
                case "run.finished", {"error": {"message": why}}:
                    raise StepwellError(f"{run.id} failed: {why}")
    raise Skipped(f"The model did not call {spec.name}. Try again, or try another --agent.")


def _judge(result: Json) -> str:
    name, said = result["tool"], terminal.one_line(result["content"])
    if not result["is_error"]:
        return f"{name} ran."
    if _BROKEN.match(said):
        raise StepwellError(f"Read the toolbox function's log. {name} broke: {said}")
    if _MISCALLED.match(said):
        raise Skipped(f"The model called {name} wrongly: {said}")
    return f"{name} ran, and refused the made-up arguments: {said}"


async def _choose(context: CheckContext) -> ToolSpec:
    agent, specs = _read_project(context)
    if not (safe := [spec for spec in specs if _is_safe(spec, agent)]):
        raise Skipped(f"{agent.name} has no Python tool that is idempotent and needs no approval.")
    for spec in sorted(safe, key=lambda spec: len(spec.parameters.get("required", ()))):
        deployed = await context.items("v1/tools", query=spec.name, limit=1000)
        if any((it["name"], it["parameters"]) == (spec.name, spec.parameters) for it in deployed):
            return spec
    raise Skipped("The tools in this folder are not the ones that are deployed.")


def _read_project(context: CheckContext) -> tuple[Agent, list[ToolSpec]]:
    try:
        agents = load_project(context.root, context.stage).agents
        if context.agent not in agents:
            raise ProjectError(f"This project has no agent {context.agent!r}.")
        with redirect_stdout(StringIO()):
            return agents[context.agent], [
                found.spec for found in load_tools(context.root).values()
            ]
    except ProjectError as error:
        raise Skipped(f"Only the project's files say which tools are safe. {error}") from None


def _is_safe(spec: ToolSpec, agent: Agent) -> bool:
    def among(patterns: list[str]) -> bool:
        return any(fnmatchcase(spec.name, pattern) for pattern in patterns)

    is_free = spec.approval == "never" and not among(agent.approve)
    return spec.idempotent and is_free and among(agent.tools)
