"""Alembic runs this with the connection that `migrate` has locked."""

from alembic import context

from redraft.store.migrate import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
