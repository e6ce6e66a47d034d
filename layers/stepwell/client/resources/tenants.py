"""Lists and erases tenants, with an owner's key. A tenant's first key or run creates it."""

from collections.abc import AsyncGenerator
from datetime import datetime

from stepwell.client.modes import Mode, Resource, many, one
from stepwell.client.resources.users import ERASURE_SECONDS, Erasure
from stepwell.client.results import Result


class Tenant(Result):
    name: str
    keys: int
    runs: int
    last_run_at: datetime | None


class Tenants(Resource[Mode]):
    @many
    def list(self, *, limit: int | None = None) -> AsyncGenerator[Tenant, None]:
        """List tenants by name."""
        return self._wire.pages(Tenant, "GET /v1/tenants", limit=limit)

    @one
    async def erase(self, name: str) -> Erasure:
        """Permanently delete all of a tenant's data."""
        return await self._wire.call(
            Erasure, "DELETE /v1/tenants/{}", name, repeatable=True, timeout=ERASURE_SECONDS
        )
