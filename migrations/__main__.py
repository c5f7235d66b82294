"""`make migration NAME="what changes"`: starts the next migration from the changes to the schema."""

import io
import re
import textwrap
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from alembic.autogenerate import produce_migrations
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import Connection

from sightdb.store.postgres import schema
from sightdb.store.postgres.database import Database

_TEMPLATE = '''"""{summary}."""

from sightdb.migrations.steps import run_steps

revision = "{revision}"
down_revision = "{previous}"

_TABLES = """
{statements}
"""


def upgrade() -> None:
    run_steps({{"changing the tables": _TABLES}})
'''


def drafted_sql(connection: Connection) -> str:
    """Return the statements that take a database to the declared schema, as far as Alembic can tell."""

    def is_ours(name: str | None, kind: str, _: object) -> bool:
        return name == schema.SCHEMA if kind == "schema" else name != "alembic_version"

    live = MigrationContext.configure(connection, opts={"include_schemas": True, "include_name": is_ours})
    changes = produce_migrations(live, schema.metadata).upgrade_ops
    assert changes
    output = io.StringIO()
    offline = MigrationContext.configure(
        dialect_name="postgresql", opts={"as_sql": True, "output_buffer": output}
    )
    for change in changes.ops:
        for operation in getattr(change, "ops", [change]):
            Operations(offline).invoke(operation)
    return output.getvalue().replace(f"{schema.SCHEMA}.", "").replace("\n\n", "\n").expandtabs(4).strip()


@click.command()
@click.argument("summary")
def start_migration(summary: str) -> None:
    """Write the next file in migrations/versions, and raise REVISION."""
    if not (slug := re.sub(r"\W+", "_", textwrap.shorten(summary.lower(), 40, placeholder="")).strip("_")):
        raise click.UsageError('say what changes: make migration NAME="add tracks"')
    with TemporaryDirectory(ignore_cleanup_errors=True) as home:
        database = Database(Path(home), None)
        with database.transaction() as connection:
            statements = drafted_sql(connection)
        database.close()
    revision, declared = int(schema.REVISION) + 1, Path(schema.__file__)
    path = Path(__file__).resolve().with_name("versions") / f"r{revision}_{slug}.py"
    facts = {"revision": revision, "previous": schema.REVISION, "statements": statements}
    path.write_text(_TEMPLATE.format(summary=summary[0].upper() + summary[1:].rstrip("."), **facts))
    declared.write_text(re.sub(r"(?m)^REVISION = .*", f'REVISION = "{revision}"', declared.read_text()))
    click.echo(f"Wrote {path}. Add what moves data, check constraints and views by hand.")


if __name__ == "__main__":
    start_migration()
