"""A call's change to the database commits with its result, so no retry can make it again."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from stepwell.store.database import Scope
from stepwell.store.holds import hold_run
from stepwell.tools.invocation import Invocation

_RESULT = "SELECT result FROM receipts WHERE run = %s AND key = %s"
_OPEN = "INSERT INTO receipts (run, key) VALUES (%s, %s) ON CONFLICT DO NOTHING RETURNING key"


class Keyed(Protocol):
    """A tool's `Invocation`, or a look-up's `LookupContext`."""

    @property
    def scope(self) -> Scope: ...
    @property
    def run(self) -> str: ...
    @property
    def key(self) -> str: ...


async def once(call: Keyed, change: Callable[[Scope], Awaitable[str]]) -> str:
    """An attempt that overlaps another waits at the insert, and then answers as that one did."""
    async with call.scope.transaction() as tx:
        await hold_run(tx, call.run)
        if not await tx.row(_OPEN, call.run, call.key):
            return str(await tx.value(_RESULT, call.run, call.key))
        result = await change(tx)
        sql = "UPDATE receipts SET result = %s WHERE run = %s AND key = %s"
        await tx.rows(sql, result, call.run, call.key)
        return result


async def earlier_result(call: Invocation) -> str | None:
    result: str | None = await call.scope.value(_RESULT, call.run, call.key)
    return result
