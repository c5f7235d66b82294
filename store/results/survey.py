"""Compares the files of a walk with the stored ones, in temporary tables, so no client holds the list."""

import os
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

import psycopg

from sightdb.errors import SightdbError
from sightdb.store.catalog.names import MAX_PATH_BYTES
from sightdb.store.postgres.database import CATALOG_LOCK
from sightdb.store.postgres.expressions import below
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results import sources
from sightdb.store.results.coverage import Scope
from sightdb.store.results.dates import listed_date
from sightdb.store.results.files import ABSENT, WalkedFile

_BATCH = 2000

_STAGE = """
    CREATE TEMP TABLE walked (
        raw_path bytea, stamp text, metadata jsonb, listed_at timestamp, manifest_id int, line bigserial
    );
    CREATE TEMP TABLE listed (raw_path bytea, manifest_id int);
    CREATE TEMP TABLE wanted (
        plan_id int, is_video bool, shares int, settings_id int, sampling text, model_set_ids int[]
    )
"""
_COPY = "COPY walked (raw_path, stamp, metadata, listed_at, manifest_id) FROM STDIN"
_LIST = """
    INSERT INTO listed SELECT raw_path, manifest_id FROM walked WHERE manifest_id IS NOT NULL
    UNION ALL SELECT * FROM unnest(%b::bytea[], %b::int[])
"""
_WANT = f"""
    INSERT INTO wanted SELECT %s, %s, %s, %s, %s,
        ARRAY(SELECT id FROM {SCHEMA}.model_set WHERE versions @> %s::text::int4multirange)
"""
_CONFLICTING = """
    SELECT raw_path FROM walked WHERE metadata IS NOT NULL
    GROUP BY 1 HAVING count(DISTINCT metadata) > 1 LIMIT 1
"""
_COMPARE = f"""
    CREATE TEMP TABLE surveyed AS
    SELECT m.*, f.id AS file_id, CASE WHEN m.stamp = f.stamp THEN c.sha256 END AS sha256,
           f.content_id, coalesce(c.plan_id, f.plan_id) AS plan_id,
           CASE WHEN m.stamp = '{ABSENT}' AND f.content_id IS NOT NULL THEN 'absent'
                WHEN (m.stamp = f.stamp) IS NOT TRUE THEN 'pending'
                WHEN f.error IS NOT NULL THEN CASE WHEN %(retry)s THEN 'pending' ELSE 'unreadable' END
                WHEN NOT %(reread)s AND (
                    SELECT count(*) = max(w.shares) * coalesce(cardinality(c.chunk_starts), 1)
                    FROM {SCHEMA}.coverage g, wanted w
                    WHERE g.content_id = c.id AND g.settings_id + 0 = w.settings_id
                      AND (w.plan_id, w.is_video) = (coalesce(c.plan_id, 0), c.chunk_starts IS NOT NULL)
                      AND coalesce(g.sampling = w.sampling, true)
                          AND g.model_set_id + 0 = ANY(w.model_set_ids)
                ) THEN 'unchanged' ELSE 'pending' END AS state,
           f.missing <> (m.stamp = '{ABSENT}') OR f.collection_id <> %(label)s
               OR NOT coalesce(f.metadata, '{{}}') @> m.metadata AS is_stale
    FROM (
        SELECT DISTINCT ON (raw_path) raw_path, stamp, metadata, listed_at FROM walked
        ORDER BY raw_path, metadata IS NULL, line DESC
    ) m
    LEFT JOIN {SCHEMA}.file f USING (raw_path) LEFT JOIN {SCHEMA}.content c ON c.id = f.content_id
"""
_COUNT = "SELECT state, count(*), bool_or(is_stale) FROM surveyed GROUP BY 1"
_REFRESH = f"""
    UPDATE {SCHEMA}.file f SET missing = s.state = 'absent', dropped = false,
        listed_at = coalesce(s.listed_at, f.listed_at),
        collection_id = coalesce(%s, f.collection_id),
        metadata = coalesce(f.metadata || s.metadata, f.metadata, s.metadata)
    FROM surveyed s WHERE f.id = s.file_id AND s.is_stale
"""
_PENDING = """
    SELECT raw_path, stamp, metadata::text, sha256, plan_id FROM surveyed WHERE state = 'pending' ORDER BY 1
"""
_UNDATED = f"""
    SELECT raw_path, f.stamp, f.metadata::text FROM {SCHEMA}.file f JOIN surveyed USING (raw_path)
    WHERE f.undated AND f.content_id IS NOT NULL AND NOT f.missing ORDER BY 1
"""
_UNTRACKED = f"""
    SELECT DISTINCT c.id FROM {SCHEMA}.content c JOIN {SCHEMA}.file f ON f.content_id = c.id
    JOIN surveyed USING (raw_path) WHERE c.untracked ORDER BY 1
"""
_OLD_CONTENTS = "SELECT DISTINCT content_id FROM surveyed WHERE state = 'pending' AND content_id IS NOT NULL"
_UNVISITED = f"""
    SELECT raw_path FROM {SCHEMA}.file f WHERE raw_path > %s AND raw_path < %s AND NOT missing
    AND NOT EXISTS (SELECT FROM surveyed s WHERE s.raw_path = f.raw_path)
"""


class Survey:
    """One sweep's list of files, on a connection from `Database.session`. A repeated path counts once."""

    def __init__(self, session: psycopg.Connection[Any], walked: Iterable[WalkedFile]) -> None:
        self._session = session
        session.execute("SET jit = off")
        session.execute(_STAGE)
        with session.cursor().copy(_COPY) as copy:
            for file in walked:
                path, listed_at = os.fsencode(file.path), listed_date(file.metadata)
                copy.write_row((path, file.stamp, file.metadata, listed_at, file.manifest_id))
        session.execute("ANALYZE walked")

    def path_with_conflicting_columns(self) -> str | None:
        """Return a path that manifests gave two different sets of columns, if any. The last set counts."""
        return next((os.fsdecode(path) for (path,) in self._session.execute(_CONFLICTING)), None)

    def list_sources(self, others: Sequence[tuple[str, int]]) -> None:
        """Record the manifest rows that were walked, and other paths, each with its manifest's id."""
        encoded = ((os.fsencode(path), manifest_id) for path, manifest_id in others)
        storable = [(path, manifest_id) for path, manifest_id in encoded if len(path) <= MAX_PATH_BYTES]
        self._session.execute(_LIST, [[path for path, _ in storable], [key for _, key in storable]])
        self._session.execute("ANALYZE listed")
        sources.add_listed(self._session)

    def compare(
        self,
        work: Mapping[tuple[int, bool], Sequence[Scope]],
        collection_id: int | None,
        retry_failed: bool,
        reread: bool,
    ) -> Counter[str]:
        """Count the files that are `pending`, `unchanged`, `unreadable` as before, and `absent`.

        `work` maps (plan id, is video) to the coverage needed, for each plan that the sweep does not change.
        Known files get their collection and their columns, and are marked as missing or found.
        """
        session = self._session
        rows = [
            (*key, len(scopes), scope.settings_id, scope.sampling, scope.versions)
            for key, scopes in work.items()
            for scope in scopes
        ]
        session.cursor().executemany(_WANT, rows)
        parameters = {"label": collection_id, "retry": retry_failed or reread, "reread": reread}
        psycopg.ClientCursor(session).execute(_COMPARE, parameters)
        session.execute("DROP TABLE walked; CREATE INDEX ON surveyed (raw_path); ANALYZE surveyed")
        counts = session.execute(_COUNT).fetchall()
        if [state for state, _, _ in counts] == ["absent"]:
            raise SightdbError(
                "none of the listed files is there; if they are on a share or a drive, mount it"
            )
        if any(is_stale for _, _, is_stale in counts):
            with session.transaction():
                session.execute("SELECT pg_advisory_xact_lock(%s)", [CATALOG_LOCK])
                session.execute(_REFRESH, [collection_id])
        return Counter({state: count for state, count, _ in counts})

    def pending(self) -> Iterator[WalkedFile]:
        """Yield the files that must be read or scored, in order of their paths."""
        for rows in self._batches("pending", _PENDING):
            yield from (WalkedFile(os.fsdecode(path), *rest) for path, *rest in rows)

    def undated(self) -> Iterator[list[WalkedFile]]:
        """Yield, in batches, the files whose dates have not been read, with their stored columns."""
        for rows in self._batches("undated", _UNDATED):
            yield [WalkedFile(os.fsdecode(path), *rest) for path, *rest in rows]

    def untracked(self) -> Iterator[int]:
        """Yield the content ids of the videos whose detections wait to be linked into tracks."""
        return (key for rows in self._batches("untracked", _UNTRACKED) for (key,) in rows)

    def previous_contents(self) -> Iterator[list[int]]:
        """Yield, in batches, the ids of the contents that pending files had."""
        return ([key for (key,) in rows] for rows in self._batches("contents", _OLD_CONTENTS))

    def visited_any(self, folder: str) -> bool:
        """Return whether the walk found any file under a folder."""
        inside = "SELECT FROM surveyed WHERE raw_path > %s AND raw_path < %s LIMIT 1"
        return bool(self._session.execute(inside, below(folder)).rowcount)

    def unvisited(self, folder: str) -> Generator[list[str]]:
        """Yield, in batches, the stored paths under a folder that the walk did not find."""
        for rows in self._batches("paths", _UNVISITED, *below(folder)):
            yield [os.fsdecode(path) for (path,) in rows]

    def _batches(self, name: str, query: str, *values: bytes) -> Iterator[list[Any]]:
        with self._session.cursor(name, withhold=True) as cursor:
            cursor.execute(query, values)
            while rows := cursor.fetchmany(_BATCH):
                yield rows
