"""Routes for limits. Only an owner may change limits, because they bind a tenant's admins too."""

from typing import Annotated

from fastapi import APIRouter, Query

from stepwell.limits.views import LimitsView, get_limits
from stepwell.project.sections.access import SharedLimits
from stepwell.runs.deferral import requeue_for_budget
from stepwell.store import audit
from stepwell.store.definitions import publish
from stepwell_functions.api.auth import KeyedRoute
from stepwell_functions.api.dependencies import AnyViewer, Owner, RequestContext

router = APIRouter(route_class=KeyedRoute, tags=["limits"])


@router.get("/limits")
async def show_limits(
    ctx: AnyViewer, user: Annotated[str | None, Query(max_length=256)] = None
) -> LimitsView:
    """Get the limits in force, and what is left of each. An end user sees only their own."""
    return await _view(ctx, ctx.caller.acting_for(user))


@router.put("/limits")
async def set_limits(ctx: Owner, body: SharedLimits) -> LimitsView:
    """Replace the tenant's overrides of the project's limits.

    An omitted limit takes the project's value, and null means unlimited.
    """
    own, scope = body.model_dump(exclude_unset=True), ctx.scope()
    async with scope.transaction() as tx:
        await publish(tx, {("limits", "limits"): own or None}, keep_others=True)
        await audit.record(tx, ctx.caller, "limits.set", scope.name, limits=own)
    await requeue_for_budget(ctx.platform, scope.name)
    return await _view(ctx, None)


async def _view(ctx: RequestContext, user: str | None) -> LimitsView:
    scope, caller = ctx.scope(), ctx.caller
    limits = (await ctx.platform.definitions.latest(scope.name)).limits
    is_unconfined = caller.user is None and caller.agents is None
    return await get_limits(scope, limits, user, with_tenant=is_unconfined)
