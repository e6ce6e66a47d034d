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
    variables: list[str] = Field(description="Those that its template reads.")


class PromptRollback(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int
    origin: Origin = "tenant"


class Preview(BaseModel):
    model_config = ConfigDict(extra="forbid")

    variables: dict[str, Any] = {}
    template: Template | None = Field(None, description="One to try, in place of the live one.")


class Rendered(BaseModel):
    text: str


@dataclass(frozen=True)
class _Place:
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
    """Or a misspelt name would be shown the broader prompt, as if it had no override."""
    if name and name not in known:
        problem = f"No {kind} is named {name!r}. {nearest(name, known)}"
        raise NotFound(problem, code="prompt_not_found")


async def _place(
    visit: Admin,
    name: Annotated[str, Path(), AfterValidator(check_prompt_name)],
    agent: Annotated[str, Query(description="For this agent alone.")] = "",
    strategy: Annotated[str, Query(description="For this strategy alone.")] = "",
) -> _Place:
    if agent and strategy:
        raise RequestError("A prompt is for an agent or for a strategy. Name only one.")
    revision = await visit.platform.definitions.latest((scope := visit.scope()).name)
    return _Place(scope, revision, name, agent, strategy)


Place = Annotated[_Place, Depends(_place)]


@router.get("/prompts")
async def list_prompts(visit: Admin) -> Page[Prompt]:
    """The live version of each, by name."""
    revision = await visit.platform.definitions.latest(visit.scope().name)
    return Page(sorted(revision.prompts.by_id.values(), key=lambda it: (it.name, it.id)))


@router.get("/prompts/{name}")
async def get_prompt(place: Place) -> Prompt:
    """The one that a new run would use."""
    return place.live()


@router.put("/prompts/{name}")
async def put_prompt(
    place: Place,
    body: NewPrompt,
    dry_run: Annotated[bool, Query(description="Only check it. Its `version` is 0.")] = False,
) -> SentPrompt:
    """Store a new version of the tenant's own. Runs that are under way keep theirs."""
    prompt, draft = Prompt(place.id, body.template, "tenant"), body.draft
    if dry_run:
        await prompts.check_sent(place.revision, prompt)
        sent = PromptVersion(**vars(prompt), draft=draft, created_at=datetime.now(UTC))
    else:
        sent = await prompts.put(place.scope, place.revision, place.id, body.template, draft=draft)
    return SentPrompt(**dict(sent), variables=sorted(await asyncio.to_thread(prompt.variables)))


@router.delete("/prompts/{name}")
async def remove_prompt(place: Place) -> Prompt:
    """Remove the tenant's own, so that what it hid applies again. Its versions are kept."""
    return await prompts.remove(place.scope, place.revision, place.id)


@router.get("/prompts/{name}/versions")
async def list_prompt_versions(place: Place) -> Page[PromptVersion]:
    """The tenant's, the project's and the built-in ones, newest first."""
    if not (versions := await prompts.history(place.scope, place.id)):
        raise place.missing()
    return Page(versions)


@router.post("/prompts/{name}/rollback")
async def roll_back_prompt(place: Place, body: PromptRollback) -> PromptVersion:
    """Make a copy of an earlier version, or of a draft, the tenant's live one."""
    chosen = await prompts.stored(place.scope, place.id, body.version, body.origin)
    return await prompts.put(place.scope, place.revision, place.id, chosen.template)


@router.post("/prompts/{name}/preview")
async def preview_prompt(place: Place, body: Preview) -> Rendered:
    """Fill it in with these variables. Nothing is stored, and no model is called."""
    if body.template is None:
        prompt = place.live()
    else:
        await prompts.check_sent(
            place.revision, prompt := Prompt(place.id, body.template, "tenant")
        )
    try:
        # As a tenant's, since even a built-in prompt is bounded when a caller fills it in.
        bounded = Prompt(prompt.id, prompt.template, "tenant")
        return Rendered(text=await asyncio.to_thread(bounded.render, body.variables))
    except TemplateProblem as flaw:
        raise RequestError(flaw.within(prompt.id), code="invalid_prompt") from None
