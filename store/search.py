"""Finding frames by the class of their detections."""

import itertools
import os

from sqlalchemy import Connection, func, select

from sightdb.errors import SightdbError
from sightdb.results import Detection, Hit
from sightdb.store.names import checked
from sightdb.store.schema import class_, collection, detection, file, file_frame, frame


def best_frames(
    connection: Connection, class_id: int, label: str | None, min_confidence: float, limit: int
) -> list[Hit]:
    """The frames with a class's most confident detections; among equals, by score and then path."""
    d = detection.c
    matches = (d.class_id == class_id) & (d.confidence >= func.float4(min_confidence))
    best, top_score = func.max(d.confidence).label("best"), func.max(d.score).label("top_score")
    frames = select(d.frame_id, best, top_score).where(matches).group_by(d.frame_id).subquery()
    shown = (
        select(file_frame.c.id, file.c.raw_path, frames).join_from(file_frame, file).where(~file.c.missing)
    )
    shown = shown.join(frames, frames.c.frame_id == file_frame.c.frame_id)
    if label is not None:
        shown = shown.where(file.c.collection_id == _collection_id(connection, label))
    page = (
        shown.order_by(frames.c.best.desc(), frames.c.top_score.desc(), file.c.raw_path)
        .limit(limit)
        .subquery()
    )
    query = select(page, frame.c.time_s, class_.c.name, d["score", "confidence", "x0", "y0", "x1", "y1"])
    query = query.join_from(page, frame, frame.c.id == page.c.frame_id).join(
        detection, d.frame_id == frame.c.id
    )
    query = query.join(class_, class_.c.id == d.class_id).where(matches)
    rows = connection.execute(
        query.order_by(page.c.best.desc(), page.c.top_score.desc(), page.c.raw_path, d.score.desc())
    )
    hits = []
    for _, group in itertools.groupby(rows, lambda row: row.id):
        own = list(group)
        path = os.fsdecode(own[0].raw_path)
        found = [
            Detection(path, row.name, row.score, row.confidence, (row.x0, row.y0, row.x1, row.y1))
            for row in own
        ]
        hits.append(Hit(path, own[0].time_s, own[0].best, found))
    return hits


def _collection_id(connection: Connection, name: str) -> int:
    found: int | None = connection.scalar(
        select(collection.c.id).where(collection.c.name == checked(name, "collection"))
    )
    if found is None:
        raise SightdbError(f"there is no collection {name!r}; `sightdb status` lists them")
    return found
