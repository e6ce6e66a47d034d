"""Stores the caller of each WebSocket connection, and checks that caller again at each use.

Nothing happens when a client disconnects, because that would wake a paused database. The row is
deleted when a message to the client fails, or by the sweep that a later connection makes.
"""

from pydantic import TypeAdapter

from stepwell.access.callers import Caller
from stepwell.access.keyring import CONFIGURED_OWNER, Keyring
from stepwell.errors import Unauthorized
from stepwell.store.database import NOBODY, Database, as_json

_CALLER = TypeAdapter(Caller)
_INSERT = """
    INSERT INTO sockets (id, user_id, caller, seal) SELECT %s, %s, %s, %s FROM sweep_sockets()
    ON CONFLICT DO NOTHING
"""


class Connections:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database, self._keyring = database, keyring
        self._everyone = database.tenant(NOBODY)

    async def open(self, socket: str, caller: Caller) -> None:
        stored = as_json(_CALLER.dump_python(caller, mode="json"))
        seal = self._keyring.seal(socket) if caller == CONFIGURED_OWNER else None
        scope = self._database.tenant(caller.tenant)
        await scope.with_retry(_INSERT, socket, caller.user, stored, seal)

    async def caller_of(self, socket: str) -> Caller:
        """Return a connection's caller. Raises Unauthorized if its key or token no longer works."""
        for row in await self._everyone.with_retry("SELECT * FROM find_socket(%s)", socket):
            if row["seal"] in (None, self._keyring.seal(socket)):
                caller = _CALLER.validate_python(row["caller"])
                await self._keyring.confirm(caller)
                return caller
        raise Unauthorized("This connection's caller is no longer known. Connect again.")

    async def forget(self, socket: str) -> None:
        await self._everyone.with_retry("SELECT forget_socket(%s)", socket)
