"""The only way to Postgres: as a role that row-level security binds, for one tenant at a time."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import psycopg
from psycopg.rows import DictRow
from psycopg.types.json import Json

from stepwell.errors import Unavailable
from stepwell.settings import Settings
from stepwell.store.batcher import Batcher
from stepwell.store.connections import Connection as Connection
from stepwell.store.connections import Pool, connect, unavailable
from stepwell.store.wakeups import Wakeups
from stepwell.text import clean_json

T = TypeVar("T")
Row = DictRow
SHARED = "*"  # The tenant of the project's files. Every tenant reads its definitions.
NOBODY = ""  # Sees no tenant's rows; for routines that filter for themselves.


def as_json(value: Any) -> Json | None:
    return None if value is None else Json(value, _dumps)


def _dumps(value: Any) -> str:
    return json.dumps(clean_json(value), ensure_ascii=False, separators=(",", ":"))


class Database:
    def __init__(self, url: Callable[[], Awaitable[str]], settings: Settings) -> None:
        self._url = url
        self._settings = settings
        self.pool = Pool(url, size=settings.max_connections, patience=settings.database_seconds)
        self.wakeups = Wakeups()
        self._batchers: WeakValueDictionary[tuple[str, str], Batcher] = WeakValueDictionary()

    @property
    def settings(self) -> Settings:
        return self._settings

    def tenant(self, name: str) -> "Scope":
        return Scope(self, name)

    def batcher(self, tenant: str, sql: str) -> Batcher:
        """The same one, for as long as anybody is on it."""
        if not (batcher := self._batchers.get(key := (tenant, sql))):
            batcher = self._batchers[key] = Batcher(partial(_answers, self.tenant(tenant), sql))
        return batcher

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """For `Scope`. Only the statements that go through its `fetch` are bound to a tenant."""
        try:
            connection = await self.pool.take()
            try:
                yield connection
            finally:
                self.pool.give_back(connection)
                self.wakeups.deliver(connection.notices)
                connection.notices.clear()
        except (psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout) as error:
            raise unavailable(error) from error

    async def as_owner(self) -> Connection:
        """A connection with the URL's own privileges, for migrations.

        It may lead through a pooler, so use SET LOCAL in a transaction, and never SET.
        """
        return await connect(self._url, self._settings.database_seconds)

    async def close(self) -> None:
        self.pool.close()


@dataclass
class Transaction:
    connection: Connection
    after_commit: list[Callable[[], Awaitable[object]]] = field(default_factory=list)
    is_open: bool = True


@dataclass(frozen=True)
class Scope:
    """One tenant's view. Each statement commits by itself, unless this came from `transaction`."""

    database: Database
    name: str
    within: Transaction | None = None

    async def rows(self, sql: str, *values: Any, **named: Any) -> list[Row]:
        if self.within:
            return await self._open_transaction().connection.fetch(self.name, sql, named or values)
        async with self.database.connection() as connection:
            return await connection.fetch(self.name, sql, named or values)

    async def row(self, sql: str, *values: Any, **named: Any) -> Row | None:
        rows = await self.rows(sql, *values, **named)
        return rows[0] if rows else None

    async def value(self, sql: str, *values: Any, **named: Any) -> Any:
        row = await self.row(sql, *values, **named)
        return row and next(iter(row.values()))

    async def with_retry(self, sql: str, *values: Any) -> list[Row]:
        return await with_retry(partial(self.rows, sql, *values))

    async def batched(self, sql: str, **request: Any) -> Any:
        """One statement for all in this tenant who ask at about the same time.

        It takes their requests as a JSON array, and gives a value for each, in order.
        """
        assert not self.within, "it commits with the others"
        return await self.database.batcher(self.name, sql).submit(request)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator["Scope"]:
        if self.within:
            async with _savepoint(self._open_transaction()):
                yield self
            return
        async with self.database.connection() as connection, connection.transaction():
            transaction = Transaction(connection)
            try:
                yield Scope(self.database, self.name, transaction)
            finally:
                transaction.is_open = False
        for action in transaction.after_commit:
            await action()

    def after_commit(self, action: Callable[[], Awaitable[object]]) -> None:
        """Runs `action` once the transaction has committed and its connection is free.

        Actions run in order, and a rollback drops them. So does a crash, or an earlier action's
        error, so whatever must happen also needs a watchdog.
        """
        self._open_transaction().after_commit.append(action)

    def _open_transaction(self) -> Transaction:
        if not self.within or not self.within.is_open:
            raise RuntimeError("This needs an open transaction.")
        return self.within


@asynccontextmanager
async def _savepoint(transaction: Transaction) -> AsyncIterator[None]:
    earlier = len(transaction.after_commit)
    try:
        async with transaction.connection.transaction():
            yield
    except BaseException:
        transaction.connection.tenant = None  # The rollback may have undone its settings.
        del transaction.after_commit[earlier:]
        raise


async def with_retry(ask: Callable[[], Awaitable[T]]) -> T:
    """For a statement that is safe to repeat: outlasts a connection that breaks under it."""
    for _ in range(2):
        with suppress(Unavailable):
            return await ask()
    return await ask()


async def _answers(scope: Scope, sql: str, requests: list[Any]) -> list[Any]:
    return [next(iter(row.values())) for row in await scope.rows(sql, as_json(requests))]
