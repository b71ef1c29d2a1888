"""The one statement that the two databases spell differently."""

from importlib import import_module

import sqlalchemy as sa


def insert_unless_present(db: sa.Connection, table: sa.Table, **row: object) -> None:
    insert = import_module(f"sqlalchemy.dialects.{db.dialect.name}").insert
    db.execute(insert(table).values(row).on_conflict_do_nothing())
