"""The real handlers on a scratch database, with a host that lets nothing out behind their back.

Every replay is the same run, put back as it was when it started, so its ids never differ.
"""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, cast

from psycopg import sql

from stepwell.host import Host
from stepwell.jobs import Job, Ticket
from stepwell.store.batcher import Batcher
from stepwell.store.database import Connection, Database
from stepwell_functions.runtime import Runtime
from stepwell_infra.crashtest.recording import Request, Unrecorded
from stepwell_infra.local.host import LocalHost

TENANT = "default"
_TABLES = ("sessions", "runs", "events", "attachments")  # What a start writes, parents first.
_JOBS_FOR_TOOLS = ("list_tools", "embed_tools", "index_passages", "ingest")


class Killed(BaseException):
    """The worker is dead. What it does on its way out can't reach the database."""


class Enclosure:
    """A Host. It drops the jobs that would tell the outside world, or start a chore."""

    def __init__(self, real: LocalHost) -> None:
        self._real = real
        self.sealed = False
        self.launches: deque[tuple[Ticket, bool]] = deque()

    async def launch(self, ticket: Ticket, *, route: bool) -> None:
        self.launches.append((ticket, route))

    async def enqueue(self, job: Job, delay: float = 0) -> None:
        if not self.sealed and job["job"] in _JOBS_FOR_TOOLS:
            await self._real.enqueue(job, delay)

    async def secret(self, name: str) -> str | None:
        return await self._real.secret(name)

    def __getattr__(self, name: str) -> Any:
        if self.sealed:
            raise Unrecorded(Request(name, "", ""))
        return getattr(self._real, name)


class WatchedDatabase(Database):
    """Tells of each commit that wrote something."""

    on_commit: Callable[[], Awaitable[None]] | None = None
    dead = False

    def batcher(self, tenant: str, sql: str) -> Batcher:
        """Workers share none, as on AWS. Else one that is held at a commit would hold the next."""
        self._batchers.clear()
        return super().batcher(tenant, sql)

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        if self.dead:
            raise Killed
        async with super().connection() as connection, connection.transaction():
            yield connection
            cursor = await connection.execute("SELECT pg_current_xact_id_if_assigned() AS id")
            wrote = any(row["id"] for row in await cursor.fetchall())
        if wrote and self.on_commit:
            await self.on_commit()


class Rig:
    def __init__(self, real: LocalHost, database: WatchedDatabase, owner: Connection) -> None:
        self._real, self._owner = real, owner
        self.database = database
        self.host = Enclosure(real)
        rest = cast(Host, self.host), real.runtime.settings, real.runtime.project
        self.workers = Runtime(database, *rest)
        self.workers.swap_model = real.runtime.swap_model
        self.caller = Runtime(real.runtime.database, *rest)  # Its commits are no boundaries.
        self.scope = real.runtime.database.tenant(TENANT)
        self._first_launches: list[tuple[Ticket, bool]] = []

    async def mark_start(self) -> None:
        self._first_launches = list(self.host.launches)
        await self._each_table("CREATE TEMP TABLE {saved} AS TABLE {table}")

    async def seal(self) -> None:
        self.host.sealed = True
        await self._real.executions.close()

    async def rewind(self) -> None:
        async with self._owner.transaction():
            await self._owner.execute("DELETE FROM stepwell.sessions")
            await self._owner.execute("UPDATE saved_runs SET ticked_at = now()")
            await self._each_table("INSERT INTO {table} TABLE {saved}")
        self.host.launches = deque(self._first_launches)

    async def _each_table(self, statement: str) -> None:
        for name in _TABLES:
            table, saved = sql.Identifier("stepwell", name), sql.Identifier(f"saved_{name}")
            await self._owner.execute(sql.SQL(statement).format(table=table, saved=saved))


@asynccontextmanager
async def rig_on(real: LocalHost, database_url: str) -> AsyncIterator[Rig]:
    async def url() -> str:
        return database_url

    database = WatchedDatabase(url, real.runtime.settings)
    try:
        async with await database.as_owner() as owner:
            await owner.execute("SET search_path = stepwell, public")
            yield Rig(real, database, owner)
    finally:
        await database.close()
