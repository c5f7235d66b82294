"""Alembic migrations of the Postgres schema."""

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from sightdb.errors import SightdbError


def upgrade(connection: Connection, current: str | None) -> None:
    """Migrate from revision `current` to the newest, within the connection's transaction."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "sightdb:migrations")
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if current is not None and current not in known:
        raise SightdbError(
            f"this store has format {current}, from a newer sightdb; upgrade sightdb to open it"
        )
    command.upgrade(config, "head")
