"""Reads one frame with its detections and marks, and the timeline of its video."""

import os
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from sightdb.errors import SightdbError
from sightdb.result_lists import Results
from sightdb.results import Appearance, Detection, FrameInfo, Mark
from sightdb.store.postgres.boxes import same_box
from sightdb.store.postgres.expressions import JOIN_FILES, raw, real
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results import marks

_MAX_CLASSES = 12

_FRAME = f"""
    SELECT f.raw_path, f.stamp, r.time_s, r.end_s, r.width, r.height, r.id, f.id
    FROM {SCHEMA}.frame r {JOIN_FILES} WHERE ff.id = %s AND NOT f.missing
"""
_DETECTIONS = f"""
    SELECT c.name, d.score, d.confidence, d.x0, d.y0, d.x1, d.y1, ft.id
    FROM {SCHEMA}.detection d JOIN {SCHEMA}.class c ON c.id = d.class_id
    LEFT JOIN {SCHEMA}.track_box k ON {same_box("k", "d")}
    LEFT JOIN {SCHEMA}.file_track ft ON (ft.file_id, ft.track_id) = (%s, k.track_id)
    WHERE d.frame_id = %s AND d.confidence >= {{}} ORDER BY 3 DESC, 1
"""
_TIMELINE = f"""
    WITH shown AS (
        SELECT d.class_id, ff.id, r.time_s, r.end_s, d.confidence
        FROM {SCHEMA}.frame r {JOIN_FILES} JOIN {SCHEMA}.detection d ON d.frame_id = r.id
        WHERE f.id = %s AND r.time_s IS NOT NULL AND d.rank = 1 AND d.confidence >= {{}}
    ), main AS (
        SELECT class_id, sum(confidence) AS weight FROM shown GROUP BY 1 ORDER BY 2 DESC LIMIT {_MAX_CLASSES}
    )
    SELECT c.name, shown.id, time_s, end_s, confidence
    FROM shown JOIN main USING (class_id) JOIN {SCHEMA}.class c ON c.id = class_id ORDER BY weight DESC, 1, 3
"""


def source(connection: Connection, frame_id: int) -> tuple[str, str | None, float | None]:
    """Return the path of a frame's file, that file's stamp when it was indexed, and the frame's time."""
    path, stamp, time_s, *_ = _row(connection, frame_id)
    return os.fsdecode(path), stamp, time_s


def describe(connection: Connection, frame_id: int, min_confidence: float) -> FrameInfo:
    """Return a frame's detections, marks and timeline. Adjacent appearances of a class are merged."""
    raw_path, _, time_s, end_s, width, height, frame, file_id = _row(connection, frame_id)
    path, execute = os.fsdecode(raw_path), raw(connection).execute
    rows = execute(_DETECTIONS.format(real(min_confidence)), [file_id, frame], binary=True).fetchall()
    found = [Detection(path, name, score, confidence, (*box,)) for name, score, confidence, *box, _ in rows]
    timeline = Results(of=Appearance)
    for row in execute(_TIMELINE.format(real(min_confidence)), [file_id]):
        current, last = Appearance(*row), timeline[-1] if timeline else None
        if last and last.class_name == current.class_name and last.end_s >= current.start_s:
            best = max(last, current, key=lambda appearance: appearance.confidence)
            timeline[-1] = replace(best, start_s=last.start_s, end_s=current.end_s)
        else:
            timeline.append(current)
    frame_marks = Results(marks.of_frame(connection, frame), Mark)
    size, shown, track_ids = (width, height), Results(found, Detection), [row[-1] for row in rows]
    return FrameInfo(frame_id, path, time_s, end_s, size, shown, frame_marks, timeline, track_ids)


def _row(connection: Connection, frame_id: int) -> tuple[Any, ...]:
    for row in raw(connection).execute(_FRAME, [frame_id]):
        return (*row,)
    raise SightdbError(f"there is no frame {frame_id}")
