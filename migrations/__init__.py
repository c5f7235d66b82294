"""Alembic migrations of the Postgres schema. docs/contributing.md says how to write one."""

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import Connection


def configuration(connection: Connection | None = None, has_rows: bool = False) -> Config:
    config = Config(attributes={"connection": connection, "has_rows": has_rows})
    config.set_main_option("script_location", "sightdb:migrations")
    return config


def is_known(revision: object) -> bool:
    """Whether this sightdb has the revision. One that it lacks comes from a newer sightdb."""
    return revision in [
        script.revision for script in ScriptDirectory.from_config(configuration()).walk_revisions()
    ]


def upgrade(connection: Connection, target: str = "head", has_rows: bool = False) -> None:
    """Migrate within the connection's transaction. If the store `has_rows`, each step is reported."""
    command.upgrade(configuration(connection, has_rows), target)
