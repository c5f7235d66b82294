"""Draws a sample of the indexed files by reading a fixed number of their table's pages."""

from typing import NamedTuple

from sqlalchemy import Connection

from sightdb.store.postgres.expressions import raw
from sightdb.store.postgres.schema import SCHEMA

IS_INDEXED = "NOT missing AND content_id IS NOT NULL"

_PAGES = 400
_TABLE_PAGES = f"SELECT pg_relation_size('{SCHEMA}.file') / current_setting('block_size')::int"


class Sample(NamedTuple):
    """Some files in a fixed random order, and the estimated number of all that they were drawn from."""

    ids: list[int]
    population: float


def draw(connection: Connection, count: int, condition: str = "true") -> Sample:
    """Return up to `count` indexed files that meet a SQL condition.

    The files of one page were mostly found together, so more pages are read than would hold that many.
    """
    execute = raw(connection).execute
    ((pages,),) = execute(_TABLE_PAGES)
    share = _PAGES / max(_PAGES, pages)
    ((ids, seen),) = execute(
        f"""
        SELECT (array_agg(id ORDER BY hashint8(id), id))[:{count}], count(*)
        FROM {SCHEMA}.file TABLESAMPLE SYSTEM ({100 * share}) REPEATABLE (0)
        WHERE {IS_INDEXED} AND {condition}
        """,
        binary=True,
        prepare=False,
    )
    return Sample(ids or [], seen / share)
