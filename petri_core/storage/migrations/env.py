"""Alembic's entry point. `Database.migrate` hands it a connection that is inside a transaction."""

from alembic import context

from petri_core.storage.tables import Table

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Table.metadata,
    version_table="petri_revision",
)
context.run_migrations()
