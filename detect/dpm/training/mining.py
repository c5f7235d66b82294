"""Hard negative mining: finds the places that score highest away from their class's objects."""

from collections.abc import Iterable, Sequence

import numpy as np

from sightdb.detect.arrays import Bools, Floats, Ints, Pixels, Records
from sightdb.detect.dpm.boxes import rigid_boxes
from sightdb.detect.dpm.model import Component, Models
from sightdb.detect.dpm.proposers.exact import ExactProposer
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.proposers.sketch.cascade import CascadeBudget, top_k_per_group
from sightdb.detect.dpm.proposers.sketch.proposer import SketchProposer
from sightdb.detect.dpm.pyramid import build_pyramid
from sightdb.detect.dpm.quantise import quantise
from sightdb.detect.dpm.training.examples import PER_OCTAVE
from sightdb.detect.dpm.training.patches import Patches, cut_patches
from sightdb.detect.dpm.verify import verify
from sightdb.detect.geometry import iou
from sightdb.detect.metrics import CROWD, coverage

MARGIN = -1.05
"""A negative that scores less is no support vector, and will hardly become one."""
_HARD_SCORE = -0.85
"""Places whose estimate reaches this are verified even beyond a picture's few best."""
_MAX_IOU, _MAX_IN_CROWD = 0.3, 0.5
_EARLY_ROUNDS = 7
_BUDGET = CascadeBudget(1200, 8.0, 24)
_VERIFIED, _MAX_VERIFIED = 6, 20

GroundTruth = tuple[Ints, Floats, Ints]
"""A picture's objects: each one's class as an index into the models, its box, and its kind."""


def mine(
    classes: Sequence[Sequence[Component]],
    pictures: Iterable[tuple[Pixels, GroundTruth]],
    limit: int,
    round_: int,
) -> list[list[Patches]]:
    """Return up to `limit` hard negatives for each component of each class. One pyramid serves all classes.

    In early rounds each component is searched on its own. Otherwise the worst would take all of its class's
    places, and the others would go astray in turn. In round 0 scores have no margin yet.

    The first picture is searched exactly, or a model could be wrong wherever `sketch` does not look.
    """
    components = [component for model in classes for component in model]
    is_early = round_ < _EARLY_ROUNDS
    class_ids = np.repeat(np.arange(len(classes)), [*map(len, classes)])
    models = quantise([[component] for component in components] if is_early else classes)
    proposer = SketchProposer.of(models, _BUDGET)
    thresholds = np.full(models.size, MARGIN if round_ else -np.inf, np.float32)
    found = [[Patches.none(component)] for component in components]
    for number, (pixels, truth) in enumerate(pictures):
        pyramid = build_pyramid(pixels, PER_OCTAVE)
        searcher = proposer if number or not round_ else ExactProposer(models)
        hypotheses = _worth_verifying(models, searcher.propose(Scene(pyramid), thresholds))
        placed = _local_maxima(verify(pyramid, models, hypotheses, 1, thresholds))
        boxes = rigid_boxes(pyramid, models, placed)
        placed = placed[_is_clear(boxes, class_ids[placed["component"]], truth)]
        for component in np.unique(placed["component"]):
            found[component].append(cut_patches(pyramid, models, placed[placed["component"] == component]))
    return [
        [hardest(Patches.join(found[c]), limit) for c in np.flatnonzero(class_ids == class_id)]
        for class_id in range(len(classes))
    ]


def _worth_verifying(models: Models, hypotheses: Records) -> Records:
    model_ids = models.components["model"][hypotheses["component"]]
    wanted = top_k_per_group(hypotheses["score"], model_ids, _VERIFIED) | (hypotheses["score"] >= _HARD_SCORE)
    return hypotheses[wanted & top_k_per_group(hypotheses["score"], model_ids, _MAX_VERIFIED)]


def hardest(patches: Patches, limit: int) -> Patches:
    """Keep the `limit` patches that score highest, in their order."""
    return patches.pick(np.sort(np.argsort(-patches.scores, kind="stable")[:limit]))


def _local_maxima(placed: Records) -> Records:
    """Drop the places that have a better one next to them on their level, of the same component."""
    order = np.lexsort((-placed["score"], placed["level"], placed["component"]))
    y, x, level, component = (placed[name][order] for name in ("y", "x", "level", "component"))
    beaten = np.zeros(len(order), bool)
    for gap in range(1, len(order)):
        same = (component[gap:] == component[:-gap]) & (level[gap:] == level[:-gap])
        if not same.any():
            break
        beaten[gap:] |= same & (np.abs(y[gap:] - y[:-gap]) <= 1) & (np.abs(x[gap:] - x[:-gap]) <= 1)
    return placed[order[~beaten]]


def _is_clear(boxes: Floats, class_ids: Ints, truth: GroundTruth) -> Bools:
    classes, true_boxes, kinds = truth
    in_crowd = (coverage(boxes, true_boxes) > _MAX_IN_CROWD) & (kinds == CROWD)
    touching = (iou(boxes, true_boxes) > _MAX_IOU) | in_crowd
    clear: Bools = ~(touching & (class_ids[:, None] == classes)).any(axis=1)
    return clear
