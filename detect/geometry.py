"""Boxes, and how they overlap.

Arrays and positions go (row, column), that is (y, x). Boxes go (x0, y0, x1, y1), in pixels from 0, with
exclusive right and bottom edges. `dpm/cells.py` says how a part model's cells map to pixels.
"""

import numpy as np

from sightdb.detect.arrays import Array


def areas(boxes: Array) -> Array:
    """Of (..., 4) boxes."""
    sizes: Array = (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
    return sizes


def intersections(boxes: Array, others: Array) -> Array:
    """The areas that (n, 4) and (m, 4) boxes share, shaped (n, m)."""
    corner = np.maximum(boxes[:, None, :2], others[None, :, :2])
    opposite = np.minimum(boxes[:, None, 2:], others[None, :, 2:])
    shared: Array = np.maximum(opposite - corner, 0).prod(axis=2)
    return shared


def iou(boxes: Array, others: Array) -> Array:
    """Intersection over union of (n, 4) and (m, 4) boxes, shaped (n, m)."""
    shared = intersections(boxes, others)
    ratio: Array = shared / np.maximum(areas(boxes)[:, None] + areas(others)[None] - shared, 1e-9)
    return ratio
