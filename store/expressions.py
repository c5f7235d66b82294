"""Pieces of SQL that many of the store's statements share."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import psycopg
from sqlalchemy import ARRAY, ColumnElement, Connection, Table, Text, any_, cast, literal, select
from sqlalchemy.dialects.postgresql import INT4MULTIRANGE, insert

from sightdb.detect.geometry import Array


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


def by_index(connection: Connection) -> None:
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
