"""Alembic's entry point. `Database` runs it, inside a transaction that holds the schema's lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
