"""Greedy non-maximum suppression, within each model."""

from typing import Any

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.kernels.jit import kernel

MAX_DETECTIONS = 200
"""For one model in one picture."""

BY_COVERAGE, BY_IOU = range(2)
"""A box goes if a better one covers half of it, or half of both together."""

_HALF, _MOSTLY = 0.4999, 0.7


@kernel
def nms(model: Array, boxes: Array, rule: int) -> Array:
    """The indices of those that stay, of boxes by model and best first."""
    kept = np.empty(len(boxes), np.int64)
    count = first = 0
    for i in range(len(boxes)):
        if i > 0 and model[i] != model[i - 1]:
            first = count
        area = _shared(boxes, i, i)
        if area <= 0 or count - first == MAX_DETECTIONS:
            continue
        for k in range(first, count):
            shared = _shared(boxes, i, kept[k])
            whole = area + _shared(boxes, kept[k], kept[k]) - shared if rule == BY_IOU else area
            if shared > _HALF * whole:
                break
        else:
            kept[count] = i
            count += 1
    return kept[:count]


@kernel
def enclosing_duplicates(model: Array, boxes: Array, is_sure: Array) -> Array:
    """Flags the boxes that lie around a better one which is sure. They come by model and best first.

    voc-release5's rule leaves such a box, and its object would then count twice.
    """
    flags, first = np.zeros(len(boxes), np.bool_), 0
    for i in range(1, len(boxes)):
        first = first if model[i] == model[first] else i
        for better in range(first, i):
            if not is_sure[better]:
                break
            flags[i] |= _shared(boxes, i, better) > _MOSTLY * _shared(boxes, better, better)
    return flags


@kernel
def _shared(boxes: Array, a: int, b: int) -> Any:
    width = min(boxes[a, 2], boxes[b, 2]) - max(boxes[a, 0], boxes[b, 0])
    height = min(boxes[a, 3], boxes[b, 3]) - max(boxes[a, 1], boxes[b, 1])
    return max(width, np.float32(0)) * max(height, np.float32(0))
