"""The connection to the database, and the threads that keep it off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import monotonic
from typing import Concatenate, ParamSpec, Protocol, Self, TypeVar

import sqlalchemy as sa

from callspan.protocols.errors import Outage, SetupError

from ..health import Health, first_line
from . import engines, schema

P = ParamSpec("P")
T = TypeVar("T")

# How long a call or a run that is under way waits for the database to come back.
OUTAGE_SECONDS = 300.0
_RETRY_SECONDS = 0.5


class Queries(Protocol):
    def run(
        self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        """Run a query in a transaction of its own."""

    def patient(self) -> "Queries":
        """Return a view whose queries run in order, and wait out an outage."""


class Database:
    def __init__(self, engine: sa.Engine, health: Health) -> None:
        self._engine, self._health = engine, health
        self.remote = engine.dialect.name != "sqlite"
        threads = engines.POSTGRES_CONNECTIONS if self.remote else 1
        self._threads = ThreadPoolExecutor(threads, "callspan-database")
        self.outage_seconds = OUTAGE_SECONDS

    @classmethod
    async def open(cls, uri: str, health: Health | None = None) -> Self:
        """Connect, and bring the tables up to date."""
        database = cls(engines.create_engine(uri), Health() if health is None else health)
        try:
            await database._in_thread(partial(database._transact, _migrate))
        except (OSError, sa.exc.DBAPIError, SetupError) as error:
            await database.close()
            cause = getattr(error, "strerror", None) or first_line(getattr(error, "orig", error))
            raise SetupError(
                f"Cannot open the database {database._engine.url.database}: {cause}. "
                "Check --data-dir and --session_service_uri."
            ) from error
        database._health.note("database")
        return database

    def run(
        self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        return self._in_thread(partial(self._watch, lambda db: query(db, *args, **kwargs)))

    def patient(self) -> Queries:
        return _Patient(self) if self.remote else self

    async def answers(self) -> bool:
        try:
            await asyncio.wait_for(self.run(lambda db: db.exec_driver_sql("SELECT 1").close()), 2)
        except (Outage, TimeoutError, sa.exc.DBAPIError):
            return False
        return True

    async def close(self) -> None:
        await self._in_thread(self._engine.dispose)
        await asyncio.to_thread(self._threads.shutdown)

    def _in_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work)

    def _transact(self, query: Callable[[sa.Connection], T]) -> T:
        with self._engine.begin() as db:
            return query(db)

    def _watch(self, query: Callable[[sa.Connection], T]) -> T:
        try:
            result = self._transact(query)
        except sa.exc.DBAPIError as error:
            if not engines.is_outage(self._engine, error):
                raise
            self._health.note("database", error.orig)
            raise Outage("database") from None
        self._health.note("database")
        return result


class _Patient:
    def __init__(self, database: Database) -> None:
        self._database, self._turn = database, asyncio.Lock()

    def run(
        self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        async def insist() -> T:
            asked = monotonic()
            async with self._turn:
                while True:
                    try:
                        return await self._database.run(query, *args, **kwargs)
                    except Outage:
                        if monotonic() - asked > self._database.outage_seconds:
                            raise
                    await asyncio.sleep(_RETRY_SECONDS)

        return asyncio.create_task(insist())

    def patient(self) -> Queries:
        return self._database.patient()


def _migrate(db: sa.Connection) -> None:
    engines.lock_for_migration(db)
    if sa.inspect(db).has_table(schema.VERSION_TABLE):
        found = db.scalar(sa.text(f"SELECT version_num FROM {schema.VERSION_TABLE}"))
        if found == schema.VERSION:
            return
        if found and found > schema.VERSION:
            raise SetupError("a newer callspan wrote it")
    # Imported late, because most starts have nothing to migrate.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", f"{__package__}:migrations")
    command.upgrade(config, schema.VERSION)
