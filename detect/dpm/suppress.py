"""Non-maximum suppression of scored root places, within each model."""

import numpy as np

from sightdb.detect.arrays import Records
from sightdb.detect.dpm.boxes import rigid_boxes
from sightdb.detect.dpm.model import Models
from sightdb.detect.dpm.pyramid import Pyramid
from sightdb.detect.nms import BY_COVERAGE, nms


def suppress(pyramid: Pyramid, models: Models, hypotheses: Records) -> Records:
    """Return the HYPOTHESIS or PLACED records that survive, sorted by model and then best first.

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
    return ranked[nms(model[order], rigid_boxes(pyramid, models, ranked), BY_COVERAGE)]
