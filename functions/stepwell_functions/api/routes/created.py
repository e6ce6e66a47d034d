"""Routes for the tools that a tenant's agents wrote. Only an approved `create_tool` adds one."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, StrictInt

from stepwell.store.pages import Page
from stepwell.tools import created
from stepwell.tools.created import CreatedTool
from stepwell_functions.api.auth import KeyedRoute
from stepwell_functions.api.dependencies import Admin, Limit, Viewer

router = APIRouter(route_class=KeyedRoute, prefix="/created-tools", tags=["created tools"])


class Rollback(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: StrictInt


@router.get("")
async def list_created_tools(
    ctx: Viewer,
    cursor: Annotated[str, Query(description="The last page's `next`.")] = "",
    limit: Limit = 50,
) -> Page[CreatedTool]:
    """List the tools that agents have created, by name."""
    tools = await created.by_name(ctx.scope(), cursor, limit + 1)
    return Page(tools[:limit], tools[limit - 1].name if len(tools) > limit else None)


@router.get("/{name}")
async def get_created_tool(ctx: Viewer, name: str) -> CreatedTool:
    return await created.get(ctx.scope(), name)


@router.get("/{name}/versions")
async def list_created_tool_versions(ctx: Viewer, name: str) -> Page[CreatedTool]:
    """List a created tool's versions, newest first, even if the tool was removed."""
    return Page(await created.versions(ctx.scope(), name))


@router.post("/{name}/rollback")
async def roll_back_created_tool(ctx: Admin, name: str, body: Rollback) -> CreatedTool:
    """Store an earlier version again, as the newest. This also brings back a removed tool."""
    return await created.roll_back(ctx.scope(), name, body.version)


@router.delete("/{name}")
async def remove_created_tool(ctx: Admin, name: str) -> CreatedTool:
    """Remove a created tool. Runs in progress keep the version that they have."""
    return await created.remove(ctx.scope(), name)
