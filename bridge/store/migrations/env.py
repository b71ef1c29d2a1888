"""Alembic runs this for `upgrade_script`."""

from alembic import context

from callspan.bridge.store.migrations import VERSION_TABLE

context.configure(
    dialect_name=context.config.attributes["kind"],
    version_table=VERSION_TABLE,
    transactional_ddl=False,
    literal_binds=True,
)
context.run_migrations()
