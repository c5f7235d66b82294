"""From scored places to boxes: greedy suppression within each model."""

import numpy as np

from sightdb.detect.boxes import rigid_boxes
from sightdb.detect.geometry import Array
from sightdb.detect.jit import kernel
from sightdb.detect.model import Models
from sightdb.detect.pyramid import Pyramid

MAX_DETECTIONS = 200
"""For one model in one picture."""

HALF_COVERED, HALF_SHARED, AROUND_A_BETTER = range(3)
"""A box goes if a better one covers half of it; or half of both together; or lies mostly inside it."""

_HALF, _MOSTLY = 0.4999, 0.7


def suppress(pyramid: Pyramid, models: Models, hypotheses: Array) -> Array:
    """The surviving hypotheses, by model and then best first.

    As in voc-release5, only a model's best component counts at each place, and a box goes when a better
    one of its model covers half of it. Boxes half an octave apart tie at exactly half, which the reference
    leaves to rounding; here a tie always suppresses.
    """
    model = models.components["model"][hypotheses["component"]]
    order = np.lexsort((-hypotheses["score"], model))
    place = model.astype(np.int64) << 40 | hypotheses["level"].astype(np.int64) << 32
    place += (hypotheses["y"].astype(np.int64) << 16) + hypotheses["x"]
    order = order[np.sort(np.unique(place[order], return_index=True)[1])]
    ranked = hypotheses[order]
    kept: Array = ranked[survivors(model[order], rigid_boxes(pyramid, models, ranked), HALF_COVERED)]
    return kept


@kernel
def survivors(model: Array, boxes: Array, rule: int) -> Array:
    """The indices of those that stay, of boxes by model and best first."""
    kept = np.empty(len(boxes), np.int64)
    count = first = 0
    for i in range(len(boxes)):
        if i > 0 and model[i] != model[i - 1]:
            first = count
        area = (boxes[i, 2] - boxes[i, 0]) * (boxes[i, 3] - boxes[i, 1])
        if area <= 0 or count - first == MAX_DETECTIONS:
            continue
        for k in range(first, count):
            better = kept[k]
            width = min(boxes[i, 2], boxes[better, 2]) - max(boxes[i, 0], boxes[better, 0])
            height = min(boxes[i, 3], boxes[better, 3]) - max(boxes[i, 1], boxes[better, 1])
            shared = max(width, 0) * max(height, 0)
            other = (boxes[better, 2] - boxes[better, 0]) * (boxes[better, 3] - boxes[better, 1])
            if shared > (_HALF * area, _HALF * (area + other - shared), _MOSTLY * other)[rule]:
                break
        else:
            kept[count] = i
            count += 1
    return kept[:count]
