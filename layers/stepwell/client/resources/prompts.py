"""The prompts in force, and a tenant's own. One may be for a single agent or strategy."""

from collections.abc import AsyncGenerator
from datetime import datetime
from typing import Literal, TypedDict, Unpack

from stepwell.client.modes import Mode, Resource, many, one
from stepwell.client.results import Result
from stepwell.client.wire import given
from stepwell.errors import RequestError
from stepwell.text import Json

Origin = Literal["builtin", "project", "tenant"]


class Place(TypedDict, total=False):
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
        """The live version of each, by name."""
        return self._wire.pages(Prompt, "GET /v1/prompts")

    @one
    async def get(self, name: str, **place: Unpack[Place]) -> Prompt:
        """The one that a new run would use."""
        query = given(**place)
        return await self._wire.call(Prompt, "GET /v1/prompts/{}", _bare(name), params=query)

    @one
    async def put(
        self, name: str, template: str, *, draft: bool = False, **place: Unpack[Place]
    ) -> PromptVersion:
        options = given(params=given(**place), json=given(template=template, draft=draft))
        return await self._wire.call(PromptVersion, "PUT /v1/prompts/{}", _bare(name), **options)

    @one
    async def delete(self, name: str, **place: Unpack[Place]) -> Prompt:
        """The tenant's own, so that what it hid applies again. Its versions are kept."""
        query = given(**place)
        return await self._wire.call(Prompt, "DELETE /v1/prompts/{}", _bare(name), params=query)

    @many
    def versions(self, name: str, **place: Unpack[Place]) -> AsyncGenerator[PromptVersion, None]:
        """Newest first."""
        return self._wire.pages(PromptVersion, "GET /v1/prompts/{}/versions", _bare(name), **place)

    @one
    async def roll_back(
        self, name: str, version: int, *, origin: Origin = "tenant", **place: Unpack[Place]
    ) -> PromptVersion:
        """Make an earlier version, or a draft, live."""
        options = given(params=given(**place), json=given(version=version, origin=origin))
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
        **place: Unpack[Place],
    ) -> Rendered:
        """Fill in the live one, or `template`. Nothing is stored."""
        body = given(variables=variables, template=template)
        options = given(params=given(**place), json=body, repeatable=True)
        return await self._wire.call(
            Rendered, "POST /v1/prompts/{}/preview", _bare(name), **options
        )


def _bare(name: str) -> str:
    if "/" in name:
        raise RequestError(f"{name!r} is an id. Give its name, and its agent or strategy apart.")
    return name
