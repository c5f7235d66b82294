"""Checks the tables against each other, and repairs what can be derived again."""

from collections import Counter

from sightdb.results import Finding
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.expressions import raw
from sightdb.store.postgres.locks import stop_writers
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results import contents, detections, files

# A video of one chunk, like a photo, is stored together with its frames.
_FRAMELESS = f"""
    SELECT id FROM {SCHEMA}.content c WHERE coalesce(cardinality(chunk_starts), 1) = 1
    AND NOT EXISTS (SELECT FROM {SCHEMA}.frame WHERE content_id = c.id)
    AND NOT EXISTS (SELECT FROM {SCHEMA}.coverage WHERE content_id = c.id AND sampling IS NOT NULL)
"""
_WRONG_TALLIES = f"""
    SELECT class_id, coalesce(counted, 0) - coalesce(frames, 0) FROM {SCHEMA}.class_tally FULL JOIN (
        SELECT class_id, count(*) AS counted FROM {SCHEMA}.detection WHERE {detections.TALLIED} GROUP BY 1
    ) actual USING (class_id) WHERE coalesce(counted, 0) <> coalesce(frames, 0)
"""
_WRONG_LINKS = f"""
    SELECT DISTINCT file_id FROM {SCHEMA}.file_frame ff FULL JOIN (
        SELECT f.id AS file_id, r.id AS frame_id FROM {SCHEMA}.file f JOIN {SCHEMA}.frame r USING (content_id)
    ) expected USING (file_id, frame_id) WHERE ff.id IS NULL OR expected.file_id IS NULL
"""
_WRONG_WEIGHTS = f"""
    SELECT c.name FROM {SCHEMA}.model_version v JOIN {SCHEMA}.class c ON c.id = v.class_id
    WHERE v.active AND int8send(v.fingerprint)
        <> substr(sha256((SELECT string_agg(bytes, '' ORDER BY n)
                          FROM unnest(v.arrays) WITH ORDINALITY a(bytes, n))), 1, 8)
"""


def check_tables(database: Database) -> list[Finding]:
    """Repair links, tallies and frameless files, and return a finding for each kind of damage.

    Each check is one statement, which sees one snapshot, so a running sweep's work never looks like damage.
    """
    with database.session() as session:
        damaged = [name for (name,) in session.execute(_WRONG_WEIGHTS)]
        unlinked = [file_id for (file_id,) in session.execute(_WRONG_LINKS)]
        frameless = [content_id for (content_id,) in session.execute(_FRAMELESS)]
        miscounted = Counter(dict(session.execute(_WRONG_TALLIES).fetchall()))
    problem = "the weights of the class {!r} are damaged; import or train it again with --replace"
    findings = [Finding(problem.format(name), repaired=False) for name in damaged]
    if unlinked or miscounted or frameless:
        with database.transaction() as connection:
            stop_writers(connection)
            files.relink(connection, unlinked)
            contents.delete(connection, frameless)
            corrections = Counter(dict(raw(connection).execute(_WRONG_TALLIES).fetchall()))
            detections.update_tallies(connection, corrections)
    counts = {"files tied to the wrong frames": len(unlinked), "classes with a wrong tally": len(miscounted)}
    counts["files with no frames, which the next `sightdb index` reads again"] = len(frameless)
    return findings + [Finding(f"{what}: {count:,}", True) for what, count in counts.items() if count]
