"""Pieces of SQL that many of the store's statements share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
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
