"""The route for usage."""

from datetime import UTC, date, datetime
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response

from stepwell.runs import usage
from stepwell.runs.usage import UsageQuery, UsageRow
from stepwell.store.pages import Page
from stepwell_functions.api.auth import KeyedRoute
from stepwell_functions.api.dependencies import Admin, Limit
from stepwell_functions.api.exports import Format, export

router = APIRouter(route_class=KeyedRoute, tags=["usage"])


@router.get("/usage", response_model=Page[UsageRow])
async def list_usage(
    ctx: Admin,
    by: Annotated[
        tuple[str, ...], Query(description="Any of day, tenant, user and agent, with commas.")
    ] = ("day",),
    since: Annotated[date | None, Query(description="Default: the 1st of `until`'s month.")] = None,
    until: Annotated[date | None, Query(description="The last day. Default: today in UTC.")] = None,
    user: str | None = None,
    agent: str | None = None,
    format: Format = "json",
    cursor: Annotated[str | None, Query(pattern=r"^[0-9]{1,9}$")] = None,
    limit: Limit = 1000,
) -> Page[UsageRow] | Response:
    """Total the usage of ended runs. An owner who names no tenant gets every tenant's usage."""
    until = until or datetime.now(UTC).date()
    groups = ",".join(by).replace(",", " ").split()
    since = since or until.replace(day=1)
    query = UsageQuery(groups, since, until, ctx.sees_everyone, user, agent)
    read = partial(usage.list_usage, ctx.scope(), query)
    if format == "json":
        return await read(cursor, limit)
    return await export("usage", format, query.columns, read, cursor)
