"""Runs the real handlers on a scratch database, with a host that blocks unrecorded actions.

Every replay restores the same run to its starting state, so ids are the same in every replay.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from typing import Any, cast

from psycopg import sql

from stepwell.errors import Unavailable
from stepwell.host import Host, Report, ToolboxLost
from stepwell.jobs import ClaimedCall, Job, Ticket
from stepwell.settings import Settings
from stepwell.store.batcher import Batcher
from stepwell.store.database import Connection, Database
from stepwell.text import Json
from stepwell_functions import tool
from stepwell_functions.runtime import Runtime
from stepwell_infra.crashtest.code_audit import CodeAudit
from stepwell_infra.crashtest.recording import Request, Unrecorded
from stepwell_infra.local.executions import LocalContext
from stepwell_infra.local.host import LocalHost

TENANT = "default"
# The tables that starting a run writes to, with parents before their children.
_TABLES = ("sessions", "runs", "events", "attachments", "run_messages")
_JOBS_FOR_TOOLS = ("list_tools", "embed_tools", "index_passages", "ingest")


class Killed(BaseException):
    """Simulates the death of a worker. The worker's cleanup code cannot reach the database."""


class IsolatedHost:
    """A Host that drops the jobs that would notify other systems or start background runs.

    Once it is sealed, any use of the real host other than reading a secret raises Unrecorded.
    """

    workers: Runtime

    def __init__(self, real: LocalHost) -> None:
        self._real = real
        self.sealed = False
        self.code_audit = CodeAudit(real)
        self.launches: deque[tuple[Ticket, bool]] = deque()

    async def launch(self, ticket: Ticket, *, route: bool) -> None:
        self.launches.append((ticket, route))

    async def enqueue(self, job: Job, delay: float = 0) -> None:
        if not self.sealed and job["job"] in _JOBS_FOR_TOOLS:
            await self._real.enqueue(job, delay)

    async def invoke_tool(self, request: ClaimedCall, timeout: float) -> Json:
        try:
            return await tool.handle(self.workers, dict(request), LocalContext("tool"))
        except Unavailable as error:
            raise ToolboxLost(error.message) from error

    async def toolbox(self, request: Json, timeout: float, report: Report | None = None) -> Json:
        if self.sealed:
            raise Unrecorded(Request("toolbox", "", ""))
        return await self.code_audit.toolbox(request, timeout, report)

    async def secret(self, name: str) -> str | None:
        return await self._real.secret(name)

    async def token_key(self) -> str:
        return await self._real.token_key()

    def __getattr__(self, name: str) -> Any:
        if self.sealed:
            raise Unrecorded(Request(name, "", ""))
        return getattr(self._real, name)


class WatchedDatabase(Database):
    """A database that calls `on_commit` after each commit that wrote something."""

    on_commit: Callable[[], Awaitable[None]] | None = None
    dead = False

    def batcher(self, tenant: str, sql: str) -> Batcher:
        """Return a new batcher, because workers on AWS do not share one.

        With a shared batcher, a worker that is paused at a commit would block the next worker.
        """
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


class SerialRuntime(Runtime):
    """Makes a step's calls one after another, so that every replay ends them in one order."""

    def start_call(self, call: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        step = str(id(asyncio.current_task()))  # A duplicate worker's calls take their own turns.
        earlier = [task for task in self.calls if task.get_name() == step and not task.done()]

        async def in_turn() -> None:
            with closing(call):
                await asyncio.gather(*earlier)
                await call

        task = super().start_call(in_turn())
        task.set_name(step)
        return task


class Fixture:
    def __init__(self, real: LocalHost, database: WatchedDatabase, owner: Connection) -> None:
        self._real, self._owner = real, owner
        self.database = database
        self.host = IsolatedHost(real)
        rest = cast(Host, self.host), real.runtime.settings, real.runtime.project
        self.workers = self.host.workers = SerialRuntime(database, *rest)
        self.workers.swap_model = real.runtime.swap_model
        # The caller uses the unwatched database, so its commits are not boundaries.
        self.caller = Runtime(real.runtime.database, *rest)
        self.scope = real.runtime.database.tenant(TENANT)
        self._first_launches: list[tuple[Ticket, bool]] = []

    def make_calls(self, *, in_place: bool) -> None:
        """Choose whether steps make short calls themselves, or hand all to the state machine."""
        most = Settings.max_calls_in_place if in_place else 0
        self.workers.settings = replace(self.workers.settings, max_calls_in_place=most)

    async def mark_start(self) -> None:
        self._first_launches = list(self.host.launches)
        await self._each_table("CREATE TEMP TABLE {saved} AS TABLE {table}")

    async def seal(self) -> None:
        self.host.sealed = True
        await self._real.executions.close()

    async def rewind(self) -> None:
        async with self._owner.transaction():
            await self._owner.execute("DELETE FROM stepwell.sessions")
            await self._owner.execute("DELETE FROM stepwell.signals")
            await self._owner.execute("UPDATE saved_runs SET ticked_at = now()")
            await self._each_table("INSERT INTO {table} TABLE {saved}")
        self.host.launches = deque(self._first_launches)

    async def _each_table(self, statement: str) -> None:
        for name in _TABLES:
            table, saved = sql.Identifier("stepwell", name), sql.Identifier(f"saved_{name}")
            await self._owner.execute(sql.SQL(statement).format(table=table, saved=saved))


@asynccontextmanager
async def open_fixture(real: LocalHost, database_url: str) -> AsyncIterator[Fixture]:
    async def url() -> str:
        return database_url

    database = WatchedDatabase(url, real.runtime.settings)
    try:
        async with await database.as_owner() as owner:
            await owner.execute("SET search_path = stepwell, public")
            yield Fixture(real, database, owner)
    finally:
        await database.close()
