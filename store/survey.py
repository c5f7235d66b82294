"""Compares what a walk met with what is stored. The list lies in Postgres, so no client has to hold it."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import psycopg

from sightdb.errors import SightdbError
from sightdb.store.coverage import Scope
from sightdb.store.database import CATALOG_LOCK
from sightdb.store.expressions import below
from sightdb.store.files import ABSENT, Seen
from sightdb.store.schema import SCHEMA

_BATCH = 2000

_STAGE = "CREATE TEMPORARY TABLE met (raw_path bytea, stamp text, metadata jsonb, turn bigserial)"
_DIFFERING = """
    SELECT raw_path FROM met WHERE metadata IS NOT NULL GROUP BY 1 HAVING count(DISTINCT metadata) > 1 LIMIT 1
"""
_COMPARE = f"""
    CREATE TEMPORARY TABLE surveyed AS
    SELECT m.*, f.id AS file_id, CASE WHEN m.stamp = f.stamp THEN c.sha256 END AS sha256,
           CASE WHEN m.stamp = '{ABSENT}' AND f.content_id IS NOT NULL THEN 'absent'
                WHEN (m.stamp = f.stamp) IS NOT TRUE THEN 'pending'
                WHEN f.error IS NOT NULL THEN CASE WHEN %(retry)s THEN 'pending' ELSE 'unreadable' END
                WHEN coalesce(cardinality(c.chunk_starts), 1) = (
                    SELECT count(*) FROM {SCHEMA}.coverage g
                    WHERE g.content_id = c.id AND g.settings_id = %(settings_id)s
                      AND coalesce(g.sampling = %(sampling)s, true) AND g.model_set_id + 0 = ANY(ARRAY(
                          SELECT id FROM {SCHEMA}.model_set WHERE versions @> %(versions)s::int4multirange))
                ) THEN 'unchanged' ELSE 'pending' END AS state,
           f.missing <> (m.stamp = '{ABSENT}') OR f.collection_id <> %(label)s
               OR NOT coalesce(f.metadata, '{{}}') @> m.metadata AS is_stale
    FROM (
        SELECT DISTINCT ON (raw_path) raw_path, stamp, metadata FROM met
        ORDER BY raw_path, metadata IS NULL, turn DESC
    ) m
    LEFT JOIN {SCHEMA}.file f USING (raw_path) LEFT JOIN {SCHEMA}.content c ON c.id = f.content_id
"""
_COUNT = "SELECT state, count(*), bool_or(is_stale) FROM surveyed GROUP BY 1"
_REFRESH = f"""
    UPDATE {SCHEMA}.file f SET missing = s.state = 'absent', collection_id = coalesce(%s, f.collection_id),
        metadata = coalesce(f.metadata || s.metadata, f.metadata, s.metadata)
    FROM surveyed s WHERE f.id = s.file_id AND s.is_stale
"""
_PENDING = "SELECT raw_path, stamp, metadata::text, sha256 FROM surveyed WHERE state = 'pending' ORDER BY 1"
_UNMET = f"""
    SELECT raw_path FROM {SCHEMA}.file f WHERE raw_path > %s AND raw_path < %s AND NOT missing
    AND NOT EXISTS (SELECT FROM surveyed s WHERE s.raw_path = f.raw_path)
"""
_OTHER_COPIES = f"""
    SELECT raw_path FROM {SCHEMA}.file other WHERE NOT missing AND content_id IN (
        SELECT content_id FROM surveyed JOIN {SCHEMA}.file USING (raw_path)
    ) AND NOT EXISTS (SELECT FROM surveyed s WHERE s.raw_path = other.raw_path)
"""


class Survey:
    """Takes a connection from `Database.session`. A path that is met twice counts once."""

    def __init__(self, session: psycopg.Connection[Any], met: Iterable[Seen]) -> None:
        self._session = session
        session.execute("SET jit = off")
        session.execute(_STAGE)
        with session.cursor().copy("COPY met (raw_path, stamp, metadata) FROM STDIN") as copy:
            for seen in met:
                copy.write_row((os.fsencode(seen.path), seen.stamp, seen.metadata))
        session.execute("ANALYZE met")

    def described_twice(self) -> str | None:
        """A path that came with two sets of columns, of which the last counts."""
        return next((os.fsdecode(path) for (path,) in self._session.execute(_DIFFERING)), None)

    def settle(self, scope: Scope, label: int | None, retry_failed: bool) -> Counter[str]:
        """Count the files that are `pending`, `unchanged`, `unreadable` as before, and `absent`.

        Known ones get their label and their columns, and are marked as missing or found.
        """
        session = self._session
        given = scope._asdict() | {"label": label, "retry": retry_failed}
        psycopg.ClientCursor(session).execute(_COMPARE, given)
        session.execute("DROP TABLE met; CREATE INDEX ON surveyed (raw_path); ANALYZE surveyed")
        counts = session.execute(_COUNT).fetchall()
        if [state for state, _, _ in counts] == ["absent"]:
            raise SightdbError(
                "none of the listed files is there; if they are on a share or a drive, mount it"
            )
        if any(is_stale for _, _, is_stale in counts):
            with session.transaction():
                session.execute("SELECT pg_advisory_xact_lock(%s)", [CATALOG_LOCK])
                session.execute(_REFRESH, [label])
        return Counter({state: count for state, count, _ in counts})

    def pending(self) -> Iterator[Seen]:
        for rows in self._batches("pending", _PENDING):
            yield from (Seen(os.fsdecode(path), *rest) for path, *rest in rows)

    def met_any(self, folder: str) -> bool:
        inside = "SELECT FROM surveyed WHERE raw_path > %s AND raw_path < %s LIMIT 1"
        return bool(self._session.execute(inside, below(folder)).rowcount)

    def unmet(self, folder: str) -> Iterator[list[str]]:
        """Batches of the stored paths in a folder that the walk did not meet."""
        return self._paths(_UNMET, *below(folder))

    def other_copies(self) -> Iterator[list[str]]:
        """Batches of the stored paths that were not met, and hold the same bytes as one that was."""
        return self._paths(_OTHER_COPIES)

    def _paths(self, query: str, *values: bytes) -> Iterator[list[str]]:
        return ([os.fsdecode(path) for (path,) in rows] for rows in self._batches("paths", query, *values))

    def _batches(self, name: str, query: str, *values: bytes) -> Iterator[list[Any]]:
        with self._session.cursor(name, withhold=True) as cursor:
            cursor.execute(query, values)
            while rows := cursor.fetchmany(_BATCH):
                yield rows
