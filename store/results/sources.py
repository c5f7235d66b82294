"""Records the paths that users have indexed, directly or in manifests, and drops files under none of them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import psycopg
from sqlalchemy import Connection, select

from sightdb.store.postgres.database import CATALOG_LOCK
from sightdb.store.postgres.expressions import intern, raw
from sightdb.store.postgres.schema import SCHEMA, manifest, source

DIRECTLY = 0
"""In place of a manifest's id, for a path that was given to `index` itself."""

_EXCLUDE = f"""
    INSERT INTO {SCHEMA}.source VALUES (%s, {DIRECTLY}, %s)
    ON CONFLICT (raw_path, manifest_id) DO UPDATE SET excludes = excluded.excludes
"""
_ADD = f"""
    INSERT INTO {SCHEMA}.source (raw_path, manifest_id)
    SELECT DISTINCT raw_path, manifest_id FROM listed l
    WHERE NOT EXISTS (SELECT FROM {SCHEMA}.source WHERE (raw_path, manifest_id) = (l.raw_path, l.manifest_id))
    ORDER BY 1, 2 ON CONFLICT DO NOTHING
"""
_UNLIST = f"""
    DELETE FROM {SCHEMA}.source s WHERE manifest_id = ANY(%b::int[])
    AND NOT EXISTS (SELECT FROM listed WHERE (raw_path, manifest_id) = (s.raw_path, s.manifest_id))
    RETURNING raw_path
"""
# A file is held by a source that is the file or a folder above it, and whose path is at least `shortest`.
_DROP = f"""
    UPDATE {SCHEMA}.file SET missing = true, dropped = true WHERE id IN (
        SELECT f.id FROM unnest(%b::bytea[], %b::int[]) AS released(raw_path, shortest)
        CROSS JOIN LATERAL (
            SELECT id, raw_path FROM {SCHEMA}.file
            WHERE raw_path >= released.raw_path AND raw_path < released.raw_path || '0'::bytea AND NOT dropped
              AND (raw_path = released.raw_path OR raw_path > released.raw_path || '/'::bytea) OFFSET 0
        ) f
        WHERE NOT EXISTS (SELECT FROM surveyed s WHERE s.raw_path = f.raw_path) AND NOT EXISTS (
            SELECT FROM {SCHEMA}.source WHERE raw_path = ANY(f.raw_path || ARRAY(
                SELECT substr(f.raw_path, 1, greatest(i, 1))
                    FROM generate_series(shortest, length(f.raw_path) - 1) i
                WHERE get_byte(f.raw_path, i) = ascii('/'))))
    )
"""


def manifest_id(connection: Connection, path: str) -> int:
    """Return the id of the manifest at a path, adding it if need be."""
    return intern(connection, manifest, raw_path=os.fsencode(path))


def set_excludes(connection: Connection, paths: Sequence[str], globs: Sequence[str]) -> None:
    """Store the globs of `--exclude` for each of the paths."""
    rows = [(os.fsencode(path), [*map(os.fsencode, globs)] or None) for path in sorted(paths)]
    raw(connection).cursor().executemany(_EXCLUDE, rows)


def excludes(connection: Connection) -> Mapping[str, list[str]]:
    """Return the globs that each path remembers."""
    has_globs = (source.c.manifest_id == DIRECTLY) & source.c.excludes.is_not(None)
    query = select(source.c.raw_path, source.c.excludes).where(has_globs)
    return {os.fsdecode(path): [*map(os.fsdecode, globs)] for path, globs in connection.execute(query)}


def add_listed(session: psycopg.Connection[Any]) -> None:
    """Record the paths in a survey's table `listed`."""
    session.execute(_ADD)


def drop_unlisted(
    session: psycopg.Connection[Any], manifest_ids: Sequence[int], left_out: Sequence[str]
) -> int:
    """After a survey, drop the files that its manifests no longer list or that it left out, and count them.

    A file stays if another source holds it. For an excluded file, that source must lie in the excluded path.
    """
    if not (manifest_ids or left_out):
        return 0
    with session.transaction():
        session.execute("SELECT pg_advisory_xact_lock(%s)", [CATALOG_LOCK])
        released = {path: len(path) for path in map(os.fsencode, left_out)}
        released |= {path: 0 for (path,) in session.execute(_UNLIST, [[*manifest_ids]])}
        return session.execute(_DROP, [[*released], [*released.values()]]).rowcount
