"""Sorts the windows of labelled pictures into what a class learns from: its objects, and all else."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Bools, Floats, Ints, Records, UInt8s
from sightdb.detect.geometry import iou
from sightdb.detect.metrics import IOU_THRESHOLD, coverage
from sightdb.detect.neural import learning
from sightdb.detect.neural.box_correction import fit_correction
from sightdb.detect.neural.example_search import showing_views
from sightdb.detect.neural.windows import BOX_UNITS, MIN_IOU, Windows, expand

_IOU_WEIGHT = 8
_CORRECTED_IOU, _OTHER_OBJECT_IOU = 0.4, 0.2


class Example(NamedTuple):
    """A labelled box, and the window that stands for it. Boxes are in shares of the picture's sides."""

    truth: Floats
    box: Floats
    vector: Floats
    shape: UInt8s
    view: Records
    """The view that shows it, or with no naming model an empty array."""
    is_kept: bool
    """Whether a sweep keeps a window that fits the box."""


class FrameWindows(NamedTuple):
    """All of a frame's windows in floats, with the rounding that they are searched with."""

    vectors: Floats
    shapes: UInt8s
    boxes: Floats
    kept: Ints
    """The indices of those that a sweep keeps, most object-like first."""
    views: Records

    @classmethod
    def of(cls, shaped: Records, kept: Records, views: Records) -> FrameWindows:
        """Take `shaped_type` and `kept_type` records. Kept ones that only fill an array are passed over."""
        every = shaped["window"]
        is_same = (kept["box"][:, None] == every["box"]).all(axis=2) & (kept["gain"] > 0)[:, None]
        indices = is_same.argmax(axis=1)[is_same.any(axis=1)]
        return cls(learning.vectors(expand(every)), shaped["shape"], every["box"] / BOX_UNITS, indices, views)

    @property
    def kept_windows(self) -> Windows:
        return Windows(self.vectors[self.kept, :-1], self.vectors[self.kept, -1], self.boxes[self.kept])

    def example(self, truth: Floats, overlaps: Floats, merits: Floats) -> Example | None:
        """Choose among the windows that overlap a box, by that overlap and by a score for each window.

        Several windows have one object's box, and the detector was trained to answer in only one of them.
        """
        if overlaps.max() < MIN_IOU:
            return None
        fits = overlaps >= (IOU_THRESHOLD if overlaps.max() >= IOU_THRESHOLD else MIN_IOU)
        index = np.where(fits, merits + _IOU_WEIGHT * overlaps, -np.inf).argmax()
        view = self.views[showing_views(self.boxes[[index]], self.views)] if len(self.views) else self.views
        return Example(
            truth,
            self.boxes[index],
            self.vectors[index],
            self.shapes[index],
            view,
            bool(fits[self.kept].any()),
        )


class LabelledWindows(NamedTuple):
    """A picture's windows, and one class's boxes in it."""

    windows: FrameWindows
    truths: Floats
    ignored: Floats
    """The boxes of difficult objects and crowds."""
    is_complete: bool
    """Whether the picture has no other object of the class."""

    @property
    def overlaps(self) -> Floats:
        """Shaped (truths, windows)."""
        return iou(self.truths, self.windows.boxes)

    def examples(self, queries: Floats) -> list[Example | None]:
        """Return each true box's example, if a window fits it. The best for any of `queries` is preferred."""
        overlaps, vectors = self.overlaps, self.windows.vectors
        near, merits = (overlaps >= MIN_IOU).any(axis=0), np.zeros(len(vectors))
        merits[near] = (vectors[near, :-1] @ queries.T).max(axis=1) + vectors[near, -1]
        return [self.windows.example(*pair, merits) for pair in zip(self.truths, overlaps, strict=True)]

    def negatives(self) -> tuple[Floats, UInt8s]:
        """Return the vectors and the shapes of the windows that are surely not the class."""
        is_negative = self._is_clear(MIN_IOU) & self.is_complete
        return self.windows.vectors[is_negative], self.windows.shapes[is_negative]

    def other_objects(self) -> Floats:
        """Return the vectors of the object-like windows that have no label."""
        return self.windows.vectors[self.windows.kept[self._is_clear(_OTHER_OBJECT_IOU)[self.windows.kept]]]

    def _is_clear(self, most_iou: float) -> Bools:
        is_ignored = (coverage(self.windows.boxes, self.ignored) >= IOU_THRESHOLD).any(axis=1)
        return np.asarray((self.overlaps < most_iou).all(axis=0) & ~is_ignored)


def box_correction(pictures: Sequence[LabelledWindows]) -> Floats:
    """Fit a correction on pictures of the class, to all windows near its boxes: any may be the one found."""
    boxes, truths, weights = list[Floats](), list[Floats](), list[Floats]()
    for picture in pictures:
        overlaps = picture.overlaps
        near = np.flatnonzero(overlaps.max(axis=0) >= _CORRECTED_IOU)
        nearest, closeness = overlaps[:, near].argmax(axis=0), overlaps[:, near].max(axis=0) ** 2
        boxes.append(picture.windows.boxes[near])
        truths.append(picture.truths[nearest])
        weights.append(closeness / np.bincount(nearest, closeness)[nearest])
    return fit_correction(np.concatenate(boxes), np.concatenate(truths), np.concatenate(weights))
