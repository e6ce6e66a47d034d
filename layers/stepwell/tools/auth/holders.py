"""The `token_holders` row that all of a user's tokens and logins refer to.

Erasing the user deletes the row, and only an existing run can create it. A token that arrives after
the erasure therefore cannot be stored.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from psycopg.errors import ForeignKeyViolation

from stepwell.store.database import Scope
from stepwell.store.holds import Erased, hold_run

_FIND = "SELECT id FROM token_holders WHERE user_id = %s"
_MAKE = """
    INSERT INTO token_holders (user_id) VALUES (%s)
    ON CONFLICT (tenant, user_id) DO UPDATE SET user_id = excluded.user_id RETURNING id
"""


async def holder_of(scope: Scope, user: str | None, run: str | None) -> UUID | None:
    """Return the id of the user's row, creating the row if a run is asking."""
    if user is None:
        return None
    if run is None:
        found: UUID | None = await scope.value(_FIND, user)
        return found
    async with scope.transaction() as tx:
        await hold_run(tx, run)
        holder: UUID = await tx.value(_FIND, user) or await tx.value(_MAKE, user)
        return holder


@contextmanager
def while_held() -> Iterator[None]:
    """Raise `Erased` if a write fails because the user's row has been deleted."""
    try:
        yield
    except ForeignKeyViolation:
        raise Erased("The user of this login has been erased.") from None
