"""The connection to the database, and the thread that keeps it off the event loop."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

import sqlalchemy as sa

from callspan.protocols.errors import SetupError

from . import schema

P = ParamSpec("P")
T = TypeVar("T")

MEMORY = "memory://"
_SQLITE = ("sqlite:///", "sqlite+aiosqlite:///")


class Database:
    """Runs queries in order, each in a transaction of its own."""

    def __init__(self, path: Path | None) -> None:
        self._thread = ThreadPoolExecutor(1, "callspan-database")
        self._engine = sa.create_engine(
            "sqlite://",
            creator=lambda: _connect(path),
            poolclass=sa.StaticPool,
            hide_parameters=True,  # They are transcripts, and errors get logged.
        )
        # `callspan keys` writes too, and a deferred transaction would fail instead of waiting.
        sa.event.listen(self._engine, "begin", lambda db: db.exec_driver_sql("BEGIN IMMEDIATE"))

    @classmethod
    async def open(cls, uri: str) -> Self:
        """Connect, and bring the tables up to date."""
        if uri != MEMORY and not uri.startswith(_SQLITE):
            raise SetupError("session_service_uri must be memory:// or sqlite:///PATH.")
        path = None if uri == MEMORY else Path(uri.partition(":///")[2]).expanduser()
        database = cls(path)
        try:
            await database.run(_migrate)
        except (OSError, sa.exc.DBAPIError, SetupError) as error:
            await database.close()
            cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
            raise SetupError(
                f"Cannot open the database {path}: {cause}. "
                "Choose another --data-dir or --session_service_uri."
            ) from error
        return database

    def run(
        self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        def transact() -> T:
            with self._engine.begin() as db:
                return query(db, *args, **kwargs)

        return asyncio.get_running_loop().run_in_executor(self._thread, transact)

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._engine.dispose)
        self._thread.shutdown()


def _connect(path: Path | None) -> sqlite3.Connection:
    if path and not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
    connection = sqlite3.connect(path or ":memory:", timeout=10, isolation_level=None)
    try:
        connection.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA foreign_keys=ON;"
        )
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _migrate(db: sa.Connection) -> None:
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
