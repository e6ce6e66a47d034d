"""OAuth logins to MCP servers and APIs. No token passes through the client."""

from typing import Literal

from stepwell.client.modes import Mode, Resource, one
from stepwell.client.results import Result
from stepwell.client.wire import given


class Login(Result):
    id: str
    source: str
    status: Literal["pending", "succeeded", "failed", "expired"] | str
    url: str | None = None
    error: str | None = None


class Logout(Result):
    source: str
    revoked: bool


class Logins(Resource[Mode]):
    @one
    async def begin(self, source: str) -> Login:
        """Begin a login. A person must open its `url`, and `get` reports the outcome."""
        return await self._wire.call(Login, "POST /v1/logins", json={"source": source})

    @one
    async def get(self, id: str) -> Login:
        return await self._wire.call(Login, "GET /v1/logins/{}", id)

    @one
    async def log_out(self, source: str, *, user: str | None = None) -> Logout:
        """Delete a user's tokens for this source or, without `user`, the shared tokens."""
        query = given(source=source, user=user)
        return await self._wire.call(Logout, "DELETE /v1/logins", params=query)
