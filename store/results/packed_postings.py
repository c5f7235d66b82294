"""Keeps a copy of each common class's posting list in two byte strings, which are read far faster than rows.

The copy has the frames that the class's tally counts, by falling confidence and then id: their ids as
big-endian int32, and their confidences as float32. Every change to the tally drops it, so it is never stale.
"""

from typing import Any, NamedTuple

import numpy as np
import psycopg
from sqlalchemy import Connection

from sightdb.detect.arrays import Floats, Ints
from sightdb.store.postgres.expressions import raw
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results.detections import TALLIED

MIN_FRAMES, _MAX_FRAMES = 2000, 20_000_000
BEST_FIRST = "ORDER BY confidence DESC, frame_id DESC"

_UNPACKED = f"""
    SELECT class_id FROM {SCHEMA}.class_tally WHERE frames BETWEEN %s AND %s AND packed_frames IS NULL
"""
_LOCK = f"SELECT FROM {SCHEMA}.class_tally WHERE class_id = %s FOR UPDATE SKIP LOCKED"
_PACK = f"""
    UPDATE {SCHEMA}.class_tally SET (packed_frames, packed_confidences) = (
        SELECT string_agg(int4send(frame_id::int), ''), string_agg(float4send(confidence), '') FROM (
            SELECT frame_id, confidence FROM {SCHEMA}.detection WHERE class_id = %(id)s AND {TALLIED}
            {BEST_FIRST} OFFSET 0
        ) postings
    ) WHERE class_id = %(id)s AND (SELECT max(id) FROM {SCHEMA}.frame) < 2 ^ 31
"""
_READ = f"""
    SELECT substr(packed_frames, %(start)s, %(bytes)s), substr(packed_confidences, %(start)s, %(bytes)s),
           octet_length(packed_frames) / 4
    FROM {SCHEMA}.class_tally WHERE class_id = %(id)s AND packed_frames IS NOT NULL
"""


class PackedEntries(NamedTuple):
    """A stretch of a packed list."""

    frames: Ints
    confidences: Floats
    remaining: int
    """How many entries follow."""


def pack(session: psycopg.Connection[Any]) -> None:
    """Pack the common classes that have changed, except those that another sweep is writing."""
    if unpacked := session.execute(_UNPACKED, [MIN_FRAMES, _MAX_FRAMES]).fetchall():
        session.execute(f"VACUUM (SKIP_LOCKED) {SCHEMA}.class_tally")  # New copies take the old ones' room.
    for (class_id,) in unpacked:
        with session.transaction():
            # The lock comes first, so a writer has either committed its rows or has yet to drop this copy.
            if session.execute(_LOCK, [class_id]).rowcount:
                session.execute(_PACK, {"id": class_id}, prepare=False)


def read(connection: Connection, class_id: int, offset: int, count: int) -> PackedEntries:
    """Return up to `count` entries from `offset` on. There are none if the class is not packed."""
    parameters = {"id": class_id, "start": 4 * offset + 1, "bytes": 4 * count}
    row = raw(connection).execute(_READ, parameters, binary=True).fetchone()
    frames, confidences, total = row or (b"", b"", 0)
    remaining = max(0, total - offset - count)
    return PackedEntries(np.frombuffer(frames, ">i4"), np.frombuffer(confidences, ">f4"), remaining)
