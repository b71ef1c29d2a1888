"""Brings the tables up to date. The files in `versions` are the schema."""

import io
from pathlib import Path

from callspan.protocols.errors import SetupError

from ..transaction import Transaction

VERSION = "0001"
VERSION_TABLE = "callspan_version"
# Alembic wrote these, so that a first start saves the time and the memory of loading it.
FROM_SCRATCH = {kind: Path(__file__).with_name(f"{kind}.sql") for kind in ("sqlite", "postgresql")}


def migrate(db: Transaction) -> None:
    db.rows(db.engine.migration_lock)  # Nodes that start together take turns.
    found = VERSION_TABLE in db.tables() and db.value(f"SELECT version_num FROM {VERSION_TABLE}")
    if not found:
        db.run_script(FROM_SCRATCH[db.engine.kind].read_text())
    elif found < VERSION:
        db.run_script(upgrade_script(db.engine.kind, since=found))
    elif found > VERSION:
        raise SetupError("a newer callspan wrote it")


def upgrade_script(kind: str, since: str = "base", to: str = VERSION) -> str:
    """Alembic only writes the SQL, for it has to run inside the transaction that holds the lock."""
    from alembic import command
    from alembic.config import Config

    script = io.StringIO()
    config = Config(output_buffer=script, attributes={"kind": kind})
    config.set_main_option("script_location", f"{__package__}:")
    command.upgrade(config, f"{since}:{to}", sql=True)
    return "".join(f"{line.rstrip()}\n" for line in script.getvalue().strip().splitlines())
