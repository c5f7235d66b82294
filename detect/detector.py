"""Pixels to detections."""

from collections.abc import Sequence

import numpy as np

from sightdb.detect.boxes import refined_boxes
from sightdb.detect.geometry import Array
from sightdb.detect.proposer import Proposer
from sightdb.detect.pyramid import Pyramid, build_pyramid
from sightdb.detect.suppress import suppress
from sightdb.detect.verify import verify

DETECTION = np.dtype([("model", "i4"), ("score", "f4"), ("box", "f4", (4,))])


def detect(picture: Array, proposers: Sequence[Proposer], thresholds: Array, levels_per_octave: int) -> Array:
    """Find objects in a uint8 (height, width, 3) picture.

    Models are numbered on through `proposers`. Each has a lowest score in `thresholds`, where infinity
    turns it off. Detections come by model, and best first within one.
    """
    return search(build_pyramid(picture, levels_per_octave), proposers, thresholds)


def search(pyramid: Pyramid, proposers: Sequence[Proposer], thresholds: Array) -> Array:
    """`detect`, for a picture whose pyramid is at hand."""
    found, first = [np.empty(0, DETECTION)], 0
    for proposer in proposers:
        models = proposer.models
        own = thresholds[first : first + models.size].astype(np.float32)
        hypotheses = proposer.propose(pyramid, own)
        verified = verify(pyramid, models, hypotheses, proposer.reach_cells, own)
        kept = suppress(pyramid, models, verified)
        detections = np.empty(len(kept), DETECTION)
        detections["model"] = first + models.components["model"][kept["component"]]
        detections["score"], detections["box"] = kept["score"], refined_boxes(pyramid, models, kept)
        found.append(detections)
        first += models.size
    return np.concatenate(found)
