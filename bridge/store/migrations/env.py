"""Alembic runs this, on the connection that `Database` hands over."""

from alembic import context

from callspan.bridge.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
