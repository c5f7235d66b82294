"""What every dataset format is read into."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightdb.detect.geometry import Array
from sightdb.detect.precision import PLAIN
from sightdb.errors import UnreadableFileError

RELATIVE = (1.0, 1.0)
"""The `frame` of boxes that are shares of the picture's sides."""
FURTHEST_SHARE = 1.5
"""Tools let such a box run a little over the edge; much more means pixels."""

Frame = tuple[float, float] | None
Object = tuple[str, Sequence[float], int]
"""A name, corners and a kind."""


class Labelled(NamedTuple):
    """A picture and its true objects."""

    path: Path
    names: list[str]
    corners: Array
    """(n, 4)"""
    kinds: Array
    """PLAIN, DIFFICULT or CROWD. Only the first are trained on."""
    frame: Frame = None
    """The (width, height) that the annotation gives the picture."""

    def boxes(self, size: tuple[int, int]) -> Array:
        """In pixels of the upright picture, given its (width, height).

        A frame of the same shape that holds the boxes means that the picture was resized after labelling.
        Any other is taken to be a mistake.
        """
        boxes = self.corners
        if self.frame == RELATIVE:
            boxes = boxes.clip(0, 1) * (size * 2)
        elif self.frame and self.frame != size and min(self.frame) > 0:
            scales = np.divide(size, self.frame)
            if scales.max() < 1.02 * scales.min() and (boxes <= np.tile(self.frame, 2) + 1).all():
                boxes = boxes * np.tile(scales, 2)
        return boxes

    def only(self, chosen: Sequence[int], name: str | None = None) -> "Labelled":
        """With some of its objects, perhaps renamed."""
        names = [name or self.names[index] for index in chosen]
        return self._replace(names=names, corners=self.corners[[*chosen]], kinds=self.kinds[[*chosen]])


def labelled(source: Path, picture: Path, objects: Iterable[Object], frame: Frame = None) -> Labelled:
    """From the objects as the file `source` has them."""
    names, boxes, kinds = [*zip(*objects, strict=True)] or [(), (), ()]
    corners = np.array(boxes, np.float64).reshape(len(names), 2, 2)
    if not np.isfinite(corners).all():
        raise UnreadableFileError(source, f"a box in {picture.name} has an edge that is not a number")
    # A box that was dragged from its far corner has its edges the other way round.
    return Labelled(
        picture, [*names], np.sort(corners, axis=1).reshape(-1, 4), np.array(kinds, np.int8), frame
    )


def around(polygon: Sequence[float]) -> list[float]:
    """The corners of the box around x, y, x, y, ..."""
    return [min(polygon[::2]), min(polygon[1::2]), max(polygon[::2]), max(polygon[1::2])]


def whole(picture: Path, name: str) -> Labelled:
    """A picture that shows an object somewhere."""
    return labelled(picture, picture, [(name, (0, 0, 1, 1), PLAIN)], RELATIVE)


def joined(pictures: Iterable[Labelled]) -> list[Labelled]:
    """One entry for each picture, with the distinct objects of all of its entries."""
    by_path = defaultdict(list)
    for entry in pictures:
        by_path[entry.path].append(entry)
    return [entries[0] if len(entries) == 1 else _join(path, entries) for path, entries in by_path.items()]


def _join(path: Path, entries: list[Labelled]) -> Labelled:
    frames = [entry.frame for entry in entries if entry.names] or [None]
    if len({frame == RELATIVE for frame in frames}) > 1:
        raise UnreadableFileError(
            path, "one file labels it in pixels and another in shares; name one of them"
        )
    objects = {
        (name, tuple(box), kind): None
        for entry in entries
        for name, box, kind in zip(entry.names, entry.corners.tolist(), entry.kinds.tolist(), strict=True)
    }
    return labelled(path, path, objects, frames[0])
