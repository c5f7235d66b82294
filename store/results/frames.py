"""Reads one frame with its detections and marks, and the timeline of its video."""

import os
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import Connection

from sightdb.errors import SightdbError
from sightdb.result_lists import Results
from sightdb.results import Appearance, Detection, FrameInfo, Mark, Track
from sightdb.store.postgres.boxes import same_box
from sightdb.store.postgres.expressions import JOIN_FILES, int_array, raw, real
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.results import marks
from sightdb.store.results.tracks import listing

_MAX_CLASSES, _MAX_TRACKS = 12, 500

# While a video is being swept, its last chunk may have no frames yet.
_DURATION = f"""greatest(c.chunk_starts[cardinality(c.chunk_starts)], (
    SELECT end_s FROM {SCHEMA}.frame WHERE content_id = c.id ORDER BY time_s DESC LIMIT 1))"""
_FRAME = f"FROM {SCHEMA}.frame r {JOIN_FILES} JOIN {SCHEMA}.content c ON c.id = r.content_id WHERE ff.id = %s"
_SOURCE = f"SELECT f.raw_path, f.stamp, c.sha256, r.time_s, {_DURATION} {_FRAME} AND NOT f.dropped"
_FACTS = f"""
    SELECT f.raw_path, r.time_s, r.end_s, {_DURATION}, r.width, r.height, r.id, f.id, c.id
    {_FRAME} AND NOT f.missing
"""
_SUREST_TRACKS = f"""
    SELECT t.id FROM {SCHEMA}.track t JOIN {SCHEMA}.class c ON c.id = t.class_id
    WHERE t.content_id = %s AND c.name = ANY(%s) AND t.confidence >= {{}}
    ORDER BY t.confidence DESC, t.id LIMIT {_MAX_TRACKS}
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


class SweptFile(NamedTuple):
    """A file as a sweep found it."""

    path: str
    stamp: str | None
    sha256: bytes


class Source(NamedTuple):
    """Where a frame is. A photo has neither a time nor a duration."""

    file: SweptFile
    time_s: float | None
    duration_s: float | None


def source(connection: Connection, frame_id: int) -> Source:
    """Return where a frame is, even if a sweep has since found its file missing."""
    path, stamp, sha256, time_s, duration_s = _row(connection, _SOURCE, frame_id)
    return Source(SweptFile(os.fsdecode(path), stamp, sha256), time_s, duration_s)


def describe(connection: Connection, frame_id: int, min_confidence: float) -> FrameInfo:
    """Return a frame's detections, marks, timeline and tracks. Adjacent appearances of a class are merged."""
    raw_path, time_s, end_s, duration_s, width, height, frame, file_id, content = _row(
        connection, _FACTS, frame_id
    )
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
    tracks = _tracks(connection, file_id, content, {one.class_name for one in timeline}, min_confidence)
    return FrameInfo(
        frame_id, path, time_s, end_s, size, shown, frame_marks, timeline, track_ids, duration_s, tracks
    )


def _tracks(
    connection: Connection, file_id: int, content: int, names: set[str], min_confidence: float
) -> Results[Track]:
    rows = raw(connection).execute(_SUREST_TRACKS.format(real(min_confidence)), [content, [*names]])
    ids = int_array([track_id for (track_id,) in rows])
    return listing.matching(connection, f"f.id = {file_id} AND ft.track_id = ANY('{ids}'::int8[])")


def _row(connection: Connection, query: str, frame_id: int) -> tuple[Any, ...]:
    for row in raw(connection).execute(query, [frame_id]):
        return (*row,)
    raise SightdbError(f"there is no frame {frame_id}")
