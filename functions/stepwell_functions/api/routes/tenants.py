"""Routes for tenants. One begins with its first key or run, so there is none to make one."""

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
    visit: Owner,
    cursor: Annotated[str | None, Query(description="The last page's `next`.")] = None,
    limit: Limit = 50,
) -> Page[TenantView]:
    """By name."""
    return await tenants.list_tenants(visit.platform.database, cursor, limit)


@router.delete("/tenants/{name}")
async def erase_tenant(visit: Owner, name: str) -> Erasure:
    """Delete all that it holds, keys and runs in flight included. It is safe to repeat."""
    return await tenants.erase_tenant(visit.platform, visit.scope(name).name)
