"""Ways for a test to look at a run from outside."""

import asyncio
import inspect
from contextlib import asynccontextmanager

import psycopg
from psycopg.rows import dict_row

from stepwell.store.database import Database
from stepwell_infra.crashtest.final_state import shown_text as shown_text


async def eventually(check, seconds=30):
    async with asyncio.timeout(seconds):
        while True:
            found = check()
            if found := await found if inspect.isawaitable(found) else found:
                return found
            await asyncio.sleep(0.02)


def sql(url, statement, *values):
    """As the tables' owner, who sees every tenant."""
    options = {"autocommit": True, "row_factory": dict_row, "options": "-c search_path=stepwell"}
    with psycopg.connect(url, **options) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else []


def watching_commits(on_commit):
    """A `Database.connection` that calls `on_commit("before")` and `on_commit("after")`."""
    original = Database.connection
    turn = asyncio.Lock()

    @asynccontextmanager
    async def connection(self):
        async with original(self) as db:
            await db.execute("BEGIN")
            try:
                yield db
            except BaseException:
                await db.rollback()
                raise
            cursor = await db.execute("SELECT pg_current_xact_id_if_assigned() AS wrote")
            if not (await cursor.fetchone())["wrote"]:
                await db.commit()
                return
            async with turn:
                on_commit("before")
                await db.commit()
                on_commit("after")

    return connection
