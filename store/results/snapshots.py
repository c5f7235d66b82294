"""Stores a JPEG of each marked frame and a crop of each mark, so that refining a class opens no file."""

import hashlib
import os
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from sightdb.results import Box, Crop
from sightdb.store.postgres.expressions import intern, raw
from sightdb.store.postgres.schema import SCHEMA, snapshot


class MarkWithoutPixels(NamedTuple):
    """A mark that has no pixels yet, and a file that showed its picture when it was last swept."""

    mark_id: int
    path: str | None
    stamp: str | None
    time_s: float | None
    size: tuple[int, int]
    box: Box
    marked_at: datetime
    picture: bytes
    sha256: bytes | None
    """The file's digest. A mark from revision 1 has it in place of its picture's digest."""


class MarkedFrame(NamedTuple):
    """A frame with all of its marks for one class."""

    jpeg: bytes
    size: tuple[int, int]
    """(width, height) of the original, in whose pixels the boxes are."""
    boxes: list[Box]
    are_right: list[bool]
    crops: list[Crop]
    mark_ids: list[int]
    marked_at: list[datetime]


_WITHOUT_PIXELS = f"""
    SELECT m.id, f.raw_path, f.stamp, m.time_s, r.width, r.height, m.x0, m.y0, m.x1, m.y1, m.marked_at,
           m.picture, b.sha256
    FROM {SCHEMA}.mark m LEFT JOIN {SCHEMA}.content b USING (picture)
    LEFT JOIN {SCHEMA}.file f ON f.content_id = b.id
    LEFT JOIN LATERAL (SELECT width, height FROM {SCHEMA}.frame WHERE content_id = b.id LIMIT 1) r ON true
    WHERE m.snapshot_id IS NULL AND m.leader_id IS NULL
      AND coalesce(m.id = %s, true) AND coalesce(m.class_id = %s, true)
    ORDER BY m.id, f.missing
"""
_ATTACH = f"UPDATE {SCHEMA}.mark SET snapshot_id = %s, crop = %s, crop_box = %s WHERE id = %s"
_FRAMES = f"""
    SELECT snapshot_id FROM {SCHEMA}.mark WHERE class_id = %s AND snapshot_id IS NOT NULL
    GROUP BY 1 ORDER BY min(id)
"""
_FRAME = f"""
    SELECT s.jpeg, s.width, s.height, array_agg(ARRAY[x0, y0, x1, y1] ORDER BY m.id),
           array_agg(is_right ORDER BY m.id), array_agg(crop ORDER BY m.id),
           array_agg(crop_box ORDER BY m.id), array_agg(m.id ORDER BY m.id),
           array_agg(marked_at ORDER BY m.id)
    FROM {SCHEMA}.snapshot s JOIN {SCHEMA}.mark m ON m.snapshot_id = s.id
    WHERE s.id = %s AND m.class_id = %s GROUP BY s.id
"""


def marks_without_pixels(
    connection: Connection, mark_id: int | None = None, class_id: int | None = None
) -> list[MarkWithoutPixels]:
    """Return an entry for each file of each mark with no pixels: of one mark, of one class, or of all."""
    rows = raw(connection).execute(_WITHOUT_PIXELS, [mark_id, class_id], binary=True)
    marks = []
    for row_id, raw_path, stamp, time_s, width, height, x0, y0, x1, y1, *rest in rows:
        path = raw_path and os.fsdecode(raw_path)
        marks.append(MarkWithoutPixels(row_id, path, stamp, time_s, (width, height), (x0, y0, x1, y1), *rest))
    return marks


def attach(connection: Connection, mark: MarkWithoutPixels, frame_jpeg: bytes, crop: Crop) -> None:
    """Store a mark's crop, and its frame's JPEG, which marks on the same frame share."""
    snapshot_id = intern_snapshot(connection, frame_jpeg, mark.size)
    raw(connection).execute(_ATTACH, [snapshot_id, crop.jpeg, crop.box, mark.mark_id])


def intern_snapshot(connection: Connection, jpeg: bytes, size: tuple[int, int]) -> int:
    """Return the id of a frame's JPEG, storing it if need be. `size` is that of the original."""
    digest = hashlib.sha256(repr(size).encode() + jpeg).digest()
    return intern(connection, snapshot, digest=digest, jpeg=jpeg, width=size[0], height=size[1])


def snapshot_ids(connection: Connection, class_id: int) -> list[int]:
    """Return the snapshot ids of a class's marked frames, in the order of their first marks."""
    return [key for (key,) in raw(connection).execute(_FRAMES, [class_id])]


def marked_frames(connection: Connection, class_id: int, ids: list[int]) -> Iterator[MarkedFrame]:
    """Yield each of these snapshots with its marks for the class."""
    for snapshot_id in ids:
        rows = raw(connection).execute(_FRAME, [snapshot_id, class_id], binary=True)
        for jpeg, width, height, boxes, are_right, *crops, mark_ids, marked_at in rows:
            yield MarkedFrame(
                jpeg, (width, height), boxes, are_right, [*map(Crop, *crops)], mark_ids, marked_at
            )
