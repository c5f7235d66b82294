"""Finding frames by the class of their detections."""

import itertools
import os

from sqlalchemy import Connection, select, text

from sightdb.errors import SightdbError
from sightdb.results import Detection, Hit
from sightdb.store.names import checked
from sightdb.store.schema import SCHEMA, collection

# Widening the numbers gives the very floats that `detect` returns, not their shortest decimals.
_BEST_FRAMES = text(f"""
    WITH matching AS NOT MATERIALIZED (
        SELECT * FROM {SCHEMA}.detection WHERE class_id = :class_id AND confidence >= CAST(:least AS real)
    ), page AS (
        SELECT f.raw_path, best.*
        FROM (
            SELECT frame_id, max(confidence) AS confidence, max(score) AS score FROM matching GROUP BY 1
        ) best
        JOIN {SCHEMA}.file_frame ff USING (frame_id)
        JOIN {SCHEMA}.file f ON f.id = ff.file_id AND NOT f.missing
        WHERE CAST(:label AS integer) IS NULL OR f.collection_id = :label
        ORDER BY best.confidence * :sign DESC, best.score DESC, f.raw_path LIMIT :limit
    )
    SELECT page.raw_path, r.time_s, c.name, d.score::float8, d.confidence::float8,
           d.x0::float8, d.y0::float8, d.x1::float8, d.y1::float8
    FROM page JOIN matching d USING (frame_id)
    JOIN {SCHEMA}.frame r ON r.id = frame_id JOIN {SCHEMA}.class c ON c.id = d.class_id
    ORDER BY page.confidence DESC, page.score DESC, page.raw_path, r.time_s, d.confidence DESC, d.score DESC
""")


def best_frames(
    connection: Connection, class_id: int, label: str | None, least: float, limit: int, worst: bool = False
) -> list[Hit]:
    """The best, or `worst`, of the frames where a class has a confidence of at least `least`."""
    label_id = None if label is None else _collection_id(connection, label)
    rows = connection.execute(
        _BEST_FRAMES,
        {"class_id": class_id, "least": least, "label": label_id, "limit": limit, "sign": -1 if worst else 1},
    )
    hits = []
    for (path, time_s), own in itertools.groupby(rows, lambda row: (os.fsdecode(row.raw_path), row.time_s)):
        found = [Detection(path, row.name, row.score, row.confidence, row[-4:]) for row in own]
        hits.append(Hit(path, time_s, found[0].confidence, found))
    return hits


def _collection_id(connection: Connection, name: str) -> int:
    named = collection.c.name == checked(name, "collection")
    found: int | None = connection.scalar(select(collection.c.id).where(named))
    if found is None:
        raise SightdbError(f"there is no collection {name!r}; `sightdb status` lists them")
    return found
