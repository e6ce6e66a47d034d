"""One attempt at one call, as an adapter or a built-in tool sees it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from stepwell.access import contexts
from stepwell.host import Host
from stepwell.models.messages import Reply
from stepwell.models.request import Request
from stepwell.project.config import Agent
from stepwell.redaction import redact_json
from stepwell.store.database import Scope, as_json
from stepwell.store.definitions import Revision
from stepwell.text import Json
from stepwell.tools.context import ToolContext
from stepwell.tools.spec import ToolSpec

Complete = Callable[[Request], Awaitable[Reply]]  # Calls a model, on the run's budget.


@dataclass(frozen=True)
class Resumption:
    """How a tool's `Pause` or `Sleep` ended."""

    status: Literal["approved", "denied", "expired"]
    state: Any = None
    answer: Any = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Invocation(ToolContext):
    host: Host
    scope: Scope
    revision: Revision
    agent: Agent
    spec: ToolSpec
    arguments: Json
    key: str
    resumed: Resumption | None = None
    complete: Complete | None = None

    async def report(self, **progress: Any) -> None:
        """Emit `tool.progress`, unless the call has been closed meanwhile."""
        shown = redact_json(progress, list(contexts.credentials_in(self.context)))
        await self.scope.rows("SELECT report_call(%s, %s, %s)", self.run, self.key, as_json(shown))
