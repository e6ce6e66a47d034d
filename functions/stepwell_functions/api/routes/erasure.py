"""Routes that erase. A user or a session is any string, so it may span segments of the path."""

from typing import Annotated

from fastapi import APIRouter, Query

from stepwell.service.erasure import erase
from stepwell.service.erasure.erase import Erasure
from stepwell_functions.api.auth import KeyedRoute
from stepwell_functions.api.dependencies import Admin, AnyMember

router = APIRouter(route_class=KeyedRoute, tags=["erasure"])


@router.delete("/users/{user:any_text}")
async def erase_user(visit: Admin, user: str) -> Erasure:
    """Delete all that is theirs, runs in flight included. It is safe to repeat."""
    return await erase.erase_user(visit.platform, visit.scope().name, user)


@router.delete("/sessions/{id:any_text}")
async def erase_session(
    visit: AnyMember,
    id: str,
    # Never guessed: a repeat could then find another user's session of the same name.
    user: Annotated[str, Query(description="The session's user, if it has one.")] = "",
) -> Erasure:
    """Delete its runs, files and summaries. Facts that were drawn from it stay."""
    user = await visit.user_of(id, user)
    return await erase.erase_session(visit.platform, visit.scope().name, user, id)
