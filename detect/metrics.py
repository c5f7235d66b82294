"""Average precision by the rules of the PASCAL VOC challenge, and by COCO's."""

import numpy as np

from sightdb.detect.arrays import Floats, Int8s, Ints
from sightdb.detect.geometry import areas, intersections, iou

PLAIN, DIFFICULT, CROWD = 0, 1, 2
"""Kinds of true object. Only a PLAIN one has to be found."""

TRUE_POSITIVE, FALSE_POSITIVE, IGNORED = 1, 0, -1
IOU_THRESHOLD = 0.5
COCO_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_COCO_MAX_DETECTIONS = 100


def match_voc(boxes: Floats, truths: Floats, kinds: Ints) -> Int8s:
    """Match one class's (n, 4) boxes in one picture, best first, to its ground truth. Return (n,) outcomes.

    A box goes to the true box that it overlaps most. The first to do so is a TRUE_POSITIVE and the rest are
    FALSE_POSITIVE. Those that go to a difficult object are IGNORED, and so are false ones inside a crowd.
    """
    outcomes, not_crowd = np.full(len(boxes), FALSE_POSITIVE, np.int8), kinds != CROWD
    if not_crowd.any():
        overlap = iou(boxes, truths[not_crowd])
        matched = np.flatnonzero(overlap.max(axis=1) >= IOU_THRESHOLD)
        nearest = overlap.argmax(axis=1)[matched]
        outcomes[matched[np.unique(nearest, return_index=True)[1]]] = TRUE_POSITIVE
        outcomes[matched[kinds[not_crowd][nearest] == DIFFICULT]] = IGNORED
    if not not_crowd.all():
        in_crowd = coverage(boxes, truths[~not_crowd]).max(axis=1) >= IOU_THRESHOLD
        outcomes[(outcomes == FALSE_POSITIVE) & in_crowd] = IGNORED
    return outcomes


def coverage(boxes: Floats, others: Floats) -> Floats:
    """Return the share of each of (n, 4) boxes that each of (m, 4) others covers, shaped (n, m)."""
    return intersections(boxes, others) / np.maximum(areas(boxes), 1e-9)[:, None]


def match_coco(boxes: Floats, truths: Floats, kinds: Ints) -> Int8s:
    """Match each box to the best true box that is still free. Return outcomes shaped (n, IoU thresholds)."""
    outcomes = np.full((len(boxes), len(COCO_IOU_THRESHOLDS)), FALSE_POSITIVE, np.int8)
    outcomes[_COCO_MAX_DETECTIONS:] = IGNORED
    overlap = np.where(kinds == CROWD, coverage(boxes, truths), iou(boxes, truths))[:_COCO_MAX_DETECTIONS]
    free = np.ones((len(COCO_IOU_THRESHOLDS), len(truths)), bool)
    levels = np.arange(len(COCO_IOU_THRESHOLDS))
    for box in np.flatnonzero(overlap.max(axis=1, initial=0) >= IOU_THRESHOLD):
        merit = (free & (overlap[box] >= COCO_IOU_THRESHOLDS[:, None])) * (overlap[box] + (kinds == PLAIN))
        best = len(truths) - 1 - merit[:, ::-1].argmax(axis=1)
        matched = merit.any(axis=1)
        outcomes[box, matched] = np.where(kinds[best[matched]] == PLAIN, TRUE_POSITIVE, IGNORED)
        free[levels[matched], best[matched]] = kinds[best[matched]] == CROWD
    return outcomes


def _at_true_positives(scores: Floats, outcomes: Int8s) -> tuple[Floats, Floats]:
    """Return the precision and the score at each true positive, best first."""
    order = np.argsort(-scores, kind="stable")
    order = order[outcomes[order] != IGNORED]
    ranks = np.flatnonzero(outcomes[order] == TRUE_POSITIVE)
    return np.arange(1, len(ranks) + 1) / (ranks + 1), scores[order[ranks]]


def _precision_envelope(precisions: Floats) -> Floats:
    return np.maximum.accumulate(np.append(precisions, 0)[::-1])[::-1]


def average_precision(scores: Floats, outcomes: Int8s, objects: int) -> tuple[float, float]:
    """Return VOC2007's 11-point AP and the all-point AP of later years. `objects` counts the PLAIN ones."""
    best = _precision_envelope(_at_true_positives(scores, outcomes)[0])
    tenths = np.searchsorted(10 * np.arange(1, len(best)), np.arange(11) * objects)
    return float(best[tenths].mean()), float(best.sum() / objects)


def coco_precision(scores: Floats, outcomes: Int8s, objects: int) -> float:
    """Return the 101-point AP, averaged over the columns of `match_coco`."""
    bests = [_precision_envelope(_at_true_positives(scores, column)[0]) for column in outcomes.T]
    recalls = np.linspace(0, 1, 101)
    sampled = [best[np.searchsorted(np.arange(1, len(best)) / objects, recalls)] for best in bests]
    return float(np.mean(sampled))


def precision_curve(scores: Floats, outcomes: Int8s, objects: int) -> tuple[Floats, Floats]:
    """Return the precisions and the scores where recall first reaches 1%, 2% and so on, as far as it gets."""
    precisions, ranked_scores = _at_true_positives(scores, outcomes)
    steps = np.searchsorted(100 * np.arange(1, len(ranked_scores) + 1), np.arange(1, 101) * objects)
    steps = steps[steps < len(ranked_scores)]
    return precisions[steps], ranked_scores[steps]
