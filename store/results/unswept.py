"""Counts the indexed files that a model version has yet to score, in whole or in part.

A chunk has a version in at most one of its rows of `coverage`, so such rows can be counted as chunks.
"""

from sqlalchemy import Connection

from sightdb.store.postgres.expressions import int_array, raw
from sightdb.store.postgres.schema import SCHEMA

_FEW_CHUNKS = 20_000

_SETS = f"SELECT id, versions @> %s::int FROM {SCHEMA}.model_set"
_IN_SETS = f"""
    {SCHEMA}.coverage
    WHERE settings_id = ANY(ARRAY(SELECT id FROM {SCHEMA}.settings)) AND model_set_id = ANY(%({{}})s::int[])
"""
_LACKING, _HAVING = _IN_SETS.format("lacking"), _IN_SETS.format("having")
_SCORED_CHUNKS = f"""(
    SELECT count(*) FROM {SCHEMA}.coverage
    WHERE content_id = c.id AND model_set_id + 0 = ANY(%(having)s::int[])
)"""
_LONG_VIDEOS = f"{SCHEMA}.content c WHERE chunk_starts IS NOT NULL AND cardinality(chunk_starts) > 1"
_FILES_OF = f"LATERAL (SELECT FROM {SCHEMA}.file WHERE content_id = c.id AND NOT missing OFFSET 0) f"

_COUNT_LACKING = (
    f"SELECT count(*) FROM (SELECT FROM {_LACKING} ORDER BY settings_id, model_set_id LIMIT %(few)s) g"
)
# Only a video of several chunks is stored before its coverage, so that some may have none.
_AMONG_FEW = f"""
    SELECT count(*) FROM (
        SELECT * FROM (
            SELECT id, cardinality(chunk_starts) FROM {_LONG_VIDEOS}
            UNION SELECT content_id,
                (SELECT coalesce(cardinality(chunk_starts), 1) FROM {SCHEMA}.content WHERE id = content_id)
            FROM {_LACKING}
        ) c(id, chunks) WHERE {_SCORED_CHUNKS} < chunks OFFSET 0
    ) c, {_FILES_OF}
"""
_NOT_BEGUN = f"""
    SELECT count(*) FROM {SCHEMA}.file f WHERE NOT missing AND content_id IS NOT NULL
      AND NOT EXISTS (SELECT FROM {_HAVING} AND content_id = f.content_id)
"""
_BEGUN_VIDEOS = f"""
    SELECT count(*) FROM (
        SELECT id FROM {_LONG_VIDEOS}
        AND int8range(1, cardinality(chunk_starts)) @> {_SCORED_CHUNKS} OFFSET 0
    ) c, {_FILES_OF}
"""


def count_files(connection: Connection, version_id: int) -> int:
    """Count them, starting from the chunks that lack the version if they are few, or else from all files."""
    execute = raw(connection).execute
    sets = execute(_SETS, [version_id]).fetchall()
    parameters = {
        "having": int_array([key for key, has_version in sets if has_version]),
        "lacking": int_array([key for key, has_version in sets if not has_version]),
        "few": _FEW_CHUNKS,
    }

    def count(statement: str) -> int:
        return int(execute(statement, parameters, prepare=False).fetchall()[0][0])

    execute("SET LOCAL jit = off")
    return (
        count(_AMONG_FEW) if count(_COUNT_LACKING) < _FEW_CHUNKS else count(_NOT_BEGUN) + count(_BEGUN_VIDEOS)
    )
