"""Users' verdicts on boxes. A detection that one calls wrong leaves its table, and so every search."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from sightdb.errors import SightdbError
from sightdb.results import Box, Mark
from sightdb.store import detections
from sightdb.store.coverage import within
from sightdb.store.expressions import raw
from sightdb.store.locks import hold_versions
from sightdb.store.schema import SCHEMA
from sightdb.store.search.statements import same_object


class Marked(NamedTuple):
    """A frame with marks for one class, and a file that it can be read from."""

    path: str
    stamp: str | None
    time_s: float | None
    boxes: list[Box]
    are_right: list[bool]


_ON_FRAME = """
    m.content_id = r.content_id
    AND (m.time_s IS NULL OR m.time_s = r.time_s OR (r.time_s < m.time_s AND m.time_s < r.end_s))
"""
_COLUMNS = "frame_id, class_id, version, score, confidence, x0, y0, x1, y1"
_HOLD = f"""
    SELECT r.id, r.content_id, r.time_s, r.width, r.height
    FROM {SCHEMA}.file_frame ff JOIN {SCHEMA}.frame r ON r.id = ff.frame_id
    JOIN {SCHEMA}.content c ON c.id = r.content_id WHERE ff.id = %s FOR NO KEY UPDATE OF c
"""
_REPLACE = f"""
    WITH new AS (
        INSERT INTO {SCHEMA}.mark (content_id, time_s, class_id, is_right, x0, y0, x1, y1)
        VALUES (%s, %s, %s, %s, %s, %s, %s, %s) RETURNING *
    ), old AS (
        DELETE FROM {SCHEMA}.mark m USING new, {SCHEMA}.frame r
        WHERE r.id = %s AND {_ON_FRAME} AND m.class_id = new.class_id AND {same_object("m", "new")}
    )
    SELECT id FROM new
"""
_REMOVE = f"""
    WITH held AS (
        SELECT FROM {SCHEMA}.content WHERE id = (SELECT content_id FROM {SCHEMA}.mark WHERE id = %(id)s)
        FOR NO KEY UPDATE
    ), m AS (DELETE FROM {SCHEMA}.mark WHERE id = %(id)s AND EXISTS (TABLE held) RETURNING *)
    SELECT r.id, m.class_id FROM m LEFT JOIN {SCHEMA}.frame r ON {_ON_FRAME}
"""
_SORT = f"""
    WITH shown AS (
        DELETE FROM {SCHEMA}.detection WHERE (frame_id, class_id) = (%(frame)s, %(class)s)
        RETURNING {_COLUMNS}, {detections.TALLIED} AS counted
    ), hidden AS (
        DELETE FROM {SCHEMA}.hidden_detection WHERE (frame_id, class_id) = (%(frame)s, %(class)s)
        RETURNING {_COLUMNS}, false
    ), judged AS (
        SELECT d.*, EXISTS (
            SELECT FROM {SCHEMA}.frame r JOIN {SCHEMA}.mark m ON {_ON_FRAME}
            WHERE r.id = d.frame_id AND m.class_id = d.class_id AND NOT m.is_right AND {same_object("m", "d")}
        ) AS is_wrong
        FROM (TABLE shown UNION ALL SELECT * FROM hidden WHERE NOT %(rescored)s) d
    ), put_away AS (INSERT INTO {SCHEMA}.hidden_detection SELECT {_COLUMNS} FROM judged WHERE is_wrong)
    SELECT counted, is_wrong, version, score, confidence, x0, y0, x1, y1 FROM judged
"""
_MARKED = f"""
    SELECT DISTINCT r.id, m.class_id, v.id FROM {SCHEMA}.frame r JOIN {SCHEMA}.mark m ON {_ON_FRAME}
    JOIN {SCHEMA}.model_version v ON v.class_id = m.class_id WHERE r.id = ANY(%b::int8[]) AND NOT m.is_right
"""
_OF_FRAME = f"""
    SELECT m.id, c.name, m.is_right, m.x0, m.y0, m.x1, m.y1
    FROM {SCHEMA}.frame r JOIN {SCHEMA}.mark m ON {_ON_FRAME} JOIN {SCHEMA}.class c ON c.id = m.class_id
    WHERE r.id = %s ORDER BY 1
"""
_OF_CLASS = f"""
    SELECT f.raw_path, f.stamp, own.time_s, boxes, verdicts FROM (
        SELECT content_id, time_s, min(id) AS first, array_agg(ARRAY[x0, y0, x1, y1] ORDER BY id) AS boxes,
               array_agg(is_right ORDER BY id) AS verdicts
        FROM {SCHEMA}.mark WHERE class_id = %s GROUP BY 1, 2
    ) own, LATERAL (
        SELECT * FROM {SCHEMA}.file WHERE content_id = own.content_id AND NOT missing ORDER BY id LIMIT 1
    ) f ORDER BY first
"""


def add(connection: Connection, frame_id: int, class_id: int, box: Box, is_right: bool) -> int:
    """In place of any earlier mark on the same object. Returns its id."""
    hold_versions(connection, [])
    row = raw(connection).execute(_HOLD, [frame_id]).fetchone()
    if row is None:
        raise SightdbError(f"there is no frame {frame_id}")
    frame, content_id, time_s, width, height = row
    x0, y0, x1, y1 = np.clip(np.array(box, np.float32), 0, [width, height] * 2).tolist()
    if not (x1 - x0 >= 1 and y1 - y0 >= 1):
        raise SightdbError(f"the box {[*box]} covers no pixel of that frame, which is {width}x{height}")
    given = [content_id, time_s, class_id, is_right, x0, y0, x1, y1, frame]
    ((mark_id,),) = raw(connection).execute(_REPLACE, given)
    detections.retally(connection, _sort(connection, frame, class_id, rescored=False))
    return int(mark_id)


def remove(connection: Connection, mark_id: int) -> None:
    hold_versions(connection, [])
    if not (rows := raw(connection).execute(_REMOVE, {"id": mark_id}).fetchall()):
        raise SightdbError(f"there is no mark {mark_id}")
    for frame, class_id in rows:
        detections.retally(connection, _sort(connection, frame or 0, class_id, rescored=False))


def apply(connection: Connection, claimed: dict[int, str]) -> Counter[int]:
    """To frames that were just scored, each by some versions. Returns the tally's change."""
    changes, due = Counter[int](), set()
    for frame, class_id, version in raw(connection).execute(_MARKED, [[*claimed]]).fetchall():
        due |= {(frame, class_id)} if within(np.array([version]), claimed[frame])[0] else set()
    for frame, class_id in due:
        changes.update(_sort(connection, frame, class_id, rescored=True))
    return changes


def _sort(connection: Connection, frame: int, class_id: int, rescored: bool) -> Counter[int]:
    """Part a class's detections in a frame into the shown and the hidden, and rank the first afresh."""
    given = {"frame": frame, "class": class_id, "rescored": rescored}
    rows = raw(connection).execute(_SORT, given, binary=True).fetchall()
    shown = [
        (0, class_id, version, score, sure, box) for _, wrong, version, score, sure, *box in rows if not wrong
    ]
    changes = detections.add(connection, np.full(len(shown), frame), np.array(shown, detections.FOUND))
    changes[class_id] -= sum(row[0] for row in rows)
    return changes


def of_frame(connection: Connection, frame: int) -> list[Mark]:
    rows = raw(connection).execute(_OF_FRAME, [frame], binary=True)
    return [Mark(mark_id, name, is_right, (*box,)) for mark_id, name, is_right, *box in rows]


def of_class(connection: Connection, class_id: int) -> Sequence[Marked]:
    """In the order of their first marks. Those whose file is gone are left out."""
    return [
        Marked(os.fsdecode(path), *rest) for path, *rest in raw(connection).execute(_OF_CLASS, [class_id])
    ]
