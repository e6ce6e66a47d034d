"""Keeps a run from being erased while a transaction writes data that belongs to it.

Erasure deletes a user's runs first and their other data afterwards. A write that holds its run, or
has a foreign key to it, therefore either commits in time to be erased too, or is refused.
"""

from stepwell.errors import NotFound
from stepwell.store.database import Scope


class Erased(NotFound):
    """The run or other object that this work was for has been deleted."""

    code = "erased"


async def hold_run(tx: Scope, run_id: str) -> None:
    """Keep a run from being deleted until the transaction ends.

    `tx` is a scope from `Scope.transaction()`, and `run_id` is the run that the data belongs to.
    Raises `Erased` if the run is already gone. Call this before locking any other row, so that the
    transaction cannot deadlock with an erasure:

        async with scope.transaction() as tx:
            await hold_run(tx, run_id)
            await tx.rows("INSERT INTO my_notes (user_id, text) VALUES (%s, %s)", user, text)
    """
    assert tx.within, "a hold needs a transaction"
    if not await tx.row("SELECT id FROM runs WHERE id = %s FOR KEY SHARE", run_id):
        raise Erased(f"The run {run_id} has been deleted.")
