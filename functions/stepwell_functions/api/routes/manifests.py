"""Routes for the tools that a tenant registers. A manifest may hold a key, so all need an admin."""

from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import AfterValidator

from stepwell.project.sections.triggers import check_name
from stepwell.store.pages import Page
from stepwell.tools.registered import registry
from stepwell.tools.registered.manifest import Manifest
from stepwell.tools.registered.registry import PREFIX, ToolVersion
from stepwell_functions.api.auth import KeyedRoute
from stepwell_functions.api.dependencies import Admin

router = APIRouter(route_class=KeyedRoute, tags=["registered tools"])
Name = Annotated[str, Path(), AfterValidator(check_name)]


@router.put("/tools/registered/{name}")
async def register_tool(visit: Admin, name: Name, body: Manifest) -> ToolVersion:
    """Register it, or replace it whole with a new version."""
    scope, platform = visit.scope(), visit.platform
    revision = await platform.definitions.latest(scope.name)
    return await registry.register(scope, platform.catalog, revision, PREFIX + name, body)


@router.get("/tools/registered/{name}")
async def get_registered_tool(visit: Admin, name: Name) -> ToolVersion:
    return await registry.current(visit.scope(), PREFIX + name)


@router.get("/tools/registered/{name}/versions")
async def list_registered_tool_versions(visit: Admin, name: Name) -> Page[ToolVersion]:
    """Newest first."""
    return Page(await registry.history(visit.scope(), PREFIX + name))


@router.delete("/tools/registered/{name}")
async def remove_registered_tool(visit: Admin, name: Name) -> ToolVersion:
    """Runs that are under way lose it too. Its versions are kept."""
    return await registry.remove(visit.scope(), PREFIX + name)
