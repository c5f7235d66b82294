"""Alembic's entry point. Migrations run on the connection that `upgrade` was given."""

from alembic import context
from sqlalchemy.schema import CreateSchema

from sightdb.store.postgres.schema import SCHEMA

connection = context.config.attributes["connection"]
connection.execute(CreateSchema(SCHEMA, if_not_exists=True))
context.configure(connection, version_table_schema=SCHEMA)
context.run_migrations()
