"""Stores what tracking needs of a video's frames beside their detections, and reads both back in order."""

import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from sqlalchemy import Connection

from sightdb.detect.arrays import Float64s, Pixels, Records
from sightdb.store.postgres.expressions import int_array, raw, transposed
from sightdb.store.postgres.schema import SCHEMA

_THUMBNAIL_PIXELS = 128 * 96
_JPEG_QUALITY = 70
_FRAMES_AT_ONCE = 256
_MIN_CONFIDENCE = 0.02
"""Weaker detections are in no track."""

_DETECTION = np.dtype([("class_id", ">i4"), ("confidence", ">f4"), ("box", ">f4", (4,))])


class VideoFrame(NamedTuple):
    """What is stored of a video's frame, whichever engine scores it."""

    starts_shot: bool
    camera_shift: tuple[float, float]
    """How far the background has moved since the frame before, in shares of the width and height."""
    thumbnail: bytes
    """A JPEG of a few kilobytes, from which the colours of a later class's boxes can be read too."""


class StoredFrame(NamedTuple):
    """A frame as it is read back. One from an older version has no cut, shift or thumbnail."""

    id: int
    time_s: float
    size: tuple[int, int]
    starts_shot: bool
    camera_shift: Float64s
    thumbnail: Pixels | None
    """None too if there are no detections."""
    detections: Records
    """Their `class_id`, `confidence` and `box`: by class, most confident first."""


EVERY_DETECTION = f"""(
    SELECT frame_id, class_id, confidence, x0, y0, x1, y1 FROM {SCHEMA}.detection UNION ALL
    SELECT frame_id, class_id, confidence, x0, y0, x1, y1 FROM {SCHEMA}.hidden_detection
)"""
"""Hidden detections are linked like any other, so that a mark changes no link."""

_ADD = f"""
    INSERT INTO {SCHEMA}.video_frame (frame_id, starts_shot, shift_x, shift_y, thumbnail)
    SELECT * FROM unnest(%b::int8[], %b::bool[], %b::float8[], %b::float8[], %b::bytea[])
"""
_READ = f"""
    SELECT r.id, r.time_s, r.width, r.height, coalesce(v.starts_shot, false),
           coalesce(v.shift_x, 0), coalesce(v.shift_y, 0),
           CASE WHEN found.packed IS NOT NULL THEN v.thumbnail END, found.packed
    FROM {SCHEMA}.frame r LEFT JOIN {SCHEMA}.video_frame v ON v.frame_id = r.id, LATERAL (
        SELECT string_agg(
            int4send(class_id) || float4send(confidence)
                || float4send(x0) || float4send(y0) || float4send(x1) || float4send(y1),
            '' ORDER BY class_id, confidence DESC, x0, y0, x1, y1)
        FROM (
            SELECT class_id, max(confidence) AS confidence, x0, y0, x1, y1 FROM {EVERY_DETECTION} d
            WHERE frame_id = r.id AND class_id + 0 = ANY(%s::int[]) AND confidence + 0 >= {_MIN_CONFIDENCE}
            GROUP BY class_id, x0, y0, x1, y1
        ) d
    ) found(packed)
    WHERE r.content_id = %s AND r.time_s > %s ORDER BY r.time_s LIMIT {_FRAMES_AT_ONCE}
"""


def video_frame_of(pixels: Pixels, starts_shot: bool, camera_shift: tuple[float, float]) -> VideoFrame:
    """Return what is stored of a sample."""
    image, file = Image.fromarray(pixels), io.BytesIO()
    factor = min(1, (_THUMBNAIL_PIXELS / (image.width * image.height)) ** 0.5)
    size = max(1, round(image.width * factor)), max(1, round(image.height * factor))
    small = image.resize(size, Image.Resampling.BOX, reducing_gap=1)
    small.save(file, "JPEG", quality=_JPEG_QUALITY, subsampling=0, optimize=True)
    return VideoFrame(starts_shot, camera_shift, file.getvalue())


def add(connection: Connection, frames: Sequence[tuple[int, VideoFrame]]) -> None:
    """Store new frames' details, each given with its frame's id."""
    if rows := [(key, new.starts_shot, *map(float, new.camera_shift), new.thumbnail) for key, new in frames]:
        raw(connection).execute(_ADD, transposed(rows))


def in_order(connection: Connection, video_id: int, class_ids: Sequence[int]) -> Iterator[StoredFrame]:
    """Yield a video's frames with those classes' detections, holding only a few at a time."""
    execute, classes, time_s = raw(connection).execute, int_array(class_ids), -np.inf
    while rows := execute(_READ, [classes, video_id, time_s], binary=True).fetchall():
        for key, time_s, width, height, starts_shot, *shift, jpeg, packed in rows:
            thumbnail = jpeg and np.asarray(Image.open(io.BytesIO(jpeg), formats=["JPEG"]))
            detections = np.frombuffer(packed or b"", _DETECTION)
            yield StoredFrame(
                key, time_s, (width, height), starts_shot, np.array(shift), thumbnail, detections
            )
