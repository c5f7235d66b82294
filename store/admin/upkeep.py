"""Looking after the database: vacuuming, pruning, and mending what can be derived again."""

from collections import Counter
from typing import Any

import numpy as np
import psycopg
from sqlalchemy import Connection

from sightdb.results import Finding, Pruned
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.expressions import by_index, raw
from sightdb.store.postgres.locks import stop_writers
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results import contents, detections, files

_ROWS_WORTH_A_VACUUM = 20_000
_SWEPT_TABLES = ("content", "file", "frame", "file_frame", "coverage", "detection", "class_tally")
_PRUNED_AT_ONCE = 1000

# A content is unused if no file but those in `ids` holds it, and nothing that it shows is marked.
_UNUSED = f"""
    SELECT id FROM {SCHEMA}.content c
    WHERE NOT EXISTS (
        SELECT FROM {SCHEMA}.file f WHERE content_id = c.id
        AND NOT EXISTS (SELECT FROM unnest(%(ids)b::int8[]) pruned(id) WHERE pruned.id = f.id))
      AND NOT EXISTS (SELECT FROM {SCHEMA}.mark WHERE picture = c.picture)
"""
_PRUNABLE = f"""
    WITH frames AS (SELECT id FROM {SCHEMA}.frame WHERE content_id IN ({_UNUSED}))
    SELECT (SELECT count(*) FROM frames), (SELECT count(*) FROM {SCHEMA}.detection
        WHERE frame_id IN (TABLE frames))
"""
_DROP_FILES = f"DELETE FROM {SCHEMA}.file WHERE id = ANY(%b::int8[]) AND missing"
_RESTORE_FILES = f"UPDATE {SCHEMA}.file SET missing = false WHERE id = ANY(%b::int8[]) AND NOT dropped"

# A video of one chunk, like a photo, is stored together with its frames.
_FRAMELESS = f"""
    SELECT id FROM {SCHEMA}.content c WHERE coalesce(cardinality(chunk_starts), 1) = 1
    AND NOT EXISTS (SELECT FROM {SCHEMA}.frame WHERE content_id = c.id)
    AND NOT EXISTS (SELECT FROM {SCHEMA}.coverage WHERE content_id = c.id AND sampling IS NOT NULL)
"""
_WRONG_TALLIES = f"""
    SELECT class_id, coalesce(counted, 0) - coalesce(frames, 0) FROM {SCHEMA}.class_tally FULL JOIN (
        SELECT class_id, count(*) AS counted FROM {SCHEMA}.detection WHERE {detections.TALLIED} GROUP BY 1
    ) own USING (class_id) WHERE coalesce(counted, 0) <> coalesce(frames, 0)
"""
_WRONG_LINKS = f"""
    SELECT DISTINCT file_id FROM {SCHEMA}.file_frame ff FULL JOIN (
        SELECT f.id AS file_id, r.id AS frame_id FROM {SCHEMA}.file f JOIN {SCHEMA}.frame r USING (content_id)
    ) due USING (file_id, frame_id) WHERE ff.id IS NULL OR due.file_id IS NULL
"""
_WRONG_WEIGHTS = f"""
    SELECT c.name FROM {SCHEMA}.model_version v JOIN {SCHEMA}.class c ON c.id = v.class_id
    WHERE v.active AND int8send(v.fingerprint)
        <> substr(sha256((SELECT string_agg(bytes, '' ORDER BY n)
                          FROM unnest(v.arrays) WITH ORDINALITY a(bytes, n))), 1, 8)
"""


def tidy(session: psycopg.Connection[Any], rows_written: int) -> None:
    """The embedded server seldom runs long enough to vacuum by itself, and searches are slower until then."""
    if rows_written >= _ROWS_WORTH_A_VACUUM:
        session.execute(
            f"VACUUM (ANALYZE, SKIP_LOCKED) {', '.join(f'{SCHEMA}.{own}' for own in _SWEPT_TABLES)}"
        )


def prunable(connection: Connection, file_ids: list[int]) -> Pruned:
    """Count missing files, and the frames and detections that would go with them or that no file has."""
    (counts,) = raw(connection).execute(_PRUNABLE, {"ids": file_ids})
    return Pruned(len(file_ids), *counts)


def prune(database: Database, file_ids: list[int], found_ids: list[int]) -> Pruned:
    """Delete missing files, a little at a time so that sweeps and searches go on, and restore found ones."""
    with database.transaction() as connection:
        stop_writers(connection)
        raw(connection).execute(_RESTORE_FILES, [found_ids])
        deleted = raw(connection).execute(_DROP_FILES, [file_ids]).rowcount
    with database.transaction() as connection:
        packed = f"SELECT string_agg(int8send(id), '') FROM ({_UNUSED}) c"
        ((unused,),) = raw(connection).execute(packed, {"ids": []})
    candidates, frames, rows = np.frombuffer(unused or b"", ">i8"), 0, 0
    for first in range(0, len(candidates), _PRUNED_AT_ONCE):
        with database.transaction() as connection:
            stop_writers(connection)
            by_index(connection)
            given = {"ids": [], "some": candidates[first : first + _PRUNED_AT_ONCE].tolist()}
            still_unused = raw(connection).execute(f"{_UNUSED} AND id = ANY(%(some)b::int8[])", given)
            counts = contents.delete(connection, [key for (key,) in still_unused])
        frames, rows = frames + counts[0], rows + counts[1]
    return Pruned(deleted, frames, rows)


def check_tables(database: Database) -> list[Finding]:
    """Each test is one statement, so it sees one moment, and what it finds is no sweep's unfinished work."""
    with database.session() as session:
        damaged = [name for (name,) in session.execute(_WRONG_WEIGHTS)]
        unlinked = [own for (own,) in session.execute(_WRONG_LINKS)]
        frameless = [key for (key,) in session.execute(_FRAMELESS)]
        miscounted = Counter(dict(session.execute(_WRONG_TALLIES).fetchall()))
    findings = [
        Finding(
            f"the weights of the class {name!r} are damaged; import or train it again with --replace", False
        )
        for name in damaged
    ]
    if unlinked or miscounted or frameless:
        with database.transaction() as connection:
            stop_writers(connection)
            files.relink(connection, unlinked)
            contents.delete(connection, frameless)
            detections.retally(connection, Counter(dict(raw(connection).execute(_WRONG_TALLIES).fetchall())))
    counts = {"files tied to the wrong frames": len(unlinked), "classes with a wrong tally": len(miscounted)}
    counts["files with no frames, which the next `sightdb index` reads again"] = len(frameless)
    return findings + [Finding(f"{what}: {count:,}", True) for what, count in counts.items() if count]
