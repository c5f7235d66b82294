"""Describes the example of a search for "more like this": by its appearance, or else by its objects."""

import os
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from sqlalchemy import Connection

from sightdb.detect.arrays import Floats, Pixels
from sightdb.detect.settings import Settings
from sightdb.errors import SightdbError
from sightdb.indexer.media.originals import require_unchanged
from sightdb.indexer.media.sources import canonical, examine
from sightdb.indexer.scoring.job import create_job
from sightdb.requests import PictureLike
from sightdb.results import Box
from sightdb.store.catalog.registry import Checkpoint
from sightdb.store.catalog.views import GET_EMBEDDINGS, stored_views
from sightdb.store.postgres.database import Database
from sightdb.store.results import frames, marks
from sightdb.store.search.embeddings import RoundedEmbedding
from sightdb.store.search.requests import Example, frame_at, objects_in

_PIXELS_FOR_A_BOX = 16_000_000


def describe_example(
    database: Database,
    like: PictureLike | int,
    at_s: float,
    box: Box | None,
    min_confidence: float,
    embed: Callable[[Checkpoint, Pixels], Floats],
) -> tuple[int, Example]:
    """Return the id of the example's stored frame, or 0 if it has none, and what to search for.

    A file is only read for a box, or if the store does not hold that description of it.
    """
    with database.transaction() as connection:
        stored, frame_id = stored_views(connection), _frame_id(connection, like, at_s)
        frame, objects = (0, []) if frame_id is None else objects_in(connection, frame_id)
        if stored and box is None and len(views := stored.of_frames(connection, np.array([frame]))[1]):
            cells, gain = views["cells"][0], views["gain"][0]
            return frame, RoundedEmbedding(cells, float(1 / gain / np.square(cells, dtype=float).sum()))
        if stored and isinstance(like, int):
            file, time_s, _ = frames.source(connection, like)
            require_unchanged(*file)
            like, at_s = file.path, time_s or 0
    if box is not None and not stored:
        raise SightdbError(f"a search for a box needs embeddings; {GET_EMBEDDINGS}")
    if stored:
        assert not isinstance(like, int)
        return frame, RoundedEmbedding.of(embed(stored.model, _pixels(like, at_s, box)))
    if frame or isinstance(like, int):
        return frame, objects
    from sightdb.indexer.scoring.pictures import detect_pictures

    job = create_job(database, Settings(), None, min_confidence)
    found = detect_pictures(database, job, [like], None, None)
    return 0, [(detection.class_name, detection.confidence) for detection in found]


def _frame_id(connection: Connection, like: PictureLike | int, at_s: float) -> int | None:
    if not isinstance(like, str | os.PathLike):
        return like if isinstance(like, int) else None
    stamp = None
    with suppress(OSError):
        stamp = examine(canonical(like))[1]
    return frame_at(connection, canonical(like), stamp, at_s)


def _pixels(like: PictureLike, at_s: float, box: Box | None) -> Pixels:
    """Return a picture or a video's frame, or what a box in the original's pixels holds of it."""
    from sightdb.indexer.media.files import VIDEO_EXTENSIONS, extension
    from sightdb.indexer.media.inputs import as_picture, picture_name

    is_video = at_s > 0 or extension(picture_name(like)) in VIDEO_EXTENSIONS
    max_pixels = Settings().max_pixels if box is None else _PIXELS_FOR_A_BOX
    picture = as_picture(like, max_pixels, at_s if is_video else None)
    if box is None:
        return picture.pixels
    edges = np.divide(marks.clipped(box, *picture.size), picture.to_original)
    (x0, y0), (x1, y1) = np.floor(edges[:2]).astype(int), np.ceil(edges[2:]).astype(int)
    return np.ascontiguousarray(picture.pixels[y0:y1, x0:x1])
