"""A real Postgres for tests. Each process has one server, and each test clones a database."""

import atexit
import tempfile
import uuid
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from functools import cache
from pathlib import Path

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo
from psycopg.rows import dict_row

from stepwell.store.database import Connection
from stepwell.store.migrate import migrate
from stepwell_infra.local.postgres import embedded_postgres


@asynccontextmanager
async def fresh_database() -> AsyncIterator[str]:
    """Yield the URL of an empty, migrated database, and drop the database afterwards."""
    name = f"test_{uuid.uuid4().hex}"
    async with await _connect("postgres") as server:
        if not await (
            await server.execute("SELECT 1 FROM pg_database WHERE datname = 'base'")
        ).fetchone():
            await server.execute("CREATE DATABASE base")
            async with await _connect("base") as base:
                await migrate(base)
        await server.execute(
            sql.SQL("CREATE DATABASE {} TEMPLATE base").format(sql.Identifier(name))
        )
        try:
            yield make_conninfo(_server(), dbname=name)
        finally:
            await server.execute(sql.SQL("DROP DATABASE {} (FORCE)").format(sql.Identifier(name)))


async def _connect(database: str) -> Connection:
    return await Connection.connect(
        _server(), dbname=database, autocommit=True, row_factory=dict_row
    )


@cache
def _server() -> str:
    stack = ExitStack()
    atexit.register(stack.close)
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="stepwell-"))
    url = stack.enter_context(embedded_postgres(Path(folder, "postgres")))
    with psycopg.connect(url, autocommit=True) as server:
        server.execute("ALTER SYSTEM SET fsync = off")  # Its data need not outlast a power cut.
        server.execute("SELECT pg_reload_conf()")
    return url
