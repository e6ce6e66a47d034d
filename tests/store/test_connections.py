import asyncio
import random
import time
from contextlib import asynccontextmanager, nullcontext, suppress
from datetime import UTC

import anyio
import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from stepwell.errors import Unavailable
from stepwell.settings import Settings
from stepwell.store.database import Database
from stepwell.testing.database import fresh_database
from tests.observe import eventually, sql
from tests.pgbouncer import pgbouncer

ADD = "INSERT INTO sessions (user_id, id, last_run) VALUES ('', %s, 'r')"
WHO = """SELECT current_user AS role, current_setting('stepwell.tenant', true) AS tenant,
    current_setting('search_path') AS path, current_setting('timezone') AS zone,
    current_setting('idle_in_transaction_session_timeout') AS timeout,
    current_setting('idle_session_timeout') AS idle"""


@pytest.fixture
async def direct():
    async with fresh_database() as url:
        sql(url, f"ALTER DATABASE {conninfo_to_dict(url)['dbname']} SET timezone = 'Asia/Tokyo'")
        yield url


@pytest.fixture(params=[nullcontext, pytest.param(pgbouncer, marks=pytest.mark.pooler)])
def url(request, direct):
    with request.param(direct) as url:
        yield url


@asynccontextmanager
async def opened(url, **settings):
    database = Database(lambda: asyncio.sleep(0, url), Settings(**settings))
    try:
        yield database
    finally:
        await database.close()


@pytest.fixture
async def database(url):
    async with opened(url) as database:
        yield database


async def test_tenants_that_share_connections_see_only_their_own_rows(database):
    scopes = [database.tenant(name) for name in ("a", "b", "it's", "d")]
    for scope in scopes:
        await scope.rows(ADD, scope.name)

    async def read(scope):
        select, own = "SELECT id FROM sessions", [{"id": scope.name}]
        assert await scope.rows(select) == own
        async with scope.transaction() as tx:
            assert [await tx.rows(select), await tx.rows(select)] == [own, own]

    await asyncio.gather(*map(read, scopes * 50))


async def test_every_statement_has_the_settings_even_after_a_savepoint_rolls_back(database):
    scope = database.tenant("a")
    seen = [await scope.row(WHO)]
    async with scope.transaction() as tx:
        with suppress(KeyError):
            async with tx.transaction():
                seen.append(await tx.row(WHO))
                raise KeyError
        seen += [await tx.row(WHO), await tx.row(WHO)]
    expected = ["stepwell_app", "a", "stepwell, public", "UTC", "20s"]
    assert [list(row.values())[:5] for row in seen] == [expected] * 4
    assert (await scope.value("SELECT now()")).tzinfo is UTC
    with pytest.raises(RuntimeError, match="open transaction"):
        await tx.rows(WHO)


@pytest.mark.pooler
async def test_nothing_is_left_on_the_poolers_connection(direct):
    with pgbouncer(direct, size=1) as url:
        look = f"{WHO}, (SELECT count(*) FROM pg_prepared_statements) AS prepared"
        with psycopg.connect(url, autocommit=True) as other:
            other.execute("SET stepwell.tenant = 'b'")
            before = other.execute(look).fetchone()
            async with opened(url) as database:
                for _ in range(8):
                    assert (await database.tenant("a").row(WHO))["tenant"] == "a"
            assert other.execute(look).fetchone() == before


async def test_the_server_ends_a_direct_connection_that_idles(direct):
    async with opened(direct) as database:
        assert (await database.tenant("a").row(WHO))["idle"] == "1min"


async def test_a_statement_is_not_run_if_the_role_cannot_be_taken(direct):
    name = conninfo_to_dict(direct)["dbname"]
    sql(direct, f"CREATE ROLE {name} LOGIN; CREATE TABLE public.notes (text text)")
    sql(direct, f"GRANT ALL ON public.notes TO {name}")
    async with opened(f"{direct} user={name}") as database:
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="stepwell_app"):
            await database.tenant("a").rows("INSERT INTO public.notes VALUES ('x')")
    assert sql(direct, "SELECT * FROM public.notes") == []


async def test_errors_are_raised_and_leave_the_connection_usable(database, direct):
    sql(direct, "CREATE TABLE late (n integer UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    scope = database.tenant("a")
    for statement, error in 2 * [
        ("SELECT nothing", psycopg.errors.UndefinedColumn),
        ("SELECT 1 / 0", psycopg.errors.DivisionByZero),
        ("INSERT INTO late VALUES (1), (1)", psycopg.errors.UniqueViolation),  # At the commit.
    ]:
        with pytest.raises(error):
            await scope.rows(statement)
        assert await scope.value("SELECT 1") == 1


async def test_a_connection_that_breaks_under_a_statement_is_replaced(database, direct):
    scope = database.tenant("a")
    sleeping = asyncio.create_task(scope.rows("SELECT pg_sleep(100)"))
    end = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
             WHERE wait_event = 'PgSleep' AND datname = current_database()"""
    await eventually(lambda: sql(direct, end))
    with pytest.raises(Unavailable):
        await sleeping
    assert await scope.value("SELECT 1") == 1


async def test_actions_follow_the_commit_and_are_dropped_by_a_rollback(url):
    async with opened(url, max_connections=1) as database:
        scope, done = database.tenant("a"), []

        async def count():
            done.append(await scope.value("SELECT count(*) FROM sessions"))

        with suppress(KeyError):
            async with scope.transaction() as tx:
                tx.after_commit(count)
                raise KeyError
        async with scope.transaction() as tx:
            async with tx.transaction():
                tx.after_commit(count)
            with suppress(KeyError):
                async with tx.transaction():
                    tx.after_commit(count)
                    raise KeyError
            await tx.rows(ADD, "s")
        assert done == [1]


@pytest.mark.parametrize("manner", ["once", "twice", "anyio"])
async def test_a_cancellation_at_any_await_loses_no_connection(url, manner):
    """Each round cancels two callers one turn of the loop later, while a third waits its turn."""
    async with opened(url, max_connections=1, database_seconds=20) as database:
        scope = database.tenant("a")

        async def work(cancel_scope):
            with cancel_scope:
                await scope.batched("SELECT 1 FROM json_array_elements(%s)")
                async with scope.transaction() as tx, tx.transaction():
                    await tx.rows("SELECT 1")

        for turns in range(60):
            assert await scope.value("SELECT 2") == 2
            cancel_scopes = [anyio.CancelScope(), anyio.CancelScope()]
            tasks = [asyncio.create_task(work(it)) for it in cancel_scopes]
            bystander = asyncio.create_task(database.tenant("b").row(WHO))
            for _ in range(turns):
                await asyncio.sleep(0)
                await_replies()
            for _ in range(2 if manner == "twice" else 1):
                for target in cancel_scopes if manner == "anyio" else tasks:
                    target.cancel()
                await asyncio.sleep(0)
            for outcome in await asyncio.gather(*tasks, return_exceptions=True):
                assert not isinstance(outcome, Exception)
            assert (await bystander)["tenant"] == "b"
            await eventually(lambda: database.pool.in_use == 0)


async def test_callers_cancelled_while_a_crowd_waits_for_connections_lose_none(direct):
    """The risk is a caller that is cancelled just as it is handed a connection."""
    async with opened(direct, max_connections=3, database_seconds=20) as database:
        scope, chance = database.tenant("a"), random.Random(0)

        async def work():
            for _ in range(2):
                await scope.rows("SELECT 1")

        async def start_and_cancel():
            task = asyncio.create_task(work())
            for _ in range(chance.randrange(1, 25)):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])

        for _ in range(40):
            await asyncio.gather(*(start_and_cancel() for _ in range(20)))
        async with scope.transaction() as one, scope.transaction() as two:
            pids = {await it.value("SELECT pg_backend_pid()") for it in (one, two, scope)}
        assert (len(pids), database.pool.in_use) == (3, 0)


def await_replies():
    """Blocks the loop for a moment, so that few of its turns are spent on waiting for Postgres."""
    time.sleep(0.0003)
