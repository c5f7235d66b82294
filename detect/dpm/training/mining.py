"""Hard negatives: the places that score highest away from their class's objects."""

from collections.abc import Iterable, Sequence

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.boxes import rigid_boxes
from sightdb.detect.dpm.model import Component, Models
from sightdb.detect.dpm.proposers.exact import ExactProposer
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.proposers.sketch.cascade import CascadeBudget, best_of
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
_SURELY_HARD = -0.85
"""Places whose estimate reaches this are verified even beyond a picture's few best."""
_MOST_OVERLAP, _MOST_INSIDE = 0.3, 0.5
_EARLY_ROUNDS = 7
_BUDGET = CascadeBudget(1200, 8.0, 24)
_VERIFIED, _MOST_VERIFIED = 6, 20

GroundTruth = tuple[Array, Array, Array]
"""A picture's objects: each one's class as an index into the models, its box, and its kind."""


def mine(
    classes: Sequence[Sequence[Component]],
    pictures: Iterable[tuple[Array, GroundTruth]],
    most: int,
    round_: int,
) -> list[list[Patches]]:
    """Up to `most` of the hardest negatives for each component of each class. One pyramid serves all classes.

    In early rounds each component is searched on its own. Otherwise the worst would take all of its class's
    places, and the others would go astray in turn. In round 0 scores have no margin yet.

    The first picture is searched exactly, or a model could be wrong wherever `sketch` does not look.
    """
    components = [component for model in classes for component in model]
    is_early = round_ < _EARLY_ROUNDS
    owners = np.repeat(np.arange(len(classes)), [*map(len, classes)])
    models = quantise([[component] for component in components] if is_early else classes)
    proposer = SketchProposer.of(models, _BUDGET)
    thresholds = np.full(models.size, MARGIN if round_ else -np.inf, np.float32)
    found = [[Patches.none(component)] for component in components]
    for number, (pixels, truth) in enumerate(pictures):
        pyramid = build_pyramid(pixels, PER_OCTAVE)
        searcher = proposer if number or not round_ else ExactProposer(models)
        hypotheses = _worth_verifying(models, searcher.propose(Scene(pyramid), thresholds))
        placed = _spread_out(verify(pyramid, models, hypotheses, 1, thresholds))
        placed = placed[_is_clear(rigid_boxes(pyramid, models, placed), owners[placed["component"]], truth)]
        for component in np.unique(placed["component"]):
            found[component].append(cut_patches(pyramid, models, placed[placed["component"] == component]))
    return [
        [hardest(Patches.join(found[c]), most) for c in np.flatnonzero(owners == owner)]
        for owner in range(len(classes))
    ]


def _worth_verifying(models: Models, hypotheses: Array) -> Array:
    owners = models.components["model"][hypotheses["component"]]
    wanted = best_of(hypotheses["score"], owners, _VERIFIED) | (hypotheses["score"] >= _SURELY_HARD)
    kept: Array = hypotheses[wanted & best_of(hypotheses["score"], owners, _MOST_VERIFIED)]
    return kept


def hardest(patches: Patches, most: int) -> Patches:
    return patches.pick(np.sort(np.argsort(-patches.scores, kind="stable")[:most]))


def _spread_out(placed: Array) -> Array:
    """Drop the places that have a better one next to them on their level, of the same component."""
    order = np.lexsort((-placed["score"], placed["level"], placed["component"]))
    y, x, level, component = (placed[name][order] for name in ("y", "x", "level", "component"))
    beaten = np.zeros(len(order), bool)
    for gap in range(1, len(order)):
        same = (component[gap:] == component[:-gap]) & (level[gap:] == level[:-gap])
        if not same.any():
            break
        beaten[gap:] |= same & (np.abs(y[gap:] - y[:-gap]) <= 1) & (np.abs(x[gap:] - x[:-gap]) <= 1)
    kept: Array = placed[order[~beaten]]
    return kept


def _is_clear(boxes: Array, owners: Array, truth: GroundTruth) -> Array:
    classes, true, kinds = truth
    touching = (iou(boxes, true) > _MOST_OVERLAP) | (
        (coverage(boxes, true) > _MOST_INSIDE) & (kinds == CROWD)
    )
    clear: Array = ~(touching & (owners[:, None] == classes)).any(axis=1)
    return clear
