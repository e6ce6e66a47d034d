"""The caller of /mcp, who is shown nothing that the HTTP routes would refuse them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from starlette.requests import Request

from stepwell.access.callers import Caller, outranks
from stepwell.service.runs import RunService
from stepwell.store.database import Scope
from stepwell.store.definitions import Revision
from stepwell_functions.api.dependencies import Services

if TYPE_CHECKING:
    from mcp.server.context import ServerRequestContext

Context: TypeAlias = "ServerRequestContext[Any, Request]"

WAIT_SECONDS = 50  # Many clients time out at 60 seconds, and would then never learn the run's id.


@dataclass(frozen=True)
class McpCaller:
    services: Services
    caller: Caller
    named_tenant: str | None
    user: str | None
    wait_seconds: float
    base_url: str

    @property
    def service(self) -> RunService:
        return RunService(self.services.platform, self.caller, self.named_tenant)

    def scope(self, tenant: str | None = None) -> Scope:
        return self.services.platform.database.tenant(tenant or self.service.tenant)

    async def revision(self) -> Revision:
        return await self.services.platform.definitions.latest(self.service.tenant)

    @property
    def may_act(self) -> bool:
        return not outranks("member", self.caller.role)

    @property
    def may_read_knowledge(self) -> bool:
        return self.caller.user is None and self.caller.agents is None

    @property
    def may_read_prompts(self) -> bool:
        return not outranks("admin", self.caller.role)


def request_of(ctx: Context) -> Request:
    assert ctx.request  # Only the stdio transport has no HTTP request.
    return ctx.request


def mcp_caller(ctx: Context) -> McpCaller:
    client: McpCaller = request_of(ctx).state.mcp_caller
    return client
