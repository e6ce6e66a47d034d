"""Stores a tenant's own prompts. Every change is a new version, and deploys leave them alone."""

import asyncio
from collections.abc import Iterator, Mapping
from datetime import datetime

from pydantic import BaseModel, Field

from stepwell.errors import NotFound, RequestError
from stepwell.project.prompts.checks import check
from stepwell.project.prompts.prompt import BUILTIN, Origin, Prompt
from stepwell.project.prompts.registry import Prompts
from stepwell.project.validation_errors import TemplateProblem
from stepwell.store import definitions
from stepwell.store.database import NOBODY, Database, Scope
from stepwell.store.definitions import Bodies, Definitions, Revision, origin_of

_VERSIONS = """
    SELECT tenant, name, version, body, draft, created_at FROM definitions
    WHERE kind = 'prompt' AND name = ANY(%(ids)s)
        AND version = coalesce(%(version)s::numeric, version)
    ORDER BY revision DESC, draft DESC, name, version DESC
"""


class PromptVersion(BaseModel):
    id: str
    origin: Origin
    version: int
    template: str | None = Field(description="Null where the prompt was removed.")
    draft: bool
    created_at: datetime


def as_definitions(prompts: Prompts) -> Bodies:
    return {("prompt", id): {"template": it.template} for id, it in prompts.by_id.items()}


async def check_sent(revision: Revision, prompt: Prompt) -> None:
    """Raise RequestError if a prompt that was sent to the API is invalid."""
    try:
        await asyncio.to_thread(
            check, prompt, revision.prompts, revision.agents, revision.strategies
        )
    except TemplateProblem as error:
        raise RequestError(error.within(prompt.id), code="invalid_prompt") from None


async def outdated(database: Database, deployed: Definitions) -> list[str]:
    """Return a warning for each tenant's live prompt that the deployed project would refuse."""
    rows = await database.tenant(NOBODY).rows("SELECT tenants_with_prompts() AS tenant")
    return [it for row in rows for it in _warnings(await deployed.latest(row["tenant"]))]


def _warnings(revision: Revision) -> Iterator[str]:
    for prompt in [it for it in revision.prompts.by_id.values() if it.origin == "tenant"]:
        try:
            check(prompt, revision.prompts, revision.agents, revision.strategies)
        except TemplateProblem as error:
            problem = error.within(f"The tenant {revision.tenant}'s prompt {prompt.id}")
            yield f"{problem} Mend or remove it with `stepwell prompts`."


async def put(
    scope: Scope, revision: Revision, id: str, template: str, *, draft: bool = False
) -> PromptVersion:
    """Store a template, live or as a draft. An unchanged template keeps its version."""
    await check_sent(revision, Prompt(id, template, "tenant"))
    async with scope.transaction() as tx:
        if draft:
            await definitions.propose(tx, "prompt", id, {"template": template})
        else:
            await definitions.publish(
                tx, {("prompt", id): {"template": template}}, keep_others=True
            )
        return next(
            it for it in await history(tx, id) if (it.origin, it.draft) == ("tenant", draft)
        )


async def remove(scope: Scope, revision: Revision, id: str) -> Prompt:
    if not (prompt := revision.prompts.by_id.get(id)) or prompt.origin != "tenant":
        problem = f"This tenant has no prompt {id!r} of its own. A file's goes with its file."
        raise NotFound(problem, code="prompt_not_found")
    await definitions.publish(scope, {("prompt", id): None}, keep_others=True)
    return prompt


async def history(scope: Scope, id: str, version: int | None = None) -> list[PromptVersion]:
    """Return the tenant's, the project's and the built-in versions of a prompt, newest first."""
    ids = [id, BUILTIN + id.rpartition("/")[2]]
    return [
        PromptVersion(
            id=row["name"],
            origin=origin_of(row),
            template=row["body"] and row["body"]["template"],
            **row,
        )
        for row in await scope.rows(_VERSIONS, ids=ids, version=version)
    ]


async def stored(scope: Scope, id: str, version: int, origin: Origin = "tenant") -> Prompt:
    for it in await history(scope, id, version):
        if it.origin == origin and it.template is not None:
            return Prompt(id, it.template, origin, version)
    problem = f"The prompt {id!r} has no {origin} version {version} with a template."
    raise NotFound(problem, code="prompt_not_found")


async def pinned(scope: Scope, versions: Mapping[str, int] | None) -> list[Prompt]:
    """Load the versions of a tenant's prompts that a run is pinned to."""
    return [await stored(scope, id, version) for id, version in (versions or {}).items()]
