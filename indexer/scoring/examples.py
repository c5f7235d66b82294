"""Finds the objects in the example picture of a search for "more like this"."""

import os
from contextlib import suppress

from sightdb.detect.settings import Settings
from sightdb.indexer.media.sources import canonical, examine
from sightdb.indexer.scoring.job import create_job
from sightdb.requests import PictureLike
from sightdb.store.postgres.database import Database
from sightdb.store.search.requests import Example, frame_at, objects_in


def example_objects(
    database: Database, like: "PictureLike | int", at_s: float, min_confidence: float
) -> tuple[int, Example]:
    """Return the id of the example's stored frame and its objects. A new picture is scored, and gets 0."""
    with database.transaction() as connection:
        if isinstance(like, int):
            return objects_in(connection, like)
        if isinstance(like, str | os.PathLike):
            stamp = None
            with suppress(OSError):
                stamp = examine(canonical(like))[1]
            if (frame_id := frame_at(connection, canonical(like), stamp, at_s)) is not None:
                return objects_in(connection, frame_id)
    from sightdb.indexer.scoring.pictures import detect_pictures

    job = create_job(database, Settings(), None, min_confidence)
    found = detect_pictures(database, job, [like], None, None)
    return 0, [(detection.class_name, detection.confidence) for detection in found]
