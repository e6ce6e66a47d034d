"""The tools that a tenant registers from a manifest."""

from collections.abc import AsyncGenerator
from datetime import datetime

from stepwell.client.modes import Mode, Resource, many, one
from stepwell.client.results import Result
from stepwell.text import Json


class RegisteredTool(Result):
    name: str
    version: int
    created_at: datetime
    manifest: Json | None


class RegisteredTools(Resource[Mode]):
    @one
    async def put(self, name: str, manifest: Json) -> RegisteredTool:
        """Register a tool, or replace its whole manifest with a new version."""
        return await self._wire.call(
            RegisteredTool, "PUT /v1/tools/registered/{}", name, json=manifest
        )

    @one
    async def get(self, name: str) -> RegisteredTool:
        return await self._wire.call(RegisteredTool, "GET /v1/tools/registered/{}", name)

    @many
    def versions(self, name: str) -> AsyncGenerator[RegisteredTool, None]:
        """List the tool's versions, newest first."""
        return self._wire.pages(RegisteredTool, "GET /v1/tools/registered/{}/versions", name)

    @one
    async def delete(self, name: str) -> RegisteredTool:
        return await self._wire.call(RegisteredTool, "DELETE /v1/tools/registered/{}", name)
