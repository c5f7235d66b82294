"""A whole store in one ZIP file: an index in JSON, and each table as Postgres's binary COPY gives it.

pg_dump would not do: what the embedded server's writes, an older server cannot read.
"""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg
from psycopg.sql import SQL, Composed, Identifier

from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.results import Progress
from sightdb.saving import saving
from sightdb.store import upkeep
from sightdb.store.database import Database
from sightdb.store.expressions import raw
from sightdb.store.schema import REVISION, SCHEMA, identity, metadata

_INDEX = "sightdb-backup.json"
_BLOCK_BYTES = 1 << 20
_TABLES = [table for table in metadata.sorted_tables if table is not identity]
_NAMES = ", ".join(table.fullname for table in _TABLES)
_IN_USE = "SELECT " + " OR ".join(f"EXISTS (TABLE {SCHEMA}.{name})" for name in ("class", "file", "entity"))

# For each foreign key and plain index: how to drop it, and how to make it again. Keys are made last.
_SLOW_TO_KEEP = f"""
    SELECT format('DROP INDEX %s', indexrelid::regclass), pg_get_indexdef(indexrelid)
    FROM pg_index JOIN pg_class c ON c.oid = indrelid
    WHERE c.relnamespace = '{SCHEMA}'::regnamespace AND NOT indisunique
    UNION ALL
    SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
           format('ALTER TABLE %s ADD CONSTRAINT %I ', conrelid::regclass, conname)
               || pg_get_constraintdef(oid)
    FROM pg_constraint WHERE connamespace = '{SCHEMA}'::regnamespace AND contype = 'f'
"""


def back_up(database: Database, path: Path, progress: Progress) -> dict[str, int]:
    """Write the store as it is at one moment, and count each table's rows."""
    rows = dict[str, int]()
    with (
        saving(path, 0o600) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        database.moment() as connection,
    ):
        for table in _TABLES:
            progress(len(rows), len(_TABLES))
            rows[table.name] = _copy_out(raw(connection), archive, table.name, table.c.keys())
        archive.writestr(_INDEX, json.dumps({"format": REVISION, "rows": rows}))
    return rows


def restore(database: Database, path: Path, progress: Progress) -> dict[str, int]:
    """Fill an empty store, wholly or not at all, and return each table's rows."""
    try:
        with zipfile.ZipFile(path) as archive, database.session() as session:
            index = json.loads(archive.read(_INDEX))
            if index["format"] != REVISION:
                raise UnreadableFileError(
                    path,
                    f"this backup has format {index['format']}, from a newer sightdb; upgrade to restore it",
                )
            with session.transaction():
                session.execute(f"LOCK {_NAMES}")
                if session.execute(_IN_USE).fetchall() != [(False,)]:
                    raise SightdbError(
                        "this store is not empty; restore to a new SIGHTDB_HOME or SIGHTDB_DATABASE_URL"
                    )
                with bulk_load(session):
                    session.execute(f"TRUNCATE {_NAMES}")
                    for done, table in enumerate(_TABLES):
                        progress(done, len(_TABLES))
                        if (
                            _copy_in(session, archive, table.name, table.c.keys())
                            != index["rows"][table.name]
                        ):
                            raise ValueError(f"rows of {table.name} are missing")
            upkeep.tidy(session, sum(index["rows"].values()))
            return dict(index["rows"])
    except OSError as error:
        raise UnreadableFileError(path, error.strerror or str(error)) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError) as error:
        raise UnreadableFileError(path, f"not a whole sightdb backup: {error}") from None


@contextmanager
def bulk_load(session: psycopg.Connection[Any]) -> Iterator[None]:
    """Within a transaction, for rows that bring their own ids. Indexes and keys are made at the end."""
    statements = session.execute(_SLOW_TO_KEEP).fetchall()
    session.execute("SET LOCAL maintenance_work_mem = '512MB'")
    for drop, _ in statements:
        session.execute(drop)
    yield
    for _, make in statements:
        session.execute(make)
    for table in (table for table in _TABLES if "id" in table.c):
        session.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}")
    # Coverage still names the versions of removed classes, so their ids must not be given out again.
    session.execute(f"""
        SELECT setval(own, greatest(nextval(own), unused), false)
        FROM pg_get_serial_sequence('{SCHEMA}.model_version', 'id') own,
             (SELECT max(upper(versions)) AS unused FROM {SCHEMA}.model_set) sets
    """)


def _copy(table: str, columns: list[str], way: str) -> Composed:
    listed = SQL(", ").join(map(Identifier, columns))
    return SQL("COPY {} ({}) {} (FORMAT BINARY)").format(Identifier(SCHEMA, table), listed, SQL(way))


def _copy_out(
    session: psycopg.Connection[Any], archive: zipfile.ZipFile, table: str, columns: list[str]
) -> int:
    cursor, block = session.cursor(), bytearray()
    with (
        archive.open(table, "w", force_zip64=True) as member,
        cursor.copy(_copy(table, columns, "TO STDOUT")) as copy,
    ):
        for row in copy:
            block += row
            if len(block) >= _BLOCK_BYTES:
                member.write(block)
                block.clear()
        member.write(block)
    return cursor.rowcount


def _copy_in(
    session: psycopg.Connection[Any], archive: zipfile.ZipFile, table: str, columns: list[str]
) -> int:
    cursor = session.cursor()
    with archive.open(table) as member, cursor.copy(_copy(table, columns, "FROM STDIN")) as copy:
        while block := member.read(_BLOCK_BYTES):
            copy.write(block)
    return cursor.rowcount
