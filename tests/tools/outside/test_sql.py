import hmac
import json
import uuid

import psycopg
import pytest
import pytest_asyncio
from psycopg.conninfo import make_conninfo

from stepwell.errors import ToolError
from stepwell.testing.database import fresh_database
from tests.pgbouncer import pgbouncer
from tests.tools.outside.calls import invoke

pytestmark = pytest.mark.asyncio(loop_scope="module")

SHOP = """
    CREATE ROLE {0}_strict LOGIN; CREATE ROLE {0}_loose LOGIN;
    CREATE TABLE public.orders (id serial PRIMARY KEY, owner text, total numeric);
    CREATE TABLE public.salaries (amount int);
    COMMENT ON COLUMN orders.total IS 'In euros';
    INSERT INTO orders (owner, total) VALUES ('ann', 0.10), ('bob', 2), ('o''hara', 3);
    CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM orders';
    GRANT ALL ON orders TO {0}_strict, {0}_loose;
    ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON orders USING (owner = current_setting('app.user', true));
    REVOKE EXECUTE ON FUNCTION set_config FROM PUBLIC;
    GRANT EXECUTE ON FUNCTION set_config TO {0}_loose;
"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def urls():
    prefix = f"r{uuid.uuid4().hex}"
    async with fresh_database() as url:
        with psycopg.connect(url, autocommit=True) as owner:
            owner.execute(SHOP.format(prefix))
        roles = {role: make_conninfo(url, user=f"{prefix}_{role}") for role in ("strict", "loose")}
        yield {**roles, "owner": url, "broken": "postgres//ann:hunter2@", "KEY": "signing-key"}


@pytest.fixture
def ask(urls):
    async def ask(query=None, *values, user="ann", **settings):
        config = {"sql": {"secret": "strict", "bind": {"app.user": "user"}, **settings}}
        arguments = {"query": query, "parameters": list(values)}
        return (await invoke("sql", arguments, config, urls, user=user)).content

    return ask


async def test_each_user_reads_their_own_rows_exactly(ask):
    assert await ask("SELECT owner, total FROM orders;") == '{"owner":"ann","total":0.10}'
    assert await ask("SELECT id AS r FROM orders -- mine", user="o'hara") == '{"r":3}'
    assert await ask("SELECT * FROM orders WHERE owner LIKE 'b%'") == "No rows."
    with pytest.raises(ToolError, match="needs the run's user"):
        await ask("SELECT 1", user=None)


@pytest.mark.pooler
async def test_a_query_leaves_nothing_to_the_next_client_of_a_pooler(urls):
    left = """SELECT coalesce(current_setting('app.user', true), ''),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())"""
    config = {"sql": {"secret": "pooled", "bind": {"app.user": "user"}}}
    query = {"query": "SELECT owner FROM orders, pg_advisory_lock(1)"}
    with pgbouncer(urls["strict"], size=1) as url:
        for user in ("ann", "bob"):
            result = await invoke("sql", query, config, {"pooled": url}, user=user)
            assert json.loads(result.content) == {"owner": user}
            with psycopg.connect(url) as next_client:
                assert next_client.execute(left).fetchone() == ("", 0)


async def test_parameters_stay_data(ask):
    text = "'; DROP TABLE orders; --"
    row = await ask("SELECT $1::text AS a, $2 + 1 AS b", text, 2)
    assert json.loads(row) == {"a": text, "b": 3}


async def test_the_schema_shows_what_the_role_may_read(ask):
    table = "orders(id integer, owner text, total numeric /* In euros */) PRIMARY KEY (id)"
    assert await ask() == table


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("DELETE FROM orders", "one SELECT"),
        ("SELECT 1; COMMIT; DELETE FROM orders", "one SELECT"),
        ("WITH gone AS (DELETE FROM orders RETURNING 1) SELECT * FROM gone", "one SELECT"),
        ("SELECT 1) a, (SELECT 2", "one SELECT"),
        ("SELECT wipe()", "read-only transaction"),
        ("SET app.user = 'bob'", "one SELECT"),
        ("SELECT set_config('app.user', 'bob', true), * FROM orders", "permission denied"),
        ("SELECT query_to_xml('SET app.\"user\" = bob', true, true, '')", "not allowed|cannot"),
        ("SELECT totl FROM orders", "Perhaps you meant"),
    ],
)
async def test_a_query_can_change_neither_data_nor_its_user(ask, query, message):
    with pytest.raises(ToolError, match=message):
        await ask(query)


async def test_rows_size_and_time_are_capped(ask):
    rows = await ask("SELECT generate_series(1, 1e12::bigint) AS n", max_rows=2)
    assert rows == '{"n":1}\n{"n":2}\n[There are more than these 2 rows. Narrow the query.]'
    assert len(await ask("SELECT repeat('x', 1000000)")) < 20_100
    with pytest.raises(ToolError, match=r"stopped after 0\.2 seconds"):
        await ask("SELECT pg_sleep(60)", timeout=0.2)


@pytest.mark.parametrize(
    ("secret", "message"),
    [("owner", "superuser"), ("loose", "not safe"), ("broken", "Check the URL"), ("X", "not set")],
)
async def test_a_login_that_will_not_do_is_refused(ask, secret, message):
    with pytest.raises(ToolError, match=message) as refusal:
        await ask("SELECT 1", secret=secret)
    assert "hunter2" not in refusal.value.message


async def test_bound_values_can_be_signed(ask):
    query = "SELECT current_setting('app.user_signature') AS it"
    row = json.loads(await ask(query, secret="loose", signing_secret="KEY"))
    assert row["it"] == hmac.new(b"signing-key", b"app.user=ann", "sha256").hexdigest()
