"""Makes a call's change to the database happen exactly once.

The change commits together with a receipt that holds its result. A retry finds the receipt and
returns that result.
"""

from collections.abc import Awaitable, Callable
from typing import Protocol

from stepwell.store.database import Scope
from stepwell.store.holds import hold_run
from stepwell.tools.invocation import Invocation

_RESULT = "SELECT result FROM receipts WHERE run = %s AND key = %s"
_OPEN = "INSERT INTO receipts (run, key) VALUES (%s, %s) ON CONFLICT DO NOTHING RETURNING key"


class Keyed(Protocol):
    """What identifies a call: a tool's `Invocation`, or a look-up's `LookupContext`."""

    @property
    def scope(self) -> Scope: ...
    @property
    def run(self) -> str: ...
    @property
    def key(self) -> str: ...


async def once(call: Keyed, change: Callable[[Scope], Awaitable[str]]) -> str:
    """Apply `change` in a transaction, unless an earlier attempt did, and return its result.

    An attempt that overlaps another waits at the insert, and then returns the other's result.
    """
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
