"""Lists values for a search's filters: the collections, and the commonest values of manifest columns."""

from sqlalchemy import Connection

from sightdb.results import Facets
from sightdb.store.browsing import sample
from sightdb.store.postgres.expressions import bitmap_scans, force_index_scans, int_array, raw
from sightdb.store.postgres.schema import SCHEMA

_SAMPLED_FILES = 2000
_MAX_COLLECTIONS, _MAX_COLUMNS, _MAX_VALUES, _MAX_VALUE_LENGTH = 1000, 50, 50, 200
_HAS_COLUMNS = "metadata IS NOT NULL"

_COLLECTIONS = f"""
    SELECT name FROM {SCHEMA}.collection k, LATERAL (
        SELECT FROM {SCHEMA}.file WHERE collection_id = k.id AND {sample.IS_INDEXED}
        ORDER BY raw_path LIMIT 1
    ) first ORDER BY lower(name), name LIMIT {_MAX_COLLECTIONS}
"""
_COLUMNS = f"""
    SELECT key, (array_agg(value ORDER BY files DESC, value))[:{_MAX_VALUES}] FROM (
        SELECT key, value, count(*) AS files
        FROM (SELECT metadata FROM {SCHEMA}.file WHERE {{}}) f, jsonb_each_text(metadata)
        WHERE length(value) BETWEEN 1 AND {_MAX_VALUE_LENGTH} GROUP BY 1, 2
    ) counted GROUP BY key ORDER BY sum(files) DESC, key LIMIT {_MAX_COLUMNS}
"""


def facets(connection: Connection) -> Facets:
    """Return the collections that have indexed files, and the columns of a sample of those files."""
    force_index_scans(connection)
    execute = raw(connection).execute
    collections = [name for (name,) in execute(_COLLECTIONS)]
    ids, population = sample.draw(connection, _SAMPLED_FILES, _HAS_COLUMNS)
    if population > _SAMPLED_FILES:
        columns = execute(_COLUMNS.format("id = ANY(%s::int8[])"), [int_array(ids)], prepare=False)
    else:
        with bitmap_scans(connection):  # A sample would miss a small manifest, whose files the index lists.
            columns = execute(_COLUMNS.format(f"{_HAS_COLUMNS} AND {sample.IS_INDEXED}"), prepare=False)
    return Facets(collections, dict(columns.fetchall()))
