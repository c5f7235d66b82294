"""SQL fragments and small helpers that many of the store's statements share."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import psycopg
from sqlalchemy import ARRAY, ColumnElement, Connection, Table, Text, any_, cast, literal, select
from sqlalchemy.dialects.postgresql import INT4MULTIRANGE, insert

from sightdb.detect.arrays import Ints
from sightdb.store.postgres.schema import SCHEMA


def is_in(column: ColumnElement[Any], values: Sequence[Any] | Ints) -> ColumnElement[bool]:
    """Return a condition like IN, but with one parameter however many values there are."""
    listed = values.tolist() if isinstance(values, np.ndarray) else list(values)
    return column == any_(literal(listed, ARRAY(column.type)))


def multirange(ranges: str) -> ColumnElement[Any]:
    """Cast text such as `{[1,5)}` to an int4multirange."""
    return cast(cast(ranges, Text), INT4MULTIRANGE)


def intern(connection: Connection, table: Table, **values: Any) -> int:
    """Return the id of a row, inserting it if need be. The first of `values` is the unique key."""
    column, value = next(iter(values.items()))
    existing = select(table.c.id).where(table.c[column] == value)
    added = insert(table).values(values).on_conflict_do_nothing().returning(table.c.id)
    return int(
        connection.scalar(existing) or connection.scalar(added) or connection.execute(existing).scalar_one()
    )


def force_index_scans(connection: Connection) -> None:
    """Make this transaction use indexes, since the planner's statistics lag behind a growing store."""
    plans = ("enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit")
    connection.exec_driver_sql("SELECT " + ", ".join(f"set_config('{name}', 'off', true)" for name in plans))


@contextmanager
def bitmap_scans(connection: Connection) -> Iterator[None]:
    """Allow bitmap scans in a block, whatever `force_index_scans` has set. A GIN index has no other kind."""
    execute = raw(connection).execute
    ((before,),) = execute("SHOW enable_bitmapscan")
    execute("SET LOCAL enable_bitmapscan = on")
    yield
    execute("SELECT set_config('enable_bitmapscan', %s, true)", [before])


def raw(connection: Connection) -> psycopg.Connection[Any]:
    """Return psycopg's connection, in the same transaction. It has COPY, and less overhead per statement."""
    driver_connection = connection.connection.driver_connection
    assert isinstance(driver_connection, psycopg.Connection)
    return driver_connection


def transposed(rows: Iterable[Sequence[Any]]) -> list[list[Any]]:
    """Return one list for each column of the rows, as parameters for `unnest`."""
    return [list(column) for column in zip(*rows, strict=True)]


def int_array(values: Sequence[int] | Ints) -> str:
    """Return integers as the text of an array. As a parameter, it is ten times quicker than a list."""
    return "{" + ",".join(map(str, values.tolist() if isinstance(values, np.ndarray) else values)) + "}"


def fetch_ids(connection: Connection, query: str) -> Ints:
    """Return the one column of a query, which holds ids. They travel packed, which is quicker than rows."""
    packing = f"SELECT string_agg(int8send(id), '') FROM ({query}) ids(id)"
    ((packed,),) = raw(connection).execute(packing, binary=True, prepare=False)
    return np.frombuffer(packed or b"", ">i8").astype(np.int64)


def below(folder: str) -> tuple[bytes, bytes]:
    """Return two exclusive bounds between which all raw paths under a folder lie."""
    prefix = os.fsencode(os.path.join(folder, ""))
    return prefix, prefix[:-1] + b"0"  # "0" follows "/".


def real(value: float) -> str:
    """Return a SQL literal of type real. A number too small for that type becomes 0, and not an error."""
    return f"{float(value) if value > 1e-37 else 0.0!r}::float8::real"


JOIN_FILES = f"JOIN {SCHEMA}.file_frame ff ON ff.frame_id = r.id JOIN {SCHEMA}.file f ON f.id = ff.file_id"
"""Joins the frame `r` to each of its files, `f`, through `ff`."""
