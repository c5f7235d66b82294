"""Deletes missing files, and the frames and detections that no file or mark needs any more."""

import numpy as np
from sqlalchemy import Connection

from sightdb.results import Pruned
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.expressions import force_index_scans, raw
from sightdb.store.postgres.locks import stop_writers
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results import contents

_BATCH_SIZE = 1000

# A content is unused if no file but those in `ids` holds it, and its picture has no mark.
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


def count_prunable(connection: Connection, file_ids: list[int]) -> Pruned:
    """Count missing files, and the frames and detections that would go with them or that no file has."""
    (counts,) = raw(connection).execute(_PRUNABLE, {"ids": file_ids})
    return Pruned(len(file_ids), *counts)


def delete_missing(database: Database, file_ids: list[int], found_ids: list[int]) -> Pruned:
    """Delete missing files and unused contents, restore the files that were found, and return the counts.

    It works in small transactions, so that sweeps and searches can go on.
    """
    with database.transaction() as connection:
        stop_writers(connection)
        raw(connection).execute(_RESTORE_FILES, [found_ids])
        deleted = raw(connection).execute(_DROP_FILES, [file_ids]).rowcount
    with database.transaction() as connection:
        packed = f"SELECT string_agg(int8send(id), '') FROM ({_UNUSED}) c"
        ((unused,),) = raw(connection).execute(packed, {"ids": []})
    candidates, frames, rows = np.frombuffer(unused or b"", ">i8"), 0, 0
    for first in range(0, len(candidates), _BATCH_SIZE):
        with database.transaction() as connection:
            stop_writers(connection)
            force_index_scans(connection)
            parameters = {"ids": [], "batch": candidates[first : first + _BATCH_SIZE].tolist()}
            still_unused = raw(connection).execute(f"{_UNUSED} AND id = ANY(%(batch)b::int8[])", parameters)
            counts = contents.delete(connection, [content_id for (content_id,) in still_unused])
        frames, rows = frames + counts[0], rows + counts[1]
    return Pruned(deleted, frames, rows)
