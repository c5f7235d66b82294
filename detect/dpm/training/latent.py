"""Latent positives: for each example, the component, side, place and moves that score best on it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Floats, Int8s, Records
from sightdb.detect.dpm.boxes import rigid_boxes
from sightdb.detect.dpm.cells import SHIFT_CELLS, mirror_edges
from sightdb.detect.dpm.model import Component, Models
from sightdb.detect.dpm.pyramid import Pyramid
from sightdb.detect.dpm.quantise import quantise
from sightdb.detect.dpm.training.examples import View
from sightdb.detect.dpm.training.patches import Patches, cut_patches
from sightdb.detect.dpm.verify import ANY_SCORE, verify
from sightdb.detect.geometry import iou

_TIGHT_IOU = 0.7
_LOOSE_IOU = 0.55
_REACH_CELLS = (SHIFT_CELLS + 1) / 2  # With the outermost ring of the parts' level, which has no features.


class ComponentAlignment(NamedTuple):
    """The positives that were assigned to one component."""

    patches: Patches
    moves: Int8s
    """(n, parts, 2), at the best places that overlap at least loosely: those that detection would report."""
    errors: Floats
    """(n, 4): what those places' edges lack, in cells, and NaN for an edge that the picture cuts off."""


class Alignment(NamedTuple):
    """The latent assignment of views to a model's components."""

    components: list[ComponentAlignment]
    scores: Floats
    """Each view's best score, or minus infinity where no place overlaps its box."""


def align(model: Sequence[Component], views: Iterable[View], free: bool) -> Alignment:
    """Find each view's best placement. Unless `free`, a view stays with the component of its aspect ratio."""
    models, scores = quantise([model]), []
    patches = [[Patches.none(component)] for component in model]
    moves = [[found[0].moves[:, 0]] for found in patches]
    errors = [[np.empty((0, 4))] for _ in model]
    for view in views:
        pyramid = view.pyramid()
        near = view.near if free else view.near[view.near["component"] == view.outline]
        placed = verify(pyramid, models, near, 1, ANY_SCORE)
        placed = _within(view.limits, pyramid, models, placed)
        boxes = rigid_boxes(pyramid, models, placed)
        overlap = iou(boxes, view.box[None])[:, 0]
        if overlap.max(initial=0) < 0.5:
            scores.append(-np.inf)
            continue
        tight, loose = (
            np.where(overlap >= np.minimum(min_iou, overlap.max()), placed["score"], -np.inf).argmax()
            for min_iou in (_TIGHT_IOU, _LOOSE_IOU)
        )
        patches[placed["component"][tight]].append(cut_patches(pyramid, models, placed[tight : tight + 1]))
        scores.append(placed["score"][tight])
        component = placed["component"][loose]
        moves[component].append(placed["moves"][None, loose, : len(model[component].parts)].copy())
        errors[component].append(_error(pyramid, placed[loose], boxes[loose], view.box))
    components = [
        ComponentAlignment(Patches.join(found), np.concatenate(moved), np.concatenate(missed))
        for found, moved, missed in zip(patches, moves, errors, strict=True)
    ]
    return Alignment(components, np.array(scores))


def _within(limits: Floats, pyramid: Pyramid, models: Models, placed: Records) -> Records:
    """Keep the places from which no part can reach past the limits, if there are any."""
    x, y, table = placed["x"], placed["y"], models.components[placed["component"]]
    reach = np.stack([x, y, x + table["cols"], y + table["rows"]], axis=1)
    cell_px = pyramid.levels["cell_px"][placed["level"], None]
    reach = (reach + _REACH_CELLS * np.array([-1, -1, 1, 1])) * cell_px
    inside = (reach[:, :2] >= limits[:2]).all(axis=1) & (reach[:, 2:] <= limits[2:]).all(axis=1)
    return placed[inside] if inside.any() else placed


def _error(pyramid: Pyramid, place: Records, found: Floats, true: Floats) -> Floats:
    error = (true - found) / pyramid.levels["cell_px"][place["level"]]
    error[found == [0, 0, pyramid.width, pyramid.height]] = np.nan
    return (mirror_edges(error) if place["side"] else error)[None]
