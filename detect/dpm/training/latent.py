"""Latent positives: for each example, the component, side, place and moves that score best on it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.boxes import rigid_boxes
from sightdb.detect.dpm.cells import SHIFT_CELLS, mirror_edges
from sightdb.detect.dpm.model import Component, Models
from sightdb.detect.dpm.pyramid import Pyramid
from sightdb.detect.dpm.quantise import quantise
from sightdb.detect.dpm.training.examples import View
from sightdb.detect.dpm.training.patches import Patches, cut_patches
from sightdb.detect.dpm.verify import ANY_SCORE, verify
from sightdb.detect.geometry import iou

MIN_OVERLAP = 0.7
_LOOSE_OVERLAP = 0.55
_REACH_CELLS = (SHIFT_CELLS + 1) / 2  # With the outermost ring of the parts' level, which has no features.


class ComponentAlignment(NamedTuple):
    """What the examples say about one component."""

    patches: Patches
    moves: Array
    """(n, parts, 2), at the best places that overlap at least loosely: those that detection would report."""
    errors: Array
    """(n, 4): what those places' edges lack, in cells, and NaN for an edge that the picture cuts off."""


class Alignment(NamedTuple):
    components: list[ComponentAlignment]
    scores: Array
    """Of each view, or minus infinity where no place overlaps its box."""


def align(model: Sequence[Component], views: Iterable[View], free: bool) -> Alignment:
    """Unless `free`, an example stays with the component of its aspect."""
    models, scores = quantise([model]), []
    patches = [[Patches.none(component)] for component in model]
    moves = [[own[0].moves[:, 0]] for own in patches]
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
            np.where(overlap >= min(least, overlap.max()), placed["score"], -np.inf).argmax()
            for least in (MIN_OVERLAP, _LOOSE_OVERLAP)
        )
        patches[placed["component"][tight]].append(cut_patches(pyramid, models, placed[tight : tight + 1]))
        scores.append(placed["score"][tight])
        component = placed["component"][loose]
        moves[component].append(placed["moves"][None, loose, : len(model[component].parts)].copy())
        errors[component].append(_error(pyramid, placed[loose], boxes[loose], view.box))
    components = [
        ComponentAlignment(Patches.join(own), np.concatenate(moved), np.concatenate(missed))
        for own, moved, missed in zip(patches, moves, errors, strict=True)
    ]
    return Alignment(components, np.array(scores))


def _within(limits: Array, pyramid: Pyramid, models: Models, placed: Array) -> Array:
    """The places from which no part can reach past the limits, if there are any."""
    x, y, table = placed["x"], placed["y"], models.components[placed["component"]]
    reach = np.stack([x, y, x + table["cols"], y + table["rows"]], axis=1) + _REACH_CELLS * np.array(
        [-1, -1, 1, 1]
    )
    reach = reach * pyramid.levels["cell_px"][placed["level"], None]
    inside = (reach[:, :2] >= limits[:2]).all(axis=1) & (reach[:, 2:] <= limits[2:]).all(axis=1)
    return placed[inside] if inside.any() else placed


def _error(pyramid: Pyramid, place: Array, found: Array, true: Array) -> Array:
    error = (true - found) / pyramid.levels["cell_px"][place["level"]]
    error[found == [0, 0, pyramid.width, pyramid.height]] = np.nan
    return (mirror_edges(error) if place["side"] else error)[None]
