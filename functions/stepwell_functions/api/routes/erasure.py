"""Routes that erase users and sessions. Their ids may contain slashes."""

from typing import Annotated

from fastapi import APIRouter, Query

from stepwell.service.erasure import erase
from stepwell.service.erasure.erase import Erasure
from stepwell_functions.api.auth import KeyedRoute
from stepwell_functions.api.dependencies import Admin, AnyMember

router = APIRouter(route_class=KeyedRoute, tags=["erasure"])


@router.delete("/users/{user:any_text}")
async def erase_user(ctx: Admin, user: str) -> Erasure:
    """Delete all of a user's data, including runs in progress. This is safe to repeat."""
    return await erase.erase_user(ctx.platform, ctx.scope().name, user)


@router.delete("/sessions/{id:any_text}")
async def erase_session(
    ctx: AnyMember,
    id: str,
    # The user is never inferred, because a repeated request could then erase another user's session
    # with the same id.
    user: Annotated[str, Query(description="The session's user, if it has one.")] = "",
) -> Erasure:
    """Delete a session's runs, files and summaries. Memories extracted from it are kept."""
    user = await ctx.user_of(id, user)
    return await erase.erase_session(ctx.platform, ctx.scope().name, user, id)
