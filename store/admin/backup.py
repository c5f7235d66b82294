"""Backs a store up to one ZIP file, and restores it: a JSON index, and each table as a binary COPY.

pg_dump would not do, since an older server cannot read the embedded server's dumps.
"""

import json
import zipfile
import zlib
from collections.abc import Iterator
from compression.zstd import ZstdError
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.sql import SQL, Composed, Identifier

from sightdb import migrations
from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.results import Progress
from sightdb.saving import saving
from sightdb.store.admin.vacuum import vacuum_after_writes
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.expressions import raw
from sightdb.store.postgres.schema import REVISION, SCHEMA, identity, metadata, view_token
from sightdb.store.results.mark_actions import reserve_mark_ids

_INDEX = "sightdb-backup.json"
_BLOCK_BYTES = 1 << 20
_TABLES = [table for table in metadata.sorted_tables if table not in (identity, view_token)]
_IN_USE = "SELECT " + " OR ".join(f"EXISTS (TABLE {SCHEMA}.{name})" for name in ("class", "file", "entity"))
_COLUMNS = f"""
    SELECT relname, array_agg(attname::text ORDER BY attnum) FROM pg_class c
        JOIN pg_attribute ON attrelid = c.oid
    WHERE relnamespace = '{SCHEMA}'::regnamespace AND relkind = 'r' AND attnum > 0 AND NOT attisdropped
      AND relname NOT IN ('identity', 'view_token', 'alembic_version')
    GROUP BY 1 ORDER BY 1
"""
# Format 1 does not list its columns. It has them in the tables' own order, but for these.
_FORMAT_1_COLUMNS = {
    "detection": ["frame_id", "class_id", "rank", "version", "score", "confidence", "x0", "y0", "x1", "y1"]
}

_DROP_AND_ADD_CONSTRAINTS = f"""
    SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
           format('ALTER TABLE %s ADD CONSTRAINT %I ', conrelid::regclass, conname)
               || pg_get_constraintdef(oid)
    FROM pg_constraint c WHERE connamespace = '{SCHEMA}'::regnamespace
"""
# For each foreign key and plain index: how to drop it, and how to make it again. Keys are made last.
_INDEXES_AND_KEYS = f"""
    SELECT format('DROP INDEX %s', indexrelid::regclass), pg_get_indexdef(indexrelid)
    FROM pg_index JOIN pg_class c ON c.oid = indrelid
    WHERE c.relnamespace = '{SCHEMA}'::regnamespace AND NOT indisunique
    UNION ALL
    {_DROP_AND_ADD_CONSTRAINTS} AND contype = 'f'
"""
# The same for primary and unique keys, but for those that a view's GROUP BY rests on.
_UNIQUE_KEYS = f"""
    {_DROP_AND_ADD_CONSTRAINTS} AND contype IN ('p', 'u') AND NOT EXISTS (
        SELECT FROM pg_depend WHERE refclassid = c.tableoid AND refobjid = c.oid AND deptype = 'n')
"""


def back_up(database: Database, path: Path, progress: Progress) -> dict[str, int]:
    """Write a consistent snapshot of the store, and return each table's number of rows."""
    rows = dict[str, int]()
    with (
        saving(path, 0o600) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_ZSTANDARD, compresslevel=1) as archive,
        database.read_snapshot() as connection,
    ):
        for table in _TABLES:
            progress(len(rows), len(_TABLES))
            rows[table.name] = _copy_out(raw(connection), archive, table.name, table.c.keys())
        columns = {table.name: table.c.keys() for table in _TABLES}
        archive.writestr(_INDEX, json.dumps({"format": REVISION, "rows": rows, "columns": columns}))
    return rows


def restore(database: Database, path: Path, progress: Progress) -> dict[str, int]:
    """Fill an empty store in one transaction, and return each table's number of rows."""
    try:
        with zipfile.ZipFile(path) as archive, database.transaction() as connection:
            index = json.loads(archive.read(_INDEX))
            revision = index["format"]
            if not migrations.is_known(revision):
                cause = f"this backup has format {revision}, from a newer sightdb; upgrade to restore it"
                raise UnreadableFileError(path, cause)
            session = raw(connection)
            session.execute(f"LOCK {', '.join(table.fullname for table in _TABLES)}")
            if session.execute(_IN_USE).fetchall() != [(False,)]:
                raise SightdbError(
                    "this store is not empty; restore to a new SIGHTDB_HOME or SIGHTDB_DATABASE_URL"
                )
            if revision != REVISION:  # Load into the old schema, and then migrate it.
                session.execute(f"DROP SCHEMA {SCHEMA} CASCADE")
                migrations.upgrade(connection, revision)
            load_tables(session, archive, progress)
            migrations.upgrade(connection, has_rows=True)
            reserve_mark_ids(connection)
        with database.session() as session:
            vacuum_after_writes(session, sum(index["rows"].values()), [table.name for table in _TABLES])
        return dict(index["rows"])
    except OSError as error:
        raise UnreadableFileError(path, error.strerror or str(error)) from None
    except (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, LookupError, TypeError, ValueError) as error:
        raise UnreadableFileError(path, f"not a whole sightdb backup: {error}") from None


def load_tables(session: psycopg.Connection[Any], archive: zipfile.ZipFile, progress: Progress) -> None:
    """Replace all rows of a database with those of a backup that has the same schema revision."""
    index, tables = json.loads(archive.read(_INDEX)), dict(session.execute(_COLUMNS).fetchall())
    columns = index.get("columns") or tables | _FORMAT_1_COLUMNS
    with bulk_load(session), _without(session, _UNIQUE_KEYS):
        session.execute(f"TRUNCATE {', '.join(f'{SCHEMA}.{table}' for table in tables)}")
        for done, table in enumerate(tables):
            progress(done, len(tables))
            if _copy_in(session, archive, table, columns[table]) != index["rows"][table]:
                raise ValueError(f"rows of {table} are missing")


@contextmanager
def _without(session: psycopg.Connection[Any], listing: str) -> Iterator[None]:
    """Drop what a query lists for the block. Making it afterwards is quicker than keeping it up."""
    statements = session.execute(listing).fetchall()
    for drop, _ in statements:
        session.execute(drop)
    yield
    for _, make in statements:
        session.execute(make)


@contextmanager
def bulk_load(session: psycopg.Connection[Any]) -> Iterator[None]:
    """Drop indexes and foreign keys for a block that inserts rows with ids. It needs a transaction."""
    session.execute("SET LOCAL maintenance_work_mem = '512MB'")
    with _without(session, _INDEXES_AND_KEYS):
        yield
    for name, columns in session.execute(_COLUMNS).fetchall():
        if "id" in columns:
            table = f"{SCHEMA}.{name}"
            session.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}")
    # Coverage and plans still name removed classes and their versions, so their ids must not be reused.
    for table in ("model_version", "class"):
        session.execute(f"""
            SELECT setval(ids, greatest(nextval(ids), unused), false)
            FROM pg_get_serial_sequence('{SCHEMA}.{table}', 'id') ids,
                 (SELECT max(upper(versions)) AS unused FROM {SCHEMA}.model_set) sets
        """)


def _copy_statement(table: str, columns: list[str], direction: str) -> Composed:
    listed = SQL(", ").join(map(Identifier, columns))
    return SQL("COPY {} ({}) {}").format(Identifier(SCHEMA, table), listed, SQL(direction))


def _copy_out(
    session: psycopg.Connection[Any], archive: zipfile.ZipFile, table: str, columns: list[str]
) -> int:
    receive, block = session.pgconn.get_copy_data, bytearray()
    with (
        archive.open(table, "w", force_zip64=True) as member,
        session.cursor().copy(_copy_statement(table, columns, "TO STDOUT (FORMAT BINARY)")),
    ):
        # Each row is a message of its own, which libpq hands over several times faster than psycopg's `Copy`.
        while (message := receive(0))[0] > 0:
            block += message[1]
            if len(block) >= _BLOCK_BYTES:
                member.write(block)
                block.clear()
        member.write(block)
        result, *_ = iter(session.pgconn.get_result, None)
    if result.status != ExecStatus.COMMAND_OK:
        raise error_from_result(result)
    return result.command_tuples or 0


def _copy_in(
    session: psycopg.Connection[Any], archive: zipfile.ZipFile, table: str, columns: list[str]
) -> int:
    cursor = session.cursor()
    statement = _copy_statement(table, columns, "FROM STDIN (FORMAT BINARY, FREEZE)")
    with archive.open(table) as member, cursor.copy(statement) as copy:
        while block := member.read(_BLOCK_BYTES):
            copy.write(block)
    return cursor.rowcount
