"""Reads marked frames from their files, and stores the pixels that refining will need with the marks."""

from contextlib import suppress

import numpy as np

from sightdb.detect.geometry import areas
from sightdb.detect.settings import Settings
from sightdb.errors import SightdbError
from sightdb.store.postgres import locks
from sightdb.store.postgres.database import Database
from sightdb.store.results import marks, snapshots
from sightdb.store.results.snapshots import MarkWithoutPixels

_OBJECT_PX = 160
"""The side of a square with the area that a marked object is kept at, if the original has as much."""
_MAX_PIXELS = 16_000_000
_MARGIN = 1.0
"""Around the object, as a share of its longer side."""
_JPEG_QUALITY = 92


def complete(
    database: Database, mark_id: int | None = None, class_id: int | None = None
) -> list[MarkWithoutPixels]:
    """Give pixels to the marks that lack them: one mark, those of a class, or all.

    Return an entry for each mark that has none afterwards, because its files are away or have changed.
    """
    with database.transaction() as connection:
        without_pixels = snapshots.marks_without_pixels(connection, mark_id, class_id)
    left, renamed = {mark.mark_id: mark for mark in without_pixels}, set[bytes]()
    for mark in without_pixels:
        if mark.path and mark.mark_id in left:
            with suppress(SightdbError, OSError):
                _capture(database, mark, mark.path, renamed)
                del left[mark.mark_id]
    return [*left.values()]


def _capture(database: Database, mark: MarkWithoutPixels, path: str, renamed: set[bytes]) -> None:
    from sightdb.indexer.media.files import Media, read_frame
    from sightdb.indexer.media.pictures import as_crop
    from sightdb.indexer.media.sources import examine

    if examine(path)[1] != mark.stamp and Media(path).digest() != mark.sha256:
        raise SightdbError(f"{path} has changed")
    if mark.picture == mark.sha256 and mark.picture not in renamed:
        digest = Media(path).picture_digest()
        with database.transaction() as connection:
            marks.rename_picture(connection, mark.picture, digest)
        renamed.add(mark.picture)

    defaults = Settings()
    frame = read_frame(path, mark.time_s, defaults.max_pixels)
    if frame.size != mark.size:
        raise SightdbError(f"{path} was read in another way when it was marked")
    wanted = min(int(_OBJECT_PX**2 / areas(np.array(mark.box)) * np.prod(frame.size)), _MAX_PIXELS)
    is_too_coarse = wanted > defaults.max_pixels and frame.pixels.shape[1::-1] != frame.size
    closer = read_frame(path, mark.time_s, wanted) if is_too_coarse else frame.at_least(defaults.min_pixels)
    box = mark.box / closer.to_original
    crop = as_crop(closer.pixels, box, _MARGIN * (box[2:] - box[:2]).max() + 1, 1, _JPEG_QUALITY)
    whole = as_crop(frame.pixels, box, np.inf, 1, _JPEG_QUALITY)
    with database.transaction() as connection:
        locks.lock_versions(connection, [])  # No snapshot is dropped meanwhile.
        snapshots.attach(connection, mark, whole.jpeg, crop)
