"""Average precision by the rules of the PASCAL VOC challenge."""

import numpy as np

from sightdb.detect.geometry import Array, overlaps

RIGHT, WRONG, IGNORED = 1, 0, -1
MIN_OVERLAP = 0.5


def judge(boxes: Array, truths: Array, difficult: Array) -> Array:
    """Judge one class's boxes in one picture, given best first, against its (n, 4) true boxes.

    A box goes to the truth that it overlaps most. The first to do so is RIGHT and the rest are WRONG; all
    that go to a difficult truth are IGNORED.
    """
    verdicts = np.full(len(boxes), WRONG, np.int8)
    if len(truths):
        overlap = overlaps(boxes, truths)
        matched = np.flatnonzero(overlap.max(axis=1) >= MIN_OVERLAP)
        nearest = overlap.argmax(axis=1)[matched]
        verdicts[matched[np.unique(nearest, return_index=True)[1]]] = RIGHT
        verdicts[matched[difficult[nearest]]] = IGNORED
    return verdicts


def average_precision(scores: Array, verdicts: Array, objects: int) -> tuple[float, float]:
    """VOC2007's 11-point AP and the all-point AP of later years. `objects` leaves out difficult ones."""
    ranked = verdicts[np.argsort(-scores, kind="stable")]
    right = ranked[ranked != IGNORED] == RIGHT
    found = np.cumsum(right)
    precision = np.maximum.accumulate((found / np.arange(1, len(found) + 1))[::-1])[::-1]
    tenths = np.searchsorted(10 * found, np.arange(11) * objects)
    return float(np.append(precision, 0)[tenths].mean()), float(precision[right].sum() / objects)
