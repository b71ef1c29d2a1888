"""Brings the tables up to date. The files in `versions` are the schema."""

import io

from callspan.protocols.errors import SetupError

from ..transaction import Transaction

VERSION = "0001"
VERSION_TABLE = "callspan_version"


def migrate(db: Transaction, to: str = VERSION) -> None:
    db.rows(db.engine.migration_lock)  # Nodes that start together take turns.
    found = VERSION_TABLE in db.tables() and db.value(f"SELECT version_num FROM {VERSION_TABLE}")
    if found == to:
        return
    if found and found > to:
        raise SetupError("a newer callspan wrote it")
    # Imported late, because most starts have nothing to migrate.
    from alembic import command
    from alembic.config import Config

    statements = io.StringIO()
    config = Config(output_buffer=statements, attributes={"url": db.engine.alembic_url})
    config.set_main_option("script_location", f"{__package__}:")
    # Alembic writes the SQL and we run it, inside the transaction that holds the lock.
    command.upgrade(config, f"{found or 'base'}:{to}", sql=True)
    for statement in statements.getvalue().split(";\n")[:-1]:
        db.connection.execute(statement)
