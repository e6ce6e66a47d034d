"""The agents that a tenant defines through the API. Each change is a version, and deploys keep
them.

A change is checked under the lock that publishes it. So two changes at once cannot leave one agent
naming another that does not exist.
"""

import asyncio
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from stepwell.errors import Conflict, Forbidden, NotFound, RequestError
from stepwell.project.config import Agent
from stepwell.project.prompts.checks import check
from stepwell.project.prompts.prompt import BUILTIN
from stepwell.project.references import Existing, Strategies, code_tools_of, subagent_problems
from stepwell.project.sections.notify import check_channels
from stepwell.project.tenant_policy import TenantPolicy, as_tenants_see
from stepwell.project.validation_errors import TemplateProblem, describe_errors
from stepwell.runs.validation import choice_problems
from stepwell.store.database import Scope
from stepwell.store.definitions import Revision, locked_revision, origin_of, publish

Origin = Literal["project", "tenant"]
Checks = Callable[[Revision], Strategies]

_MOST_PROBLEMS = 20
_SCHEDULES = "SELECT name FROM schedules WHERE tenant = current_tenant() AND body ->> 'agent' = %s"
_VERSIONS = """
    SELECT tenant, name, version, body, created_at FROM definitions
    WHERE kind = 'agent' AND name = %s ORDER BY revision DESC
"""


class AgentVersion(BaseModel):
    name: str
    origin: Origin
    version: int
    definition: dict[str, Any] | None = Field(description="Null where the agent was removed.")
    created_at: datetime


def parse(name: str, document: dict[str, Any]) -> Agent:
    if document.get("name", name) != name:
        raise _invalid([f"name: is {name!r} in the path. Remove this key, or change the path."])
    try:
        return Agent.model_validate({**document, "name": name})
    except ValidationError as invalid:
        raise _invalid(list(describe_errors(Agent, invalid))) from None


def body_of(agent: Agent) -> dict[str, Any]:
    return agent.stored()


async def check_sent(revision: Revision, agent: Agent, checks: Checks) -> Agent:
    """Raise unless the agent may be stored. Return it as it would run, under the tenant policy."""
    return await asyncio.to_thread(_checked, revision, agent, checks)


async def put(scope: Scope, agent: Agent, checks: Checks) -> Revision:
    """Store the agent, and return the resulting revision. An unchanged agent keeps its version."""
    async with scope.transaction() as tx:
        await check_sent(await locked_revision(tx), agent, checks)
        await publish(tx, {("agent", agent.name): body_of(agent)}, keep_others=True)
        return await locked_revision(tx)


async def remove(scope: Scope, name: str) -> Revision:
    """Remove a tenant's agent, unless something names it. Return the last revision that had it."""
    async with scope.transaction() as tx:
        revision = await locked_revision(tx)
        if name not in revision.own_agents:
            problem = f"This tenant has no agent {name!r} of its own. A file's goes with its file."
            raise NotFound(problem, code="agent_not_found")
        if name not in revision.file_agents and (users := await _dependents(tx, revision, name)):
            problem = f"{name!r} is named by {', '.join(users)}. Change or remove them first."
            raise Conflict(problem, code="agent_in_use")
        await publish(tx, {("agent", name): None}, keep_others=True)
        return revision


async def history(scope: Scope, name: str) -> list[AgentVersion]:
    """Return the tenant's and the project's versions of the agent, newest first."""
    return [
        AgentVersion.model_validate(
            row
            | {"origin": origin_of(row), "definition": row["body"] and as_tenants_see(row["body"])}
        )
        for row in await scope.rows(_VERSIONS, name)
    ]


async def stored(scope: Scope, name: str, version: int, origin: Origin) -> Agent:
    """Return one version of the agent."""
    for it in await history(scope, name):
        if (it.origin, it.version) == (origin, version) and it.definition:
            return parse(name, it.definition)
    problem = f"The agent {name!r} has no {origin} version {version} with a definition."
    raise NotFound(problem, code="agent_not_found")


def _checked(revision: Revision, agent: Agent, checks: Checks) -> Agent:
    _check_room(revision, agent.name)
    check_channels(agent.notify, revision.config.channels, revision.tenant)
    policy = TenantPolicy(revision.config, revision.file_agents, revision.tools)
    confined = policy.confine(agent)
    # Check the agent as it was sent, since the policy could drop or hide a mistake.
    asked = agent.model_copy(update={"tools": list(dict.fromkeys(agent.tools + confined.tools))})
    names = {*revision.agents, agent.name}
    tools = {name: spec["parameters"] for name, spec in revision.tools.items()}
    existing = Existing(
        revision.config,
        names,
        tools,
        revision.skills,
        checks(revision),
        tools,
        code_tools_of(revision.file_agents.values()),
    )
    problems = [*existing.problems(asked), *_prompt_problems(revision, asked)]
    if problems := problems or list(_naming_problems(revision, asked, names)):
        raise _invalid(problems)
    if excesses := list(policy.excesses(agent))[:_MOST_PROBLEMS]:
        raise Forbidden("\n".join(excesses), code="not_offered")
    return confined


def _check_room(revision: Revision, name: str) -> None:
    if name not in revision.agents and not re.fullmatch(r"[A-Za-z0-9][\w-]{0,49}", name, re.ASCII):
        raise _invalid(["name: should be up to 50 letters, digits, _ and -, with no .yaml."])
    most = revision.config.tenant_agents.most
    if name not in revision.own_agents and len(revision.own_agents) >= most:
        problem = f"The project's tenant_agents.most allows a tenant {most} agents of its own."
        raise Forbidden(problem, code="not_offered")


def _prompt_problems(revision: Revision, agent: Agent) -> Iterator[str]:
    if not agent.prompt:
        return
    name, prompts = agent.prompt.name, revision.prompts
    if BUILTIN + name in prompts.by_id:
        yield f"prompt: {name!r} is the name of a built-in prompt. Choose another."
    elif not (prompt := prompts.find(name, agent.name, agent.strategy.name)):
        yield f"prompt: {prompts.missing(name)}"
    else:
        try:
            check(prompt, prompts, {agent.name: agent}, revision.strategies)
        except TemplateProblem as error:
            yield f"prompt: {error.within(prompt.id)}"


def _naming_problems(revision: Revision, agent: Agent, names: set[str]) -> Iterator[str]:
    if agent.strategy.name in revision.strategies:
        for problem in choice_problems(agent.strategy, revision.strategies, names, agent.tools):
            yield f"strategy: {problem}"


async def _dependents(tx: Scope, revision: Revision, name: str) -> list[str]:
    """Return the agents and schedules that name this agent."""
    now, count = set(revision.agents), partial(_count_unknown, revision)
    others = (agent for agent in revision.own_agents.values() if agent.name != name)
    agents = [it.name for it in others if count(it, now - {name}) > count(it, now)]
    schedules = await tx.rows(_SCHEDULES, name)
    return [*agents, *(f"the schedule {row['name']}" for row in schedules)]


def _count_unknown(revision: Revision, agent: Agent, names: set[str]) -> int:
    return len([*subagent_problems(agent, names, ()), *_naming_problems(revision, agent, names)])


def _invalid(problems: list[str]) -> RequestError:
    lines = (problem[:500] for problem in problems[:_MOST_PROBLEMS])
    return RequestError("\n".join(lines), code="invalid_agent")
