"""Routes for sessions. A session's id is any string, so it may span segments of the path."""

from typing import Annotated

from fastapi import APIRouter, Query

from stepwell.memory import sessions
from stepwell.memory.sessions import MessageView, SessionDetail, SessionView
from stepwell.store.pages import Page
from stepwell_functions.api.auth import KeyedRoute
from stepwell_functions.api.dependencies import (
    MAX_INTEGER,
    AnyViewer,
    Cursor,
    Limit,
    RequestContext,
)

router = APIRouter(route_class=KeyedRoute, tags=["sessions"])


@router.get("/sessions")
async def list_sessions(
    ctx: AnyViewer, user: str | None = None, cursor: Cursor = None, limit: Limit = 50
) -> Page[SessionView]:
    """List sessions, the most recently used first. Those of batches and evals are left out."""
    user, agents = ctx.caller.acting_for(user), ctx.caller.agents
    return await sessions.list_sessions(
        ctx.scope(), user=user, agents=agents, cursor=cursor, limit=limit
    )


@router.get("/sessions/{id:any_text}/messages")
async def list_messages(
    ctx: AnyViewer,
    id: str,
    user: str | None = None,
    cursor: Annotated[int, Query(ge=0, le=MAX_INTEGER)] = 0,
    limit: Limit = 50,
) -> Page[MessageView]:
    """List a session's messages, oldest first, `limit` whole turns at a time.

    `user` is required if several users have a session with this id.
    """
    user = await _whose(ctx, id, user)
    return await sessions.list_messages(ctx.scope(), user, id, cursor=cursor, limit=limit)


@router.get("/sessions/{id:any_text}")
async def get_session(ctx: AnyViewer, id: str, user: str | None = None) -> SessionDetail:
    """Get a session, with its summary if it has one.

    `user` is required if several users have a session with this id.
    """
    return await sessions.get_session(ctx.scope(), await _whose(ctx, id, user), id)


async def _whose(ctx: RequestContext, session: str, named: str | None) -> str | None:
    if (user := ctx.caller.acting_for(named)) is None:
        user = await _only_user(ctx, session)
    await ctx.service().check_session(user, session)
    return user


async def _only_user(ctx: RequestContext, session: str) -> str | None:
    rows = await ctx.scope().rows("SELECT user_id FROM sessions WHERE id = %s LIMIT 2", session)
    return rows[0]["user_id"] if len(rows) == 1 else None
