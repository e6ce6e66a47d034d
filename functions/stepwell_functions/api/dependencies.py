"""FastAPI dependencies, which check the caller's role and give a handler its `RequestContext`.

Every dependency is async, because FastAPI would run a synchronous one in a thread.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Request
from starlette.convertors import PathConvertor, register_url_convertor

from stepwell.access.callers import Caller, Role
from stepwell.access.keyring import Keyring
from stepwell.runs.events import Relay
from stepwell.runs.platform import Platform
from stepwell.service.runs import RunService
from stepwell.store.database import Scope

MAX_INTEGER = 2**31 - 1  # The largest value of Postgres's `integer`.

Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[
    str | None, Query(pattern=r"^[a-z]{1,8}_[0-9a-v]{24}$", description="The last page's `next`.")
]


class _AnyText(PathConvertor):
    regex = "(?s:.+)"  # Starlette's `path` stops at a newline.


register_url_convertor("any_text", _AnyText())


@dataclass(frozen=True)
class Services:
    """The objects that all requests to one app share."""

    platform: Platform
    keyring: Keyring
    relay: Relay
    closing: asyncio.Event  # Set by a server that is stopping, to end streams and waits.


@dataclass(frozen=True)
class RequestContext:
    """A request whose caller has the role that its route needs."""

    services: Services
    caller: Caller
    named_tenant: str | None

    @property
    def platform(self) -> Platform:
        return self.services.platform

    @property
    def sees_everyone(self) -> bool:
        """Whether a list covers all tenants, as it does for an owner who names no tenant."""
        return self.caller.role == "owner" and self.named_tenant is None

    def service(self, in_body: str | None = None) -> RunService:
        """Return the caller's run service. A tenant named `in_body` overrides `?tenant=`."""
        return RunService(
            self.platform, self.caller, self.named_tenant if in_body is None else in_body
        )

    def scope(self, in_body: str | None = None) -> Scope:
        """Return the database scope of the tenant that the caller acts in."""
        named = self.named_tenant if in_body is None else in_body
        return self.platform.database.tenant(self.caller.acting_in(named))

    async def user_of(self, session: str, named: str) -> str:
        """Return the user of a session, after checking that the caller may access the session."""
        user = self.caller.acting_for(named) or ""
        await self.service().check_session(user, session)
        return user

    async def scope_of(self, id: str) -> Scope:
        """Return the scope of the tenant that owns a run, batch or key.

        Only the tenant is checked, so end users and keys limited to agents are refused. Routes that
        admit those callers use `RunService.scope_of`.
        """
        self.caller.require_unconfined()
        database = self.platform.database
        return database.tenant(await self.caller.locate(database, id, self.named_tenant))


def _at_least(role: Role, *, confined: bool = False) -> Callable[..., Awaitable[RequestContext]]:
    """Return a dependency that requires `role`.

    With `confined`, it also admits end users and keys that are limited to some agents.
    """

    async def ctx(
        request: Request,
        tenant: Annotated[str | None, Query(description="For an owner's key.")] = None,
    ) -> RequestContext:
        request.state.caller.require(role)
        if not confined:
            request.state.caller.require_unconfined()
        return RequestContext(request.app.state.services, request.state.caller, tenant)

    return ctx


# These refuse end users, and keys that are limited to agents.
Viewer = Annotated[RequestContext, Depends(_at_least("viewer"))]
Member = Annotated[RequestContext, Depends(_at_least("member"))]
Admin = Annotated[RequestContext, Depends(_at_least("admin"))]
Owner = Annotated[RequestContext, Depends(_at_least("owner"))]

# These admit end users too. The handler must then keep each to their own data, through
# `RunService` or `caller.acting_for`.
AnyViewer = Annotated[RequestContext, Depends(_at_least("viewer", confined=True))]
AnyMember = Annotated[RequestContext, Depends(_at_least("member", confined=True))]
