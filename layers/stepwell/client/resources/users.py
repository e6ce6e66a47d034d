"""Erases a user's data."""

from stepwell.client.modes import Mode, Resource, one
from stepwell.client.results import Result

ERASURE_SECONDS = 300


class Erasure(Result):
    deleted: dict[str, int]


class Users(Resource[Mode]):
    @one
    async def erase(self, user: str) -> Erasure:
        """Permanently delete all of a user's data. This can take minutes, and is safe to repeat."""
        return await self._wire.call(
            Erasure, "DELETE /v1/users/{}", user, repeatable=True, timeout=ERASURE_SECONDS
        )
