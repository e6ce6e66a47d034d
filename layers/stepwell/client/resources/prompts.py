"""Reads the live prompts, and edits a tenant's own.

Passing `agent` or `strategy` selects a prompt that applies to that agent or strategy alone.
"""

from collections.abc import AsyncGenerator
from datetime import datetime
from typing import Literal, TypedDict, Unpack

from stepwell.client.modes import Mode, Resource, many, one
from stepwell.client.results import Result
from stepwell.client.wire import given
from stepwell.errors import RequestError
from stepwell.text import Json

Origin = Literal["builtin", "project", "tenant"]


class PromptTarget(TypedDict, total=False):
    agent: str | None
    strategy: str | None


class Prompt(Result):
    id: str
    template: str
    origin: Origin | str
    version: int


class PromptVersion(Result):
    id: str
    origin: Origin | str
    version: int
    template: str | None
    draft: bool
    created_at: datetime


class Rendered(Result):
    text: str


class Prompts(Resource[Mode]):
    @many
    def list(self) -> AsyncGenerator[Prompt, None]:
        """List the live version of each prompt, by name."""
        return self._wire.pages(Prompt, "GET /v1/prompts")

    @one
    async def get(self, name: str, **target: Unpack[PromptTarget]) -> Prompt:
        """Return the prompt that a new run would use."""
        query = given(**target)
        return await self._wire.call(Prompt, "GET /v1/prompts/{}", _bare(name), params=query)

    @one
    async def put(
        self, name: str, template: str, *, draft: bool = False, **target: Unpack[PromptTarget]
    ) -> PromptVersion:
        options = given(params=given(**target), json=given(template=template, draft=draft))
        return await self._wire.call(PromptVersion, "PUT /v1/prompts/{}", _bare(name), **options)

    @one
    async def delete(self, name: str, **target: Unpack[PromptTarget]) -> Prompt:
        """Remove the tenant's prompt, so that the prompt which it overrode applies again.

        Its versions are kept.
        """
        query = given(**target)
        return await self._wire.call(Prompt, "DELETE /v1/prompts/{}", _bare(name), params=query)

    @many
    def versions(
        self, name: str, **target: Unpack[PromptTarget]
    ) -> AsyncGenerator[PromptVersion, None]:
        """List the prompt's versions, newest first."""
        return self._wire.pages(PromptVersion, "GET /v1/prompts/{}/versions", _bare(name), **target)

    @one
    async def roll_back(
        self, name: str, version: int, *, origin: Origin = "tenant", **target: Unpack[PromptTarget]
    ) -> PromptVersion:
        """Make an earlier version, or a draft, live."""
        options = given(params=given(**target), json=given(version=version, origin=origin))
        return await self._wire.call(
            PromptVersion, "POST /v1/prompts/{}/rollback", _bare(name), **options
        )

    @one
    async def preview(
        self,
        name: str,
        variables: Json | None = None,
        *,
        template: str | None = None,
        **target: Unpack[PromptTarget],
    ) -> Rendered:
        """Render the live prompt, or `template`, with `variables`. Nothing is stored."""
        body = given(variables=variables, template=template)
        options = given(params=given(**target), json=body, repeatable=True)
        return await self._wire.call(
            Rendered, "POST /v1/prompts/{}/preview", _bare(name), **options
        )


def _bare(name: str) -> str:
    if "/" in name:
        raise RequestError(f"{name!r} is an id. Give its name, and its agent or strategy apart.")
    return name
