"""Routes for prompts. They change a tenant's own, and never the project's files."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool

from stepwell.errors import NotFound, RequestError, nearest
from stepwell.project.prompts.prompt import MAX_CHARACTERS, Origin, Prompt, prompt_id
from stepwell.project.sections.agent import check_prompt_name
from stepwell.project.validation_errors import TemplateProblem
from stepwell.store import prompts
from stepwell.store.database import Scope
from stepwell.store.definitions import Revision
from stepwell.store.pages import Page
from stepwell.store.prompts import PromptVersion
from stepwell.text import clean
from stepwell_functions.api.auth import KeyedRoute
from stepwell_functions.api.dependencies import Admin

router = APIRouter(route_class=KeyedRoute, tags=["prompts"])
Template = Annotated[str, Field(max_length=MAX_CHARACTERS), AfterValidator(clean)]


class NewPrompt(BaseModel):
    model_config = ConfigDict(extra="forbid")

    template: Template
    draft: StrictBool = Field(False, description="Store it without making it live.")


class SentPrompt(PromptVersion):
    variables: list[str] = Field(description="The variables that the template reads.")


class PromptRollback(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int
    origin: Origin = "tenant"


class Preview(BaseModel):
    model_config = ConfigDict(extra="forbid")

    variables: dict[str, Any] = {}
    template: Template | None = Field(
        None, description="A template to try instead of the live one."
    )


class Rendered(BaseModel):
    text: str


@dataclass(frozen=True)
class _Target:
    """The prompt that a request is about."""

    scope: Scope
    revision: Revision
    name: str
    agent: str
    strategy: str

    @property
    def id(self) -> str:
        return prompt_id(self.name, self.agent, self.strategy)

    def live(self) -> Prompt:
        _require("agent", self.agent, self.revision.agents)
        _require("strategy", self.strategy, self.revision.strategies)
        agent = self.revision.agents.get(self.agent)
        strategy = agent.strategy.name if agent else self.strategy
        if found := self.revision.prompts.find(self.name, self.agent, strategy):
            return found
        raise self.missing()

    def missing(self) -> NotFound:
        return NotFound(self.revision.prompts.missing(self.name), code="prompt_not_found")


def _require(kind: str, name: str, known: Collection[str]) -> None:
    """Refuse an unknown agent or strategy.

    A misspelt name would otherwise be shown the general prompt, as if it had no override.
    """
    if name and name not in known:
        problem = f"No {kind} is named {name!r}. {nearest(name, known)}"
        raise NotFound(problem, code="prompt_not_found")


async def _target(
    ctx: Admin,
    name: Annotated[str, Path(), AfterValidator(check_prompt_name)],
    agent: Annotated[str, Query(description="For this agent alone.")] = "",
    strategy: Annotated[str, Query(description="For this strategy alone.")] = "",
) -> _Target:
    if agent and strategy:
        raise RequestError("A prompt is for an agent or for a strategy. Name only one.")
    revision = await ctx.platform.definitions.latest((scope := ctx.scope()).name)
    return _Target(scope, revision, name, agent, strategy)


Target = Annotated[_Target, Depends(_target)]


@router.get("/prompts")
async def list_prompts(ctx: Admin) -> Page[Prompt]:
    """List the live version of each prompt, by name."""
    revision = await ctx.platform.definitions.latest(ctx.scope().name)
    return Page(sorted(revision.prompts.by_id.values(), key=lambda it: (it.name, it.id)))


@router.get("/prompts/{name}")
async def get_prompt(target: Target) -> Prompt:
    """Get the prompt that a new run would use."""
    return target.live()


@router.put("/prompts/{name}")
async def put_prompt(
    target: Target,
    body: NewPrompt,
    dry_run: Annotated[bool, Query(description="Only check it. Its `version` is 0.")] = False,
) -> SentPrompt:
    """Store a new version of the tenant's prompt. Runs in progress keep their version."""
    prompt, draft = Prompt(target.id, body.template, "tenant"), body.draft
    if dry_run:
        await prompts.check_sent(target.revision, prompt)
        sent = PromptVersion(**vars(prompt), draft=draft, created_at=datetime.now(UTC))
    else:
        sent = await prompts.put(
            target.scope, target.revision, target.id, body.template, draft=draft
        )
    return SentPrompt(**dict(sent), variables=sorted(await asyncio.to_thread(prompt.variables)))


@router.delete("/prompts/{name}")
async def remove_prompt(target: Target) -> Prompt:
    """Remove the tenant's prompt, so that the prompt which it overrode applies again.

    The removed prompt's versions are kept.
    """
    return await prompts.remove(target.scope, target.revision, target.id)


@router.get("/prompts/{name}/versions")
async def list_prompt_versions(target: Target) -> Page[PromptVersion]:
    """List a prompt's tenant, project and built-in versions, newest first."""
    if not (versions := await prompts.history(target.scope, target.id)):
        raise target.missing()
    return Page(versions)


@router.post("/prompts/{name}/rollback")
async def roll_back_prompt(target: Target, body: PromptRollback) -> PromptVersion:
    """Store a copy of an earlier version, or of a draft, as the tenant's live prompt."""
    chosen = await prompts.stored(target.scope, target.id, body.version, body.origin)
    return await prompts.put(target.scope, target.revision, target.id, chosen.template)


@router.post("/prompts/{name}/preview")
async def preview_prompt(target: Target, body: Preview) -> Rendered:
    """Render a prompt with these variables. Nothing is stored, and no model is called."""
    if body.template is None:
        prompt = target.live()
    else:
        await prompts.check_sent(
            target.revision, prompt := Prompt(target.id, body.template, "tenant")
        )
    try:
        # The variables come from a caller, so even a built-in prompt is rendered under the limits
        # for tenants' prompts.
        bounded = Prompt(prompt.id, prompt.template, "tenant")
        return Rendered(text=await asyncio.to_thread(bounded.render, body.variables))
    except TemplateProblem as template_error:
        raise RequestError(template_error.within(prompt.id), code="invalid_prompt") from None
