"""A tenant's limits, and what is left of them."""

from datetime import datetime

from stepwell.client.modes import Mode, Resource, one
from stepwell.client.results import Result
from stepwell.client.wire import given

Quota = dict[str, float | None]


class Gauge(Result):
    limit: float
    used: float
    reserved: float
    left: float
    resets_at: datetime | None


class Gauges(Result):
    tenant: dict[str, Gauge] | None
    user: dict[str, Gauge]


class Limits(Resource[Mode]):
    @one
    async def get(self, *, user: str | None = None) -> Gauges:
        return await self._wire.call(Gauges, "GET /v1/limits", params=given(user=user))

    @one
    async def set(self, *, tenant: Quota | None = None, user: Quota | None = None) -> Gauges:
        """Replace the tenant's overrides of the project's limits. Requires an owner's key."""
        body = given(tenant=tenant, user=user)
        return await self._wire.call(Gauges, "PUT /v1/limits", json=body, repeatable=True)
