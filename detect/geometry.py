"""Box geometry: areas, intersections and IoU.

Arrays and positions go (row, column), that is (y, x). Boxes go (x0, y0, x1, y1), in pixels from 0, with
exclusive right and bottom edges. `dpm/cells.py` says how a part model's cells map to pixels.
"""

import numpy as np

from sightdb.detect.arrays import Bools, Floats

_SAME_OBJECT_IOU = 0.7


def areas(boxes: Floats) -> Floats:
    """Return the areas of (..., 4) boxes, shaped (...)."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersections(boxes: Floats, others: Floats) -> Floats:
    """Return the areas that (n, 4) and (m, 4) boxes share, shaped (n, m)."""
    corner = np.maximum(boxes[:, None, :2], others[None, :, :2])
    opposite = np.minimum(boxes[:, None, 2:], others[None, :, 2:])
    shared: Floats = np.maximum(opposite - corner, 0).prod(axis=2)
    return shared


def iou(boxes: Floats, others: Floats) -> Floats:
    """Return the intersection over union of (n, 4) and (m, 4) boxes, shaped (n, m)."""
    shared = intersections(boxes, others)
    return shared / np.maximum(areas(boxes)[:, None] + areas(others)[None] - shared, 1e-9)


def best_labels(boxes: Floats, is_general: Bools, most: int) -> list[int]:
    """Return the indices of (n, 4) boxes, most confident first, that leave at most `most` on an object.

    A general label, such as animal, is at least as confident as its members, and so is chosen last.
    """
    kept = list[int]()
    for index in np.argsort(is_general, kind="stable").tolist():
        if not kept or (iou(boxes[[index]], boxes[kept]) > _SAME_OBJECT_IOU).sum() < most:
            kept.append(index)
    return sorted(kept)
