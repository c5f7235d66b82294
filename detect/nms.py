"""Greedy non-maximum suppression, within each model."""

from typing import Any

import numpy as np

from sightdb.detect.arrays import Bools, Float32s, Ints
from sightdb.detect.kernels.jit import kernel

MAX_DETECTIONS = 200
"""For one model in one picture."""

BY_COVERAGE, BY_IOU = range(2)
"""A box is suppressed if a better one covers half of it, or if their IoU is a half."""

_MAX_OVERLAP, _ENCLOSED_SHARE = 0.4999, 0.7


@kernel
def nms(model: Ints, boxes: Float32s, rule: int) -> Ints:
    """Return the indices of the (n, 4) boxes that are kept. They must come sorted by model, best first."""
    kept = np.empty(len(boxes), np.int64)
    count = first = 0
    for i in range(len(boxes)):
        if i > 0 and model[i] != model[i - 1]:
            first = count
        area = _intersection(boxes, i, i)
        if area <= 0 or count - first == MAX_DETECTIONS:
            continue
        for k in range(first, count):
            shared = _intersection(boxes, i, kept[k])
            whole = area + _intersection(boxes, kept[k], kept[k]) - shared if rule == BY_IOU else area
            if shared > _MAX_OVERLAP * whole:
                break
        else:
            kept[count] = i
            count += 1
    return kept[:count]


@kernel
def enclosing_duplicates(model: Ints, boxes: Float32s, is_confident: Bools) -> Bools:
    """Flag each of (n, 4) boxes that encloses a better, confident one. They come by model, best first.

    voc-release5's rule leaves such a box, and its object would then count twice.
    """
    flags, first = np.zeros(len(boxes), np.bool_), 0
    for i in range(1, len(boxes)):
        first = first if model[i] == model[first] else i
        for better in range(first, i):
            if not is_confident[better]:
                break
            area = _intersection(boxes, better, better)
            flags[i] |= _intersection(boxes, i, better) > _ENCLOSED_SHARE * area
    return flags


@kernel
def _intersection(boxes: Float32s, a: int, b: int) -> Any:
    width = min(boxes[a, 2], boxes[b, 2]) - max(boxes[a, 0], boxes[b, 0])
    height = min(boxes[a, 3], boxes[b, 3]) - max(boxes[a, 1], boxes[b, 1])
    return max(width, np.float32(0)) * max(height, np.float32(0))
