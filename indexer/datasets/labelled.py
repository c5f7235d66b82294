"""Defines the labelled picture that every dataset format is read into, and ways to build one."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Float64s, Int8s
from sightdb.detect.metrics import PLAIN
from sightdb.errors import UnreadableFileError
from sightdb.indexer.datasets.placement import RELATIVE, Canvas, place, shows_upright_boxes

MAX_FRACTION = 1.5
"""The largest coordinate that is read as a fraction of the picture. Tools let a box overhang a little."""

Object = tuple[str, Sequence[float], int]
"""A name, corners and a kind."""


class Labelled(NamedTuple):
    """A picture and its true objects."""

    path: Path
    names: list[str]
    corners: Float64s
    """(n, 4) boxes as x0, y0, x1, y1 on the canvas."""
    kinds: Int8s
    """PLAIN, DIFFICULT or CROWD. Only the first are trained on."""
    canvas: Canvas = None
    """The (width, height) that the annotation gives the picture."""
    drawn_upright: bool = False
    """Whether the dataset's boxes are known to follow EXIF orientations, although its sizes do not."""

    @property
    def plain_names(self) -> list[str]:
        """Return the name of each object that is neither difficult nor a crowd."""
        return [name for name, kind in zip(self.names, self.kinds, strict=True) if kind == PLAIN]

    def boxes(self, size: tuple[int, int]) -> Float64s:
        """Return the (n, 4) boxes in pixels of the upright picture, whose (width, height) is `size`."""
        return place(self.path, self.corners, self.canvas, size, self.drawn_upright)

    def only(self, chosen: Sequence[int], name: str | None = None) -> Labelled:
        """Return the picture with only the objects at these indices, renamed if `name` is given."""
        names = [name or self.names[index] for index in chosen]
        return self._replace(names=names, corners=self.corners[[*chosen]], kinds=self.kinds[[*chosen]])


def labelled(source: Path, picture: Path, objects: Iterable[Object], canvas: Canvas = None) -> Labelled:
    """Build a labelled picture from objects as the annotation file `source` gives them."""
    names, boxes, kinds = [*zip(*objects, strict=True)] or [(), (), ()]
    corners = np.array(boxes, np.float64).reshape(len(names), 2, 2)
    if not np.isfinite(corners).all():
        raise UnreadableFileError(source, f"a box in {picture.name} has an edge that is not a number")
    # A box that was dragged from its far corner has its edges the other way round.
    ordered = np.sort(corners, axis=1).reshape(-1, 4)
    return Labelled(picture, [*names], ordered, np.array(kinds, np.int8), canvas)


def around(polygon: Sequence[float]) -> list[float]:
    """Return the corners of the box around a polygon given as x, y, x, y, ..."""
    return [min(polygon[::2]), min(polygon[1::2]), max(polygon[::2]), max(polygon[1::2])]


def around_rotated(corners: Sequence[float], degrees: float) -> list[float]:
    """Return the corners of the box around a box rotated about its centre, as CVAT exports them."""
    if not degrees:
        return [*corners]
    x0, y0, x1, y1 = corners
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    x, y, width, height = (x0 + x1) / 2, (y0 + y1) / 2, abs(x1 - x0), abs(y1 - y0)
    reach_x, reach_y = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    return [x - reach_x, y - reach_y, x + reach_x, y + reach_y]


def as_degrees(rotation: object) -> float:
    """Parse a rotation, or return 0: a user's attribute of that name may have words for values."""
    try:
        return float(str(rotation))
    except ValueError:
        return 0


def as_canvas(width: object, height: object) -> Canvas:
    """Parse the size that an annotation gives. Return None for nothing, 0 or 1, which mean unknown."""
    try:
        canvas = float(str(width).replace(",", ".")), float(str(height).replace(",", "."))
    except ValueError:
        return None
    return canvas if all(1 < side < math.inf for side in canvas) else None


def with_orientation_evidence(pictures: list[Labelled]) -> list[Labelled]:
    """Mark all pictures `drawn_upright` if one proves it, since one tool labelled them all."""
    if any(shows_upright_boxes(entry.path, entry.corners, entry.canvas) for entry in pictures):
        return [entry._replace(drawn_upright=True) for entry in pictures]
    return pictures


def whole(picture: Path, name: str) -> Labelled:
    """Label a picture that shows an object somewhere with one box, the whole of it."""
    return labelled(picture, picture, [(name, (0, 0, 1, 1), PLAIN)], RELATIVE)


def joined(pictures: Iterable[Labelled]) -> list[Labelled]:
    """Return one entry for each picture, with the distinct objects of all of its entries."""
    by_path = defaultdict(list)
    for entry in pictures:
        by_path[entry.path].append(entry)
    return [entries[0] if len(entries) == 1 else _join(path, entries) for path, entries in by_path.items()]


def _join(path: Path, entries: list[Labelled]) -> Labelled:
    canvases = [entry.canvas for entry in entries if entry.names] or [None]
    if len({canvas == RELATIVE for canvas in canvases}) > 1:
        raise UnreadableFileError(
            path, "one file labels it in pixels and another in fractions; name one of them"
        )
    objects = dict[Object, None]()
    for entry in entries:
        # Two files may have been labelled at different sizes of the picture.
        scales = np.divide(canvases[0], entry.canvas) if canvases[0] and entry.canvas else np.ones(2)
        corners = entry.corners * (np.tile(scales, 2) if math.isclose(*scales, rel_tol=0.02) else 1)
        boxes = map(tuple, corners.tolist())
        objects |= dict.fromkeys(zip(entry.names, boxes, entry.kinds.tolist(), strict=True))
    return labelled(path, path, objects, canvases[0])._replace(drawn_upright=entries[0].drawn_upright)
