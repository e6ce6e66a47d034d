"""The tools that a tenant's agents wrote."""

from collections.abc import AsyncGenerator
from datetime import datetime

from stepwell.client.modes import Mode, Resource, many, one
from stepwell.client.results import Result
from stepwell.text import Json


class CreatedTool(Result):
    name: str
    description: str
    parameters: Json
    code: str
    cases: list[Json]
    version: int
    created_at: datetime
    run: str | None
    restores: int | None


class CreatedTools(Resource[Mode]):
    @many
    def list(self, *, limit: int | None = None) -> AsyncGenerator[CreatedTool, None]:
        return self._wire.pages(CreatedTool, "GET /v1/created-tools", limit=limit)

    @one
    async def get(self, name: str) -> CreatedTool:
        return await self._wire.call(CreatedTool, "GET /v1/created-tools/{}", name)

    @many
    def versions(self, name: str) -> AsyncGenerator[CreatedTool, None]:
        """List the tool's versions, newest first."""
        return self._wire.pages(CreatedTool, "GET /v1/created-tools/{}/versions", name)

    @one
    async def roll_back(self, name: str, version: int) -> CreatedTool:
        """Store an earlier version as the newest. This also restores a deleted tool."""
        return await self._wire.call(
            CreatedTool, "POST /v1/created-tools/{}/rollback", name, json={"version": version}
        )

    @one
    async def delete(self, name: str) -> CreatedTool:
        return await self._wire.call(CreatedTool, "DELETE /v1/created-tools/{}", name)
