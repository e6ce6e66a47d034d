"""Finds the mistakes that a deploy would refuse, without a database or a model.

The inspection continues after each mistake, and omits those that only follow from another.
"""

import os
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from pydantic import ValidationError

from stepwell.errors import ProjectError, RequestError, StepwellError, nearest
from stepwell.evals import files as evals
from stepwell.guardrails.pipeline import check_declared
from stepwell.host import Host
from stepwell.project import mcp_json
from stepwell.project.config import Agent
from stepwell.project.load import Project, load_project, yaml_files
from stepwell.project.models import agent_models, settings_models, stage_names
from stepwell.project.naming import is_internal_strategy
from stepwell.project.prompts.folder import read_prompts
from stepwell.project.references import (
    Existing,
    code_tools_of,
    condition_problems,
    with_implied_tools,
)
from stepwell.project.sections import knowledge
from stepwell.project.yaml_files import read_yaml
from stepwell.redaction import remember_variable
from stepwell.runs.validation import choice_problems
from stepwell.service.triggers.checks import check_schedule
from stepwell.strategies.registry import Registry, Strategy
from stepwell.tools.code import with_code_tools
from stepwell.tools.kinds import declared_tools
from stepwell.tools.mcp.servers import close_servers, server_tools
from stepwell.tools.resolving import resolve_code
from stepwell_infra.cli.authoring.models import model_errors, model_warnings
from stepwell_infra.cli.authoring.problems import Level, Problem, located
from stepwell_infra.cli.project import enter_project
from stepwell_infra.local.toolbox import Toolbox

_ABOUT_TOOLS = ("idempotent: ", "tools: ", "approve: ", "tool_search.")


class _Findings:
    def __init__(self) -> None:
        self.messages: dict[str, Level] = {}

    def refuse(self, message: str) -> None:
        self.messages |= dict.fromkeys(message.split("\n"), "error")

    def warn(self, message: str) -> None:
        self.messages[message] = "warning"

    def withdraw(self, words: str) -> None:
        self.messages = {it: level for it, level in self.messages.items() if words not in it}

    @contextmanager
    def attempt(self, place: str = "") -> Iterator[None]:
        try:
            yield
        except (ProjectError, RequestError) as error:
            self.refuse(place + error.message)

    def concern(self, *files: str) -> bool:
        return any(it.startswith(files) for it, level in self.messages.items() if level == "error")


async def inspect_project(stage: str | None, *, servers: bool = False) -> list[Problem]:
    """Return the current project's problems, sorted by file and line."""
    findings = _Findings()
    with findings.attempt():
        enter_project()
    root = Path.cwd()
    with findings.attempt():
        project = load_project(root, stage, findings.attempt)
        await _Inspection(project, findings).make(stage)
        if servers:
            await _check_servers(project, findings)
    problems = [located(root, level, message) for message, level in findings.messages.items()]
    return sorted(problems, key=lambda it: (it.file or "", it.line or 0))


class _Inspection:
    def __init__(self, project: Project, findings: _Findings) -> None:
        self._project, self._findings = project, findings
        self._settings = yaml_files(project.root, "").get("stepwell", "")
        self._files = yaml_files(project.root, "agents")
        self._agents = {
            name: project.agents.get(name) or _valid_part(project.root, name, file)
            for name, file in self._files.items()
        }
        self._has_settings = not findings.concern("stepwell.", "The stage", mcp_json.FILE)
        self._has_skills = not findings.concern("skills/")
        self._tools: dict[str, dict[str, Any]] | None = None
        self._strategies: dict[str, Strategy] | None = None

    async def make(self, stage: str | None) -> None:
        await self._load_code()
        self._check_agents()
        self._check_cases()
        self._check_models(stage)
        if self._strategies is not None:
            self._check_choices({name: it.definition() for name, it in self._strategies.items()})
            with self._findings.attempt():
                root, warn = self._project.root, self._findings.warn
                read_prompts(root, self._agents, self._strategies, warn)
        for warning in (it for skill in self._project.skills.values() for it in skill.warnings):
            self._findings.warn(warning)
        if self._has_settings:
            self._check_bases()
        else:
            self._findings.withdraw("`channels` has no")

    async def _load_code(self) -> None:
        project, findings = self._project, self._findings
        async with _toolbox_alone(project.root) as host:
            with findings.attempt():
                self._strategies = Registry(project.root).latest
            is_resolved = await self._resolve_code(host)
            with findings.attempt():
                specs = await declared_tools(host, self._project, findings.warn)
                if is_resolved:
                    self._tools = {name: spec.parameters for name, spec in specs.items()}
            await self._check_guardrails(host)

    async def _resolve_code(self, host: Host) -> bool:
        """Import what the agents name as MODULE:NAME, and return whether all of it loaded."""
        failures = _Findings()
        with failures.attempt():
            project = replace(self._project, agents=self._agents)
            project = await resolve_code(host, project, failures.attempt)
            self._project, self._agents = project, project.agents
            if not failures.messages:
                self._agents = (await with_code_tools(host, project)).agents
        self._findings.messages |= failures.messages
        return not failures.messages

    async def _check_guardrails(self, host: Host) -> None:
        chosen = {self._files[name]: agent.guardrails for name, agent in self._agents.items()}
        for file, choices in {self._settings: self._project.config.guardrails, **chosen}.items():
            try:
                await check_declared(host, choices)
            except ProjectError as error:
                is_in_code = error.message.startswith("guardrails/")
                self._findings.refuse(error.message if is_in_code else f"{file}: {error.message}")

    def _check_agents(self) -> None:
        checks = {name: it.check for name, it in (self._strategies or {}).items()}
        config, skills = self._project.config, self._project.skills
        tools = self._tools or {}
        for problem in condition_problems(config.tenant_agents.approve or (), tools):
            self._findings.refuse(f"{self._settings}: tenant_agents.{problem}")
        existing = Existing(
            config, self._agents, tools, skills, checks, tools, code_tools_of(self._agents.values())
        )
        for name, agent in self._agents.items():
            for problem in filter(self._is_certain, existing.problems(agent)):
                self._findings.refuse(f"{self._files[name]}: {problem}")

    def _is_certain(self, problem: str) -> bool:
        """Return False if what seems to be missing may be in a file that failed to load."""
        return not (
            (self._tools is None and problem.startswith(_ABOUT_TOOLS))
            or (self._strategies is None and problem.startswith("strategy: "))
            or (not self._has_skills and problem.startswith("skills: "))
            or (not self._has_settings and "no MCP server is named" in problem)
        )

    def _check_choices(self, strategies: dict[str, Any]) -> None:
        config, agents = self._project.config, self._agents
        for name, agent in agents.items():
            if not self._findings.concern(f"{self._files[name]}: strategy"):
                for problem in choice_problems(agent.strategy, strategies, agents, agent.tools):
                    self._findings.refuse(f"{self._files[name]}: strategy: {problem}")
        public = {name: it for name, it in strategies.items() if not is_internal_strategy(name)}
        for name, schedule in config.schedules.items():
            with self._findings.attempt(f"{self._settings}: schedules.{name}."):
                check_schedule(name, schedule, config, agents, public)

    def _check_models(self, stage: str | None) -> None:
        """With no stage given, the models of every stage are checked."""
        project = replace(self._project, agents=self._agents)
        models = agent_models(project)
        if self._has_settings:
            for name in [stage] if stage else [None, *stage_names(project)]:
                models += settings_models(project, stage=name)
        for named in models:
            for error in model_errors(named):
                self._findings.refuse(error)
            for warning in model_warnings(named):
                self._findings.warn(warning)

    def _check_bases(self) -> None:
        """Warn about knowledge bases without documents. The API may still fill them."""
        folders = (it.name for it in (self._project.root / knowledge.FOLDER).glob("*/"))
        known = [*folders, *self._project.config.knowledge]
        for name, agent in self._agents.items():
            for base in (it for it in agent.knowledge if it not in known):
                doubt = f"the project has no documents for {base!r}. {nearest(base, known)}"
                self._findings.warn(f"{self._files[name]}: knowledge: {doubt}")

    def _check_cases(self) -> None:
        try:
            cases = evals.read_cases(self._project.root)
        except ProjectError as error:
            if error.message.startswith(evals.FOLDER):  # A project without cases is valid.
                self._findings.refuse(error.message)
            return
        for case in cases:
            # This is only a warning, because the agent may be created through the API.
            if case.agent and case.agent not in self._agents:
                hint = nearest(case.agent, self._agents)
                self._findings.warn(f"{case.place}: agent: no file has {case.agent!r}. {hint}")


async def _check_servers(project: Project, findings: _Findings) -> None:
    """Warn of each MCP server that can't be listed, and of each tool that is left out."""
    async with _toolbox_alone(project.root) as host:
        for source, server in project.config.mcp.items():
            if server.auth:  # Its credentials are kept in the database.
                findings.warn(f"MCP server {source!r} has `auth`. See `stepwell tools sources`.")
                continue
            try:
                await server_tools(
                    host, source, server, on_left_out=lambda tool: findings.warn(str(tool))
                )
            except StepwellError as error:
                findings.warn(error.message)
        await close_servers()


async def _secret(name: str) -> str | None:
    return remember_variable(name, os.environ.get(name))


def _valid_part(root: Path, name: str, file: str) -> Agent:
    """Load an agent from a file that has mistakes, leaving out the invalid keys."""
    with suppress(ProjectError, ValidationError):
        data = read_yaml(root, file) | {"name": name}
        try:
            Agent.model_validate(data)
        except ValidationError as invalid:
            wrong = {error["loc"][0] for error in invalid.errors()}
            wrong |= {"approve", "tool_search"} if "tools" in wrong else set()
            data = {key: value for key, value in data.items() if key not in wrong}
        return with_implied_tools(Agent.model_validate(data))
    return Agent(name=name)


@asynccontextmanager
async def _toolbox_alone(root: Path) -> AsyncIterator[Host]:
    """Yield a minimal host, which can only list the project's tools and guardrails."""
    with tempfile.TemporaryDirectory(prefix="stepwell-") as folder:
        toolbox = Toolbox(root, Path(folder, "toolbox.log"))
        try:
            await toolbox.start()
            yield cast(Host, SimpleNamespace(toolbox=toolbox.invoke, secret=_secret))
        finally:
            await toolbox.close()
