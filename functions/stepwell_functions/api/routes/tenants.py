"""Routes that list and erase tenants. A tenant's first key or run creates it."""

from typing import Annotated

from fastapi import APIRouter, Query

from stepwell.service.erasure import tenants
from stepwell.service.erasure.erase import Erasure
from stepwell.service.erasure.tenants import TenantView
from stepwell.store.pages import Page
from stepwell_functions.api.auth import KeyedRoute
from stepwell_functions.api.dependencies import Limit, Owner

router = APIRouter(route_class=KeyedRoute, tags=["tenants"])


@router.get("/tenants")
async def list_tenants(
    ctx: Owner,
    cursor: Annotated[str | None, Query(description="The last page's `next`.")] = None,
    limit: Limit = 50,
) -> Page[TenantView]:
    """List tenants by name."""
    return await tenants.list_tenants(ctx.platform.database, cursor, limit)


@router.delete("/tenants/{name}")
async def erase_tenant(ctx: Owner, name: str) -> Erasure:
    """Delete all of a tenant's data, including keys and runs in progress. Safe to repeat."""
    return await tenants.erase_tenant(ctx.platform, ctx.scope(name).name)
