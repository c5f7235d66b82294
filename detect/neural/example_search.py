"""Scores classes from examples: on a frame's windows, their shapes and their views, with corrected boxes."""

from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Float32s, Floats, Ints, Records, UInt8s
from sightdb.detect.geometry import iou
from sightdb.detect.neural.box_correction import corrected
from sightdb.detect.neural.classifiers import Classifiers, lay_out, linear_hits, suppress
from sightdb.detect.neural.shapes import MAX_SHAPE_SCORE, shape_scores
from sightdb.detect.neural.windows import BOX_UNITS

MAX_VIEW_SCORE = 0.35
"""A view adds at most so much to a window's score: it cannot say where in it an object is."""
_SAME_OBJECT_IOU = 0.5


class Frame(NamedTuple):
    """What is searched: all windows with their shapes, or the kept ones alone."""

    windows: Records
    shapes: UInt8s | None
    views: Records
    size: tuple[int, int]


def search(frame: Frame, first: int, models: Classifiers, thresholds: Float32s) -> Records:
    """Return DETECTION records, by model and best first.

    Models are numbered from `first`. Each that has no EXAMPLE_CLASS record needs an infinite threshold.
    """
    windows, shapes, views, size = frame
    most_added = MAX_VIEW_SCORE + (0 if shapes is None else MAX_SHAPE_SCORE)
    hits = linear_hits(*lay_out(windows), 0, models, thresholds - np.float32(most_added))
    boxes, records = windows["box"] / BOX_UNITS, models.example_classes
    scored, rows = np.unique(hits["model"], return_inverse=True)
    records = records[np.searchsorted(records["model"], scored)]
    if len(views):
        hits["score"] += view_scores(models, scored, views)[rows, showing_views(boxes, views)[hits["window"]]]
    if shapes is not None:
        hits["score"] += shape_scores(shapes, records["shape_filter"])[rows, hits["window"]]
    reaches = hits["score"] >= thresholds[hits["model"]]
    hits = hits[reaches]
    boxes = corrected(boxes[hits["window"]], records["correction"][rows[reaches]])
    hits["model"] += first
    hits["window"] = np.arange(len(hits))
    return suppress([hits], np.rint(boxes * BOX_UNITS).astype(np.uint16), size)


def showing_views(boxes: Floats, views: Records) -> Ints:
    """Return the view that shows each of (n, 4) boxes: its crop if it has one, and otherwise the frame."""
    overlaps = iou(boxes, views["box"] / BOX_UNITS)
    overlaps[:, 0] = _SAME_OBJECT_IOU
    return overlaps.argmax(axis=1)


def view_scores(models: Classifiers, indices: Ints, views: Records) -> Floats:
    """Return what each view adds to the scores of some models, shaped (models, views)."""
    names = models.names[indices, None]
    products = models.texts[indices].astype(np.int32) @ views["cells"].T.astype(np.int32)
    return np.asarray(np.minimum(names["scale"] * views["gain"] * products + names["prior"], MAX_VIEW_SCORE))
