"""Routes for OAuth logins. The callback takes no key: its single-use state stands in for one."""

from html import escape
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field

from stepwell.access.callers import DEFAULT_TENANT
from stepwell.errors import StepwellError, Unavailable
from stepwell.service import logins
from stepwell.tools.auth.attempts import Login, get_login
from stepwell_functions.api.auth import KeyedRoute
from stepwell_functions.api.dependencies import Admin, AnyMember, RequestContext

router = APIRouter(route_class=KeyedRoute, tags=["logins"])
public = APIRouter(include_in_schema=False)

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{title}</title><h1>{title}</h1><p>{text}</p></html>
"""
_HEADERS = {  # The page's own address holds the authorization code.
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
}


class LoginRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    source: str = Field(description="The name of an MCP server or an API.")


class Logout(BaseModel):
    source: str
    revoked: bool = Field(description="Whether the provider revoked the tokens too.")


@router.post("/logins", status_code=201)
async def begin_login(ctx: Admin, body: LoginRequest, response: Response) -> Login:
    """Begin an OAuth login for runs that have no user.

    The default tenant's login is also used to list an MCP server's tools.
    """
    _guard_the_projects_login(ctx)
    response.headers["Cache-Control"] = "no-store"
    return await logins.begin(ctx.platform, ctx.scope(), body.source)


@router.get("/logins/{id}")
async def follow_login(ctx: Admin, id: str) -> Login:
    return await get_login(ctx.scope(), id)


@router.delete("/logins")
async def log_out(
    ctx: AnyMember, source: str, user: Annotated[str | None, Query(min_length=1)] = None
) -> Logout:
    """Forget a user's tokens or, with an admin's key and no user, the shared ones."""
    ctx.caller.require_all_agents()
    if (user := ctx.caller.acting_for(user)) is None:
        _guard_the_projects_login(ctx)
    revoked = await logins.log_out(ctx.platform, ctx.scope(), source, user)
    return Logout(source=source, revoked=revoked)


@public.get("/v1/oauth/callback/{issuer_hash}")
async def callback(request: Request, issuer_hash: str, state: str = "") -> HTMLResponse:
    platform, query = request.app.state.services.platform, request.scope["query_string"]
    try:
        attempt = await logins.finish(platform, state, issuer_hash, query.decode("latin-1"))
    except StepwellError as error:
        return _page("Not logged in", error.message, 503 if isinstance(error, Unavailable) else 400)
    whom = f"the user {attempt.vault.user}" if attempt.vault.user else "this project"
    text = f"Agents can now use {attempt.vault.source} for {whom}. You can close this page."
    return _page("Logged in", text, 200)


def _guard_the_projects_login(ctx: RequestContext) -> None:
    """Require an admin, or an owner for the default tenant, whose login may serve all tenants."""
    ctx.caller.require("owner" if ctx.scope().name == DEFAULT_TENANT else "admin")


def _page(title: str, text: str, status: int) -> HTMLResponse:
    return HTMLResponse(_PAGE.format(title=title, text=escape(text)), status, _HEADERS)
