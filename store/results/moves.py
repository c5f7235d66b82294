"""Detects moved files, so that each keeps its collection and its manifest columns at its new path."""

import os
from collections.abc import Sequence

from sqlalchemy import Connection

from sightdb.store.postgres.expressions import raw
from sightdb.store.postgres.locks import stop_writers
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results.files import DEFAULT_COLLECTION

# A later copy with no labels may be where a missing file went, though it was swept before the loss showed.
_MARK_MISSING = f"""
    WITH gone AS (
        UPDATE {SCHEMA}.file SET missing = true, may_inherit = false
        WHERE raw_path = ANY(%(paths)b) AND NOT missing RETURNING id, content_id
    )
    UPDATE {SCHEMA}.file f SET may_inherit = true FROM (SELECT content_id, min(id) AS id
        FROM gone GROUP BY 1) g
    WHERE f.content_id = g.content_id AND f.id > g.id AND NOT f.missing AND f.id NOT IN (SELECT id FROM gone)
      AND f.metadata IS NULL
      AND f.collection_id = (SELECT id FROM {SCHEMA}.collection WHERE name = '{DEFAULT_COLLECTION}')
"""
_HAS_ARRIVALS = f"SELECT FROM {SCHEMA}.file WHERE may_inherit AND NOT missing LIMIT 1"
_PREVIOUS_PATHS = f"""
    WITH arrivals AS (SELECT content_id, stamp FROM {SCHEMA}.file WHERE may_inherit AND NOT missing),
    alike AS (
        SELECT content_id FROM arrivals UNION
        SELECT other.id FROM arrivals JOIN {SCHEMA}.content c ON c.id = content_id
        JOIN {SCHEMA}.content other USING (picture)
    )
    SELECT raw_path, coalesce(stamp IN (SELECT stamp FROM arrivals), false) FROM {SCHEMA}.file
    WHERE content_id IN (TABLE alike) AND NOT missing AND NOT may_inherit
"""

# An arrival is paired with a missing file that showed the same, by preference one with its stamp or its name.
# That file may then inherit in its turn, should its path be used again.
_INHERIT = f"""
    WITH involved AS (
        SELECT f.id, f.missing, f.stamp, regexp_replace(f.path, '.*/', '') AS name,
               coalesce(c.picture, c.sha256, convert_to(f.stamp, 'UTF8')) AS shown
        FROM {SCHEMA}.file f LEFT JOIN {SCHEMA}.content c ON c.id = f.content_id
        WHERE f.missing <> f.may_inherit AND NOT f.dropped
    ), departed AS (SELECT * FROM involved WHERE missing), pairs AS (
        SELECT arrived.id, coalesce(by_stamp.id, by_name.id, by_picture.id) AS former_id FROM involved arrived
        LEFT JOIN (SELECT shown, stamp, max(id) AS id FROM departed GROUP BY 1, 2) by_stamp
            USING (shown, stamp)
        LEFT JOIN (SELECT shown, name, max(id) AS id FROM departed GROUP BY 1, 2) by_name USING (shown, name)
        LEFT JOIN (SELECT shown, max(id) AS id FROM departed GROUP BY 1) by_picture USING (shown)
        WHERE NOT arrived.missing
    ), handed_over AS (
        UPDATE {SCHEMA}.file SET may_inherit = true WHERE id IN (SELECT former_id FROM pairs)
    )
    UPDATE {SCHEMA}.file f SET may_inherit = false,
        collection_id = CASE
            WHEN former.id IS NULL OR f.collection_id = %(label)s THEN f.collection_id
            WHEN f.id > former.id AND f.collection_id IS DISTINCT FROM
                (SELECT id FROM {SCHEMA}.collection WHERE name = '{DEFAULT_COLLECTION}') THEN f.collection_id
            ELSE former.collection_id END,
        metadata = coalesce(
            CASE WHEN f.id > former.id THEN former.metadata || f.metadata
                ELSE f.metadata || former.metadata END,
            f.metadata, former.metadata),
        listed_at = coalesce(CASE WHEN f.id > former.id THEN f.listed_at END, former.listed_at, f.listed_at),
        undated = f.undated OR coalesce(former.undated, false)
    FROM pairs LEFT JOIN {SCHEMA}.file former ON former.id = pairs.former_id WHERE f.id = pairs.id
"""


def mark_missing(connection: Connection, paths: Sequence[str]) -> None:
    """Flag files as missing, and let later unlabelled copies of them inherit their labels."""
    stop_writers(connection)
    raw(connection).execute(_MARK_MISSING, {"paths": [*map(os.fsencode, paths)]})


def previous_paths(connection: Connection) -> list[tuple[str, bool]]:
    """Return the paths that newly arrived files may have left, each with whether an arrival has its stamp."""
    if not raw(connection).execute(_HAS_ARRIVALS).rowcount:
        return []
    return [(os.fsdecode(path), is_same) for path, is_same in raw(connection).execute(_PREVIOUS_PATHS)]


def inherit_labels(connection: Connection, collection_id: int | None) -> None:
    """Give each moved file its old collection and columns. The sweep's own collection takes precedence."""
    if raw(connection).execute(_HAS_ARRIVALS).rowcount:
        stop_writers(connection)
        raw(connection).execute(_INHERIT, {"label": collection_id})
