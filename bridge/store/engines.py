"""What differs between SQLite and PostgreSQL."""

import sqlite3
from importlib import import_module
from pathlib import Path

import sqlalchemy as sa

from callspan.protocols.errors import SetupError

from ..extras import needing

MEMORY = "memory://"
POSTGRES_CONNECTIONS = 8

_MIGRATION_LOCK = 0x63616C6C7370616E  # "callspan"
# Without these, a query to a host that has vanished would wait for a quarter of an hour.
_TIMEOUTS = {"connect_timeout": "5", "tcp_user_timeout": "10000", "keepalives_idle": "5"}


def create_engine(uri: str) -> sa.Engine:
    """Parameters are hidden because they are transcripts, and errors get logged."""
    kind = uri.partition("://")[0].partition("+")[0]  # ADK's addresses name an async driver.
    if uri == MEMORY:
        return _sqlite(None)
    if kind == "sqlite" and ":///" in uri:
        return _sqlite(Path(uri.partition(":///")[2]).expanduser())
    if kind in ("postgresql", "postgres") and "://" in uri:
        return _postgres(uri)
    raise SetupError("session_service_uri must be memory://, sqlite:///PATH or postgresql://….")


def lock_for_migration(db: sa.Connection) -> None:
    """Make nodes that start together take turns. SQLite's transactions do so already."""
    if db.dialect.name == "postgresql":
        db.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))


def is_outage(engine: sa.Engine, error: sa.exc.DBAPIError) -> bool:
    remote = engine.dialect.name == "postgresql"
    return remote and (error.connection_invalidated or isinstance(error, sa.exc.OperationalError))


def insert_unless_present(db: sa.Connection, table: sa.Table, **row: object) -> bool:
    insert = import_module(f"sqlalchemy.dialects.{db.dialect.name}").insert
    statement = insert(table).values(row).on_conflict_do_nothing().returning(sa.literal(1))
    return db.scalar(statement) is not None


def _postgres(uri: str) -> sa.Engine:
    try:
        url = sa.make_url(uri).set(drivername="postgresql+psycopg")
    except (ValueError, sa.exc.ArgumentError):
        raise SetupError(
            "Write session_service_uri as postgresql://USER:PASSWORD@HOST/NAME."
        ) from None
    with needing("postgres"):
        return sa.create_engine(
            url.update_query_dict({k: v for k, v in _TIMEOUTS.items() if k not in url.query}),
            pool_size=POSTGRES_CONNECTIONS,
            pool_pre_ping=True,
            hide_parameters=True,
        )


def _sqlite(path: Path | None) -> sa.Engine:
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path or ":memory:")),
        creator=lambda: _connect(path),
        poolclass=sa.StaticPool,
        hide_parameters=True,
    )
    # Other processes write too, and a deferred transaction would fail instead of waiting.
    sa.event.listen(engine, "begin", lambda db: db.exec_driver_sql("BEGIN IMMEDIATE"))
    return engine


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
