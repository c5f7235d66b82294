"""Sums a track up from its detections that are not marked wrong: its best frame, confidence and times."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from sightdb.requests import Sampling
from sightdb.results import SHOWN_CONFIDENCE
from sightdb.store.postgres.boxes import box_area, same_box
from sightdb.store.postgres.expressions import int_array, raw
from sightdb.store.postgres.schema import SCHEMA

_DECIDING_FRAMES, _DECIDING_SHARE = 3.5, 0.25
"""Weights fall geometrically from a track's best frame, and add up to so many frames or that share of all."""
_NEAR_S = 2.0
"""A frame of the same shot that is this near to a track, and lacks the object, counts against it."""
_MAX_UNSEEN_S = 1.0
"""An object is credited with half of the time between two looks at the video, up to so long a time."""


class _Extent(NamedTuple):
    """Where a track lies among its video's frames."""

    first_s: float
    last_s: float
    last_end_s: float
    """The end of the time that its last frame stands for."""
    frame_count: int
    """From the first to the last, with those that miss it."""
    before_s: float | None
    """The time of the frame before the first, if the shot has one."""
    after_s: float | None
    sampling: str


_FRAMES = f"FROM {SCHEMA}.frame r WHERE r.content_id = t.content_id"
_IS_CUT = f"EXISTS (SELECT FROM {SCHEMA}.video_frame WHERE frame_id = {{}} AND starts_shot)"
# A detector is often surest of the sliver of an object at the frame's edge, so size counts too.
_VIEW_QUALITY = f"(d.confidence >= {SHOWN_CONFIDENCE}::real)::int, d.confidence * sqrt({box_area('d')})"
_FACTS = f"""
    WITH t AS (SELECT id, content_id FROM {SCHEMA}.track WHERE id = ANY(%s::int8[]))
    SELECT t.id, seen.confidences, seen.best, first.time_s, last.time_s, last.end_s,
           (SELECT count(*) {_FRAMES} AND time_s BETWEEN first.time_s AND last.time_s),
           (SELECT max(time_s) {_FRAMES} AND time_s < first.time_s AND NOT {_IS_CUT.format("first.id")}),
           (SELECT CASE WHEN NOT {_IS_CUT.format("r.id")} THEN time_s END
            {_FRAMES} AND time_s > last.time_s ORDER BY r.time_s LIMIT 1),
           (SELECT sampling FROM {SCHEMA}.coverage WHERE (content_id, chunk) = (t.content_id, last.chunk)
            LIMIT 1)
    FROM t CROSS JOIN LATERAL (
        SELECT array_agg(d.confidence), min(r.time_s), max(r.time_s),
               max(ARRAY[{_VIEW_QUALITY}, -r.time_s, r.id, d.x0, d.y0, d.x1, d.y1]::float8[])
        FROM {SCHEMA}.track_box k JOIN {SCHEMA}.frame r ON r.id = k.frame_id,
            LATERAL (SELECT * FROM {SCHEMA}.detection d WHERE {same_box("k", "d")} ORDER BY rank LIMIT 1) d
        WHERE k.track_id = t.id
    ) seen(confidences, first_s, last_s, best)
    LEFT JOIN LATERAL (SELECT * {_FRAMES} AND time_s = seen.first_s OFFSET 0) first ON true
    LEFT JOIN LATERAL (SELECT * {_FRAMES} AND time_s = seen.last_s OFFSET 0) last ON true
"""
_UPDATE = f"""
    UPDATE {SCHEMA}.track SET (frame_id, x0, y0, x1, y1, confidence, start_s, end_s, frames)
        = (%s, %s, %s, %s, %s, %s, %s, %s, %s) WHERE id = %s
"""
_THROUGH = f"""
    SELECT DISTINCT track_id FROM {SCHEMA}.track_box WHERE frame_id = ANY(%s::int8[]) AND class_id = %s
"""


def refresh(connection: Connection, track_ids: Sequence[int]) -> None:
    """Sum tracks up afresh."""
    rows = list[tuple[object, ...]]()
    for key, confidences, best, *facts in raw(connection).execute(
        _FACTS, [int_array(track_ids)], binary=True
    ):
        if confidences:
            extent, (frame_id, *box) = _Extent(*facts), best[-5:]
            summary = _confidence(confidences, extent), *_span(extent), len(confidences)
            rows.append((int(frame_id), *box, *summary, key))
        else:
            rows.append((*[None] * 9, key))
    raw(connection).cursor().executemany(_UPDATE, rows)


def refresh_at(connection: Connection, frame_ids: Sequence[int], class_id: int) -> None:
    """Sum up the tracks of a class that pass through some frames, whose marks have changed."""
    if track_ids := [key for (key,) in raw(connection).execute(_THROUGH, [int_array(frame_ids), class_id])]:
        refresh(connection, track_ids)


def _confidence(confidences: list[float], extent: _Extent) -> float:
    """Return a mean over the track's frames and those next to it, weighted toward the best. A miss is 0.

    Frames of one object are far from independent. All the further ones count as at most one more look, and
    less if they are unsure, and they never make it surer than its surest frame.
    """
    neighbours = [(extent.before_s, extent.first_s), (extent.after_s, extent.last_s)]
    near = sum(other_s is not None and abs(other_s - time_s) <= _NEAR_S for other_s, time_s in neighbours)
    count = extent.frame_count + near
    weights = (1 - 1 / max(_DECIDING_FRAMES, _DECIDING_SHARE * count)) ** np.arange(count)
    mean = float(np.sort(confidences)[::-1] @ weights[: len(confidences)] / weights.sum())
    looks = 1 + mean * (1 - 1 / len(confidences))
    return min(1 - math.pow(max(0, 1 - mean), looks), max(confidences))


def _span(extent: _Extent) -> tuple[float, float]:
    """Return the start and the end. An object that came or went between two looks did so halfway."""
    blind_s, start_s = Sampling.from_options(extent.sampling).unwatched_s, extent.first_s
    if extent.before_s is not None:
        start_s -= min(blind_s, extent.first_s - extent.before_s, _MAX_UNSEEN_S) / 2
    unseen_s = min(blind_s, extent.last_end_s - extent.last_s)
    credited_s = min(unseen_s, _MAX_UNSEEN_S) / (1 if extent.after_s is None else 2)
    return round(start_s, 6), round(extent.last_end_s - unseen_s + credited_s, 6)
