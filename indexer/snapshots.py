"""Reads marked frames from their files, and stores the pixels that refining will need with the marks."""

import io
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from sightdb.detect.geometry import Array, areas
from sightdb.detect.settings import Settings
from sightdb.errors import SightdbError
from sightdb.results import Crop
from sightdb.store import locks, marks, snapshots
from sightdb.store.database import Database
from sightdb.store.snapshots import Bare

if TYPE_CHECKING:
    from sightdb.indexer.media.pictures import Picture

_OBJECT_PX = 160
"""The side of a square with the area that a marked object is kept at, if the original has as much."""
_MOST_PIXELS = 16_000_000
_MARGIN = 1.0
"""Around the object, as a share of its longer side."""
_JPEG_QUALITY = 92


def complete(database: Database, mark_id: int | None = None, class_id: int | None = None) -> list[Bare]:
    """Give pixels to the marks that lack them: one mark, those of a class, or all.

    Return an entry for each mark that has none afterwards, because its files are away or have changed.
    """
    with database.transaction() as connection:
        bare = snapshots.bare_marks(connection, mark_id, class_id)
    left, renamed = {mark.mark_id: mark for mark in bare}, set[bytes]()
    for mark in bare:
        if mark.path and mark.mark_id in left:
            with suppress(SightdbError, OSError):
                _capture(database, mark, mark.path, renamed)
                del left[mark.mark_id]
    return [*left.values()]


def _capture(database: Database, mark: Bare, path: str, renamed: set[bytes]) -> None:
    from sightdb.indexer.media.files import Media, read_frame
    from sightdb.indexer.media.sources import examine

    if examine(path)[1] != mark.stamp and Media(path).digest() != mark.sha256:
        raise SightdbError(f"{path} has changed")
    if mark.picture == mark.sha256 and mark.picture not in renamed:
        digest = Media(path).picture_digest()
        with database.transaction() as connection:
            marks.rename_picture(connection, mark.picture, digest)
        renamed.add(mark.picture)

    usual = Settings()
    frame = read_frame(path, mark.time_s, usual.max_pixels)
    if frame.size != mark.size:
        raise SightdbError(f"{path} was read in another way when it was marked")
    wanted = min(int(_OBJECT_PX**2 / areas(np.array(mark.box)) * np.prod(frame.size)), _MOST_PIXELS)
    is_too_coarse = wanted > usual.max_pixels and frame.pixels.shape[1::-1] != frame.size
    closer = read_frame(path, mark.time_s, wanted) if is_too_coarse else frame.at_least(usual.min_pixels)
    with database.transaction() as connection:
        locks.hold_versions(connection, [])  # No snapshot is dropped meanwhile.
        snapshots.attach(connection, mark, _as_jpeg(frame.pixels), _crop(closer, mark))


def _crop(picture: "Picture", mark: Bare) -> Crop:
    box = mark.box / picture.to_original
    margin_px = _MARGIN * (box[2:] - box[:2]).max()
    x0, y0, x1, y1 = (box + margin_px * np.array([-1, -1, 1, 1])).clip(0).round().astype(int)
    return Crop(_as_jpeg(picture.pixels[y0 : y1 + 1, x0 : x1 + 1]), (box - [x0, y0, x0, y0]).tolist())


def _as_jpeg(pixels: Array) -> bytes:
    from PIL import Image

    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
    return file.getvalue()


def from_jpeg(jpeg: bytes) -> Array:
    """Return a snapshot's or a crop's uint8 (height, width, 3) pixels."""
    from PIL import Image

    return np.asarray(Image.open(io.BytesIO(jpeg), formats=["JPEG"]).convert("RGB"))
