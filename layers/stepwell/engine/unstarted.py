"""A claimed call that is still waiting for a toolbox worker does not count as attempted.

A claim counts an attempt, because the tool normally starts a moment later. When a call has to wait,
that attempt is taken back until a worker is free. If the host dies meanwhile, the next host makes
the call. If the run is cancelled meanwhile, the call is reported as not made, and is not made.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from stepwell.errors import Unavailable
from stepwell.store.database import Scope
from stepwell.tools.executor import Claim

_current: ContextVar["UnstartedCall | None"] = ContextVar("unstarted_call", default=None)


class UnstartedCall:
    def __init__(self, scope: Scope, claim: Claim) -> None:
        self._scope = scope
        self._claim = claim
        self.task = asyncio.current_task()
        self.has_started = False  # The host sets this when it gives the call to a worker.

    async def uncount_attempt(self) -> None:
        await self._set_attempts(self._claim.attempts - 1)

    async def count_attempt(self) -> None:
        await self._set_attempts(self._claim.attempts)

    async def _set_attempts(self, attempts: int) -> None:
        claim = self._claim
        sql = "SELECT set_call_attempts(%s, %s, %s, %s)"
        if not await self._scope.value(sql, claim.run, claim.key, claim.claim, attempts):
            raise Unavailable("The call was closed or claimed again while it waited for a worker.")


@contextmanager
def making_call(scope: Scope, claim: Claim) -> Iterator[None]:
    token = _current.set(UnstartedCall(scope, claim))
    try:
        yield
    finally:
        _current.reset(token)


def unstarted_call() -> UnstartedCall | None:
    """Return the call that this task has claimed, unless its tool has started."""
    call = _current.get()
    # A background job inherits the variable from the task that enqueued it.
    if call and call.task is asyncio.current_task() and not call.has_started:
        return call
    return None
