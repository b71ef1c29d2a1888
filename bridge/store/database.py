"""The connection to the database, and the threads that keep it off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Concatenate, ParamSpec, Protocol, Self, TypeVar

from callspan.protocols.errors import Outage, SetupError

from ..health import Health, first_line
from .engines import Connection, Engine, engine_for
from .migrations import migrate
from .transaction import Transaction

P = ParamSpec("P")
T = TypeVar("T")

# How long a call or a run that is under way waits for the database to come back.
OUTAGE_SECONDS = 300.0
_RETRY_SECONDS = 0.5
_QUERY_SECONDS = 30.0


class Queries(Protocol):
    def run(
        self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        """Run a query in a transaction of its own."""

    def patient(self) -> "Queries":
        """Return a view whose queries run in order, and wait out an outage."""


class Database:
    def __init__(self, engine: Engine, health: Health) -> None:
        self._engine, self._health = engine, health
        self.remote = bool(engine.outages)
        self.outage_seconds = OUTAGE_SECONDS
        self._threads = ThreadPoolExecutor(engine.connections, "callspan-database")
        self._idle: list[Connection] = []

    @classmethod
    async def open(cls, uri: str, health: Health | None = None) -> Self:
        """Connect, and bring the tables up to date."""
        database = cls(engine := engine_for(uri), Health() if health is None else health)
        try:
            await database._in_thread(partial(database._transact, migrate))
        except (OSError, engine.error, SetupError) as error:
            await database.close()
            cause = getattr(error, "strerror", None) or first_line(error)
            raise SetupError(
                f"Cannot open the database {engine.name}: {cause}. "
                "Check --data-dir and --session_service_uri."
            ) from error
        database._health.note("database")
        return database

    def run(
        self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        running = self.start(lambda db: query(db, *args, **kwargs))
        return asyncio.create_task(self._in_time(running)) if self.remote else running

    def start(self, query: Callable[[Transaction], T]) -> asyncio.Future[T]:
        """Run a query however long it takes."""
        return self._in_thread(partial(self._watch, query))

    def patient(self) -> Queries:
        return _Patient(self) if self.remote else self

    async def answers(self) -> bool:
        try:
            await asyncio.wait_for(self.run(Transaction.value, "SELECT 1"), 2)
        except (Outage, TimeoutError, self._engine.error):
            return False
        return True

    async def close(self) -> None:
        await self._in_thread(self._disconnect)  # SQLite's belongs to its thread.
        await asyncio.to_thread(self._threads.shutdown)
        self._disconnect()

    async def _in_time(self, running: asyncio.Future[T]) -> T:
        try:
            return await asyncio.wait_for(running, _QUERY_SECONDS)
        except TimeoutError as error:
            self._health.note("database", error)
            raise Outage("database") from None

    def _in_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.wrap_future(self._threads.submit(work))

    def _watch(self, query: Callable[[Transaction], T]) -> T:
        try:
            result = self._transact(query)
        except self._engine.outages as error:
            self._health.note("database", error)
            raise Outage("database") from None
        self._health.note("database")
        return result

    def _transact(self, query: Callable[[Transaction], T]) -> T:
        connection = self._begin()
        try:
            result = query(Transaction(connection, self._engine))
            connection.commit()
        except BaseException:
            with suppress(self._engine.error):
                connection.rollback()
            raise
        finally:
            self._idle.append(connection)
        return result

    def _begin(self) -> Connection:
        while True:
            try:
                connection, is_new = self._idle.pop(), False
            except IndexError:
                connection, is_new = self._engine.connect(), True
            try:
                connection.execute(self._engine.begin)
                return connection
            except self._engine.outages:  # An idle one may date from before a restart.
                connection.close()
                if is_new:
                    raise
            except BaseException:
                self._idle.append(connection)
                raise

    def _disconnect(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


class _Patient:
    def __init__(self, database: Database) -> None:
        self._database, self._turn = database, asyncio.Lock()

    def run(
        self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        async def insist() -> T:
            asked = monotonic()
            async with self._turn:
                while True:
                    try:
                        return await self._database.start(lambda db: query(db, *args, **kwargs))
                    except Outage:
                        if monotonic() - asked > self._database.outage_seconds:
                            raise
                    await asyncio.sleep(_RETRY_SECONDS)

        return asyncio.create_task(insist())

    def patient(self) -> Queries:
        return self._database.patient()
