"""Average precision by the rules of the PASCAL VOC challenge, and by COCO's."""

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.geometry import areas, intersections, iou

PLAIN, DIFFICULT, CROWD = 0, 1, 2
"""Kinds of true object. Only a PLAIN one has to be found."""

TRUE_POSITIVE, FALSE_POSITIVE, IGNORED = 1, 0, -1
IOU_THRESHOLD = 0.5
COCO_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_COCO_DETECTIONS = 100


def match_voc(boxes: Array, truths: Array, kinds: Array) -> Array:
    """Judge one class's boxes in one picture, given best first, against its (n, 4) true boxes.

    A box goes to the truth that it overlaps most. The first to do so is right and the rest are wrong. Those
    that go to a difficult truth are IGNORED, and so are wrong ones inside a crowd.
    """
    verdicts, single = np.full(len(boxes), FALSE_POSITIVE, np.int8), kinds != CROWD
    if single.any():
        overlap = iou(boxes, truths[single])
        matched = np.flatnonzero(overlap.max(axis=1) >= IOU_THRESHOLD)
        nearest = overlap.argmax(axis=1)[matched]
        verdicts[matched[np.unique(nearest, return_index=True)[1]]] = TRUE_POSITIVE
        verdicts[matched[kinds[single][nearest] == DIFFICULT]] = IGNORED
    if not single.all():
        verdicts[
            (verdicts == FALSE_POSITIVE) & (coverage(boxes, truths[~single]).max(axis=1) >= IOU_THRESHOLD)
        ] = IGNORED
    return verdicts


def coverage(boxes: Array, others: Array) -> Array:
    """The share of each of (n, 4) boxes that each of (m, 4) others covers."""
    shares: Array = intersections(boxes, others) / np.maximum(areas(boxes), 1e-9)[:, None]
    return shares


def match_coco(boxes: Array, truths: Array, kinds: Array) -> Array:
    """Verdicts shaped (boxes, COCO_OVERLAPS). A box goes to the best truth that is still free."""
    verdicts = np.full((len(boxes), len(COCO_IOU_THRESHOLDS)), FALSE_POSITIVE, np.int8)
    verdicts[_COCO_DETECTIONS:] = IGNORED
    overlap = np.where(kinds == CROWD, coverage(boxes, truths), iou(boxes, truths))[:_COCO_DETECTIONS]
    free = np.ones((len(COCO_IOU_THRESHOLDS), len(truths)), bool)
    levels = np.arange(len(COCO_IOU_THRESHOLDS))
    for box in np.flatnonzero(overlap.max(axis=1, initial=0) >= IOU_THRESHOLD):
        merit = (free & (overlap[box] >= COCO_IOU_THRESHOLDS[:, None])) * (overlap[box] + (kinds == PLAIN))
        best = len(truths) - 1 - merit[:, ::-1].argmax(axis=1)
        matched = merit.any(axis=1)
        verdicts[box, matched] = np.where(kinds[best[matched]] == PLAIN, TRUE_POSITIVE, IGNORED)
        free[levels[matched], best[matched]] = kinds[best[matched]] == CROWD
    return verdicts


def _ranking(scores: Array, verdicts: Array) -> tuple[Array, Array]:
    """The precision and the score at each right detection, best first."""
    order = np.argsort(-scores, kind="stable")
    order = order[verdicts[order] != IGNORED]
    ranks = np.flatnonzero(verdicts[order] == TRUE_POSITIVE)
    return np.arange(1, len(ranks) + 1) / (ranks + 1), scores[order[ranks]]


def _best_from_here(precisions: Array) -> Array:
    return np.maximum.accumulate(np.append(precisions, 0)[::-1])[::-1]


def average_precision(scores: Array, verdicts: Array, objects: int) -> tuple[float, float]:
    """VOC2007's 11-point AP and the all-point AP of later years. `objects` counts the PLAIN ones."""
    best = _best_from_here(_ranking(scores, verdicts)[0])
    tenths = np.searchsorted(10 * np.arange(1, len(best)), np.arange(11) * objects)
    return float(best[tenths].mean()), float(best.sum() / objects)


def coco_precision(scores: Array, verdicts: Array, objects: int) -> float:
    """The 101-point AP, averaged over the columns of `match_coco`."""
    bests = [_best_from_here(_ranking(scores, column)[0]) for column in verdicts.T]
    recalls = np.linspace(0, 1, 101)
    return float(
        np.mean([best[np.searchsorted(np.arange(1, len(best)) / objects, recalls)] for best in bests])
    )


def precision_curve(scores: Array, verdicts: Array, objects: int) -> tuple[Array, Array]:
    """The precision and the score where recall first reaches 1%, 2% and so on, as far as it gets."""
    precisions, at = _ranking(scores, verdicts)
    steps = np.searchsorted(100 * np.arange(1, len(at) + 1), np.arange(1, 101) * objects)
    return precisions[steps[steps < len(at)]], at[steps[steps < len(at)]]
