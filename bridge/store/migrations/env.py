"""Alembic runs this for `migrate`."""

from alembic import context

from callspan.bridge.store.migrations import VERSION_TABLE

url = context.config.attributes["url"]
context.configure(url=url, version_table=VERSION_TABLE, transactional_ddl=False, literal_binds=True)
context.run_migrations()
