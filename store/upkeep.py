"""Looking after the database: vacuuming, pruning, and mending what can be derived again."""

from collections import Counter
from typing import Any

import numpy as np
import psycopg
from sqlalchemy import Connection

from sightdb.results import Finding, Pruned
from sightdb.store import detections, files
from sightdb.store.database import Database
from sightdb.store.expressions import by_index, raw
from sightdb.store.locks import stop_writers
from sightdb.store.schema import SCHEMA

_ROWS_WORTH_A_VACUUM = 20_000
_SWEPT_TABLES = ("content", "file", "frame", "file_frame", "coverage", "detection", "class_tally")
_PRUNED_AT_ONCE = 1000

_MISSING = f"SELECT id FROM {SCHEMA}.file WHERE missing"
_UNUSED = f"""
    SELECT id FROM {SCHEMA}.content c
    WHERE NOT EXISTS (SELECT FROM {SCHEMA}.file WHERE content_id = c.id AND NOT missing)
      AND NOT EXISTS (SELECT FROM {SCHEMA}.mark WHERE content_id = c.id)
"""
_FRAMES_OF = f"""
    SELECT id, (SELECT count(*) FROM {SCHEMA}.detection WHERE frame_id = r.id)
    FROM {SCHEMA}.frame r WHERE content_id = ANY(%s::int8[])
"""
_DROP_MISSING = f"DELETE FROM {SCHEMA}.file WHERE content_id = ANY(%s::int8[]) AND missing"
_PRUNABLE = f"""
    WITH frames AS (SELECT id FROM {SCHEMA}.frame WHERE content_id IN ({_UNUSED}))
    SELECT (SELECT count(*) FROM ({_MISSING}) gone), (SELECT count(*) FROM frames),
           (SELECT count(*) FROM {SCHEMA}.detection WHERE frame_id IN (TABLE frames))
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
        <> substr(sha256(v.components || v.parts || v.part_weights || v.root_weights), 1, 8)
"""


def tidy(session: psycopg.Connection[Any], rows_written: int) -> None:
    """The embedded server seldom runs long enough to vacuum by itself, and searches are slower until then."""
    if rows_written >= _ROWS_WORTH_A_VACUUM:
        session.execute(
            f"VACUUM (ANALYZE, SKIP_LOCKED) {', '.join(f'{SCHEMA}.{own}' for own in _SWEPT_TABLES)}"
        )


def prunable(connection: Connection) -> Pruned:
    """Missing files, and the frames and detections that no other file has, and that have no mark."""
    (counts,) = raw(connection).execute(_PRUNABLE)
    return Pruned(*counts)


def prune(database: Database) -> Pruned:
    """A little at a time, so that sweeps and searches go on."""
    with database.transaction() as connection:
        stop_writers(connection)
        missing = raw(connection).execute(f"DELETE FROM {SCHEMA}.file WHERE missing").rowcount
    with database.transaction() as connection:
        (unused,) = (
            raw(connection).execute(f"SELECT string_agg(int8send(id), '') FROM ({_UNUSED}) c").fetchall()
        )
    candidates, frames, rows = np.frombuffer(unused[0] or b"", ">i8"), 0, 0
    for first in range(0, len(candidates), _PRUNED_AT_ONCE):
        with database.transaction() as connection:
            stop_writers(connection)
            by_index(connection)
            execute, some = raw(connection).execute, candidates[first : first + _PRUNED_AT_ONCE].tolist()
            ids = [own for (own,) in execute(f"{_UNUSED} AND id = ANY(%s::int8[])", [some])]
            gone = execute(_FRAMES_OF, [ids]).fetchall()
            missing += execute(_DROP_MISSING, [ids]).rowcount
            changes = detections.erase(connection, [own for own, _ in gone])
            execute(f"DELETE FROM {SCHEMA}.content WHERE id = ANY(%s::int8[])", [ids])
            detections.retally(connection, changes)
        frames, rows = frames + len(gone), rows + sum(count for _, count in gone)
    return Pruned(missing, frames, rows)


def check_tables(database: Database) -> list[Finding]:
    """Each test is one statement, so it sees one moment, and what it finds is no sweep's unfinished work."""
    with database.session() as session:
        damaged = [name for (name,) in session.execute(_WRONG_WEIGHTS)]
        unlinked = [own for (own,) in session.execute(_WRONG_LINKS)]
        miscounted = Counter(dict(session.execute(_WRONG_TALLIES).fetchall()))
    findings = [
        Finding(
            f"the weights of the class {name!r} are damaged; import or train it again with --replace", False
        )
        for name in damaged
    ]
    if unlinked or miscounted:
        with database.transaction() as connection:
            stop_writers(connection)
            files.relink(connection, unlinked)
            detections.retally(connection, Counter(dict(raw(connection).execute(_WRONG_TALLIES).fetchall())))
    counts = {"files tied to the wrong frames": len(unlinked), "classes with a wrong tally": len(miscounted)}
    return findings + [Finding(f"{what}: {count:,}", True) for what, count in counts.items() if count]
