"""Pieces of SQL that many of the store's statements share."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import psycopg
from sqlalchemy import ARRAY, ColumnElement, Connection, Table, Text, any_, cast, literal, select
from sqlalchemy.dialects.postgresql import INT4MULTIRANGE, insert

from sightdb.detect.arrays import Array
from sightdb.store.postgres.schema import SCHEMA


def is_in(column: ColumnElement[Any], values: Sequence[Any] | Array) -> ColumnElement[bool]:
    """Like IN, but with one parameter however many values there are."""
    listed = values.tolist() if isinstance(values, np.ndarray) else list(values)
    return column == any_(literal(listed, ARRAY(column.type)))


def multirange(ranges: str) -> ColumnElement[Any]:
    return cast(cast(ranges, Text), INT4MULTIRANGE)


def intern(connection: Connection, table: Table, **values: Any) -> int:
    """The id of the row whose first given column, a unique one, has that value. It is added if need be."""
    column, value = next(iter(values.items()))
    existing = select(table.c.id).where(table.c[column] == value)
    added = insert(table).values(values).on_conflict_do_nothing().returning(table.c.id)
    return int(
        connection.scalar(existing) or connection.scalar(added) or connection.execute(existing).scalar_one()
    )


def force_index_scans(connection: Connection) -> None:
    """Have this transaction look rows up, whatever the statistics say: they lag behind a growing store."""
    plans = ("enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit")
    connection.exec_driver_sql("SELECT " + ", ".join(f"set_config('{name}', 'off', true)" for name in plans))


def raw(connection: Connection) -> psycopg.Connection[Any]:
    """The driver's own connection, in the same transaction. It has COPY, and costs less a statement."""
    own = connection.connection.driver_connection
    assert isinstance(own, psycopg.Connection)
    return own


def below(folder: str) -> tuple[bytes, bytes]:
    """The raw paths in a folder, at any depth, lie between these two."""
    prefix = os.fsencode(os.path.join(folder, ""))
    return prefix, prefix[:-1] + b"0"  # "0" follows "/".


def box_area(box: str) -> str:
    return f"({box}.x1::float8 - {box}.x0) * ({box}.y1::float8 - {box}.y0)"


def box_gap(a: str, b: str, axis: str) -> str:
    """Between two boxes. It is negative where they overlap."""
    return f"(greatest({a}.{axis}0, {b}.{axis}0)::float8 - least({a}.{axis}1, {b}.{axis}1))"


def shared_area(a: str, b: str) -> str:
    return f"least({box_gap(a, b, 'x')}, 0) * least({box_gap(a, b, 'y')}, 0)"


def same_object(a: str, b: str) -> str:
    """Whether two boxes have an intersection over union of more than a half."""
    return f"3 * {shared_area(a, b)} > {box_area(a)} + {box_area(b)}"


def real(value: float) -> str:
    """Through a double, so that a number too small for a real is 0 and no error."""
    return f"{float(value) if value > 1e-37 else 0.0!r}::float8::real"


JOIN_FILES = f"JOIN {SCHEMA}.file_frame ff ON ff.frame_id = r.id JOIN {SCHEMA}.file f ON f.id = ff.file_id"
"""Joins the frame `r` to each of its files, `f`, through `ff`."""
