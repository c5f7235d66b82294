"""Maps boxes from the picture as it was labelled to the picture as it is shown now.

The picture may have been resized since. Some labelling tools ignore its EXIF orientation, and all of them
ignore a sidecar's. The size that an annotation gives, and where its boxes fit, tell which has happened.
"""

import functools
import logging
from pathlib import Path

import numpy as np

from sightdb.detect.arrays import Float64s
from sightdb.errors import UnreadableFileError
from sightdb.indexer.media.orientation import UPRIGHT, inverse, oriented_size
from sightdb.indexer.media.pictures import reading, stored_orientation
from sightdb.indexer.media.sources import orientation_override

log = logging.getLogger(__name__)

RELATIVE = (1.0, 1.0)
"""The `canvas` of boxes that are fractions of the picture's sides."""

Size = tuple[float, float]
Canvas = Size | None
"""The (width, height) that boxes were drawn on, if their annotation gives it."""

_OVERHANG = 1.05
"""How far a careless box may reach past the picture's edge."""
_SHAPE_TOLERANCE = 1.02
_TURNED = (
    "its annotation gives the size from before its EXIF rotation, and the boxes fit either way, so they are "
    "rotated with it. If they were drawn upright, swap the annotation's width and height"
)
_OTHER_SHAPE = (
    "its annotation gives a size of another shape, so the boxes are not scaled. They are wrong if it was "
    "cropped, stretched or rotated after labelling"
)


def place(
    path: Path, corners: Float64s, canvas: Canvas, size: tuple[int, int], drawn_upright: bool
) -> Float64s:
    """Return (n, 4) `corners` in pixels of the picture as shown, whose (width, height) is `size`.

    `canvas` is the size that the annotation gives. `drawn_upright` says that the dataset's boxes follow EXIF
    orientations even though its sizes do not.
    """
    if not len(corners):
        return corners
    if not (canvas and (sidecar := orientation_override(path))):
        return _place_by_exif(path, corners, canvas, size, drawn_upright)
    exif = _exif_orientation(path)
    labelled_size = oriented_size(oriented_size(size, sidecar), exif)
    if canvas != RELATIVE and _same_shape(canvas, size) and not _same_shape(canvas, labelled_size):
        return _scaled(corners, canvas, size)
    fractions = _place_by_exif(path, corners, canvas, labelled_size, drawn_upright) / (labelled_size * 2)
    return _oriented(_oriented(fractions, inverse(exif)), sidecar) * (size * 2)


def shows_upright_boxes(path: Path, corners: Float64s, canvas: Canvas) -> bool:
    """Return whether a picture's tool gave its size before the EXIF rotation, and its boxes after."""
    if canvas is None or canvas == RELATIVE:
        return False
    return not _lie_within(corners, canvas) and _lie_within(corners, canvas[::-1]) and _is_sideways(path)


def _place_by_exif(
    path: Path, corners: Float64s, canvas: Canvas, size: Size, drawn_upright: bool
) -> Float64s:
    if canvas == RELATIVE:
        return _scaled(corners.clip(0, 1), RELATIVE, size)
    if canvas is None:
        is_stored = not _lie_within(corners, size) and _lie_within(corners, size[::-1]) and _is_sideways(path)
        return _turned(path, corners, size[::-1], size) if is_stored else corners
    if _same_shape(canvas, size):
        return _scaled(corners, canvas, size)
    if not (_same_shape(canvas[::-1], size) and _is_sideways(path)):
        _warn_once(path, _OTHER_SHAPE)
        return corners
    if _lie_within(corners, canvas[::-1]):
        if drawn_upright or not _lie_within(corners, canvas):
            return _scaled(corners, canvas[::-1], size)
        _warn_once(path, _TURNED)
    return _turned(path, corners, canvas, size)


def _scaled(corners: Float64s, canvas: Size, size: Size) -> Float64s:
    """Boxes that lie outside their canvas but inside the picture show that the canvas is a mistake."""
    if not _lie_within(corners, canvas) and _lie_within(corners, size):
        return corners
    return np.asarray(corners * np.tile(np.divide(size, canvas), 2))


def _turned(path: Path, corners: Float64s, canvas: Size, size: Size) -> Float64s:
    return _oriented(corners / (canvas * 2), _exif_orientation(path)) * (size * 2)


def _oriented(fractions: Float64s, orientation: int) -> Float64s:
    """Move boxes, given as fractions of the picture's sides, as an EXIF orientation moves its pixels."""
    points = fractions.reshape(-1, 2, 2)
    points = points[..., ::-1] if orientation >= 5 else points
    flipped = [orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)]
    return np.sort(np.where(flipped, 1 - points, points), axis=1).reshape(-1, 4)


def _lie_within(corners: Float64s, size: Size) -> bool:
    return bool((corners <= np.multiply(size * 2, _OVERHANG) + 1).all())


def _same_shape(canvas: Size, size: Size) -> bool:
    scales = np.divide(size, canvas)
    return bool(scales.max() < _SHAPE_TOLERANCE * scales.min())


def _is_sideways(path: Path) -> bool:
    return _exif_orientation(path) >= 5


def _exif_orientation(path: Path) -> int:
    try:
        with reading(path) as file:
            return stored_orientation(file)
    except UnreadableFileError:  # It is reported when its pixels are read.
        return UPRIGHT


def _warn_once(path: Path, cause: str) -> None:
    """Warn about the first such picture of each folder."""
    if not (warned := _warned_pictures(path.parent, cause)):
        warned.append(path)
        log.warning("%s, and perhaps others beside it: %s.", path, cause)


@functools.lru_cache(1024)
def _warned_pictures(folder: Path, cause: str) -> list[Path]:
    return []
