"""What every dataset format is read into."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightdb.detect.geometry import Array
from sightdb.detect.precision import PLAIN
from sightdb.errors import UnreadableFileError

SPLIT_NAME = re.compile(
    r"(train(ing|val)?|val(id(ation)?)?|test(ing)?|dev|eval)([-_ ]?(\d+|set|data|images))?", re.IGNORECASE
)
_FILLER = re.compile(r"instances|annotations?|labels?|coco|bbox(es)?|boxes", re.IGNORECASE)


class Labelled(NamedTuple):
    """A picture and its true objects."""

    path: Path
    names: list[str]
    corners: Array
    """(n, 4), in pixels or with `relative` in shares of the picture's sides."""
    kinds: Array
    """PLAIN, DIFFICULT or CROWD. Only the first are trained on."""
    relative: bool = False

    def boxes(self, size: tuple[int, int]) -> Array:
        """In pixels of the upright picture, given its (width, height)."""
        boxes: Array = self.corners.clip(0, 1) * (size * 2) if self.relative else self.corners
        return boxes


class Split(NamedTuple):
    """Part of a dataset, not yet read."""

    name: str
    read: Callable[[], list[Labelled]]
    boxed: bool = True


def labelled(
    source: Path, picture: Path, objects: Iterable[tuple[str, Sequence[float], int]], relative: bool = False
) -> Labelled:
    """From the (name, corners, kind) of each object, as the file `source` has them."""
    names, boxes, kinds = [*zip(*objects, strict=True)] or [(), (), ()]
    corners = np.array(boxes, np.float64).reshape(len(names), 2, 2)
    if not np.isfinite(corners).all():
        raise UnreadableFileError(source, f"a box in {picture.name} has an edge that is not a number")
    # A box that was dragged from its far corner has its edges the other way round.
    return Labelled(
        picture, [*names], np.sort(corners, axis=1).reshape(-1, 4), np.array(kinds, np.int8), relative
    )


def around(polygon: Sequence[float]) -> list[float]:
    """The corners of the box around x, y, x, y, ..."""
    return [min(polygon[::2]), min(polygon[1::2]), max(polygon[::2]), max(polygon[1::2])]


def whole(picture: Path, name: str) -> Labelled:
    """A picture that shows an object somewhere."""
    return labelled(picture, picture, [(name, (0, 0, 1, 1), PLAIN)], relative=True)


def split_of_folder(path: Path, root: Path) -> str:
    """The name of the split whose folder a file lies in, or ''."""
    return next((part for part in path.relative_to(root).parts[:-1] if SPLIT_NAME.fullmatch(part)), "")


def split_of_file(path: Path, root: Path) -> str:
    """The split that one annotation file holds: `instances_val2017.json`, or `valid/_annotations.csv`."""
    words = [word for word in re.split(r"[-_. ]+", path.stem) if word and not _FILLER.fullmatch(word)]
    return next(filter(SPLIT_NAME.fullmatch, words), None) or split_of_folder(path, root) or "_".join(words)
