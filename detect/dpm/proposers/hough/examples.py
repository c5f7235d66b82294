"""Samples the forest's training patches, as in section 5.1 of Razavi et al. 2011."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sightdb.detect.arrays import Floats, Pixels, Records, UInt8s
from sightdb.detect.dpm.proposers.hough.channels import (
    CELL_PX,
    PATCH_BYTES,
    PATCH_CELLS,
    PLANES,
    channels,
    rescaled,
)
from sightdb.detect.dpm.proposers.hough.forest import SCALES, VOTE
from sightdb.detect.dpm.resize import as_planes
from sightdb.detect.geometry import intersections

OBJECTS_PER_CLASS, BACKGROUND_PICTURES, PATCHES_PER_SAMPLE = 200, 200, 250
_LONGER_PX, _SHORTER_PX, _MAX_PX, _MARGIN = 100, 50, 480, 0.1
_PATCH_PX = PATCH_CELLS * CELL_PX


class VotingPatches(NamedTuple):
    """Patches of objects, each with the VOTE record that points to its object's centre."""

    cells: UInt8s
    """uint8 (n, PATCH_BYTES)"""
    votes: Records


def size_factor(boxes: Floats) -> Floats:
    """Return the factors that bring (..., 4) boxes to the size of the training examples."""
    sides = (boxes[..., 2:] - boxes[..., :2]).clip(1)
    enough = np.maximum(_LONGER_PX / sides.max(axis=-1), _SHORTER_PX / sides.min(axis=-1))
    factor: Floats = np.minimum(enough, _MAX_PX / sides.max(axis=-1))
    return factor


def scale_range(boxes: Floats) -> tuple[int, int]:
    """Return the indices of the first and the last of SCALES that nearly all of these (n, 4) boxes need."""
    nearest = np.abs(np.log(size_factor(boxes)[:, None] / SCALES)).argmin(axis=1)
    return int(np.percentile(nearest, 3, method="lower")), min(int(nearest.max()) + 1, len(SCALES) - 1)


def object_patches(pixels: Pixels, box: Floats, rng: np.random.Generator) -> VotingPatches:
    """Sample PATCHES_PER_SAMPLE patches in and around a box. The object is mirrored half of the time."""
    if rng.random() < 0.5:
        width = pixels.shape[1]
        pixels, box = pixels[:, ::-1], np.array([width - box[2], box[1], width - box[0], box[3]])
    factor = float(size_factor(box))
    margin = _MARGIN * (box[2] - box[0]) + 2 / factor
    grown = np.rint(box + np.array([-margin, -margin, margin, margin]))
    x0, y0, x1, y1 = grown.clip(0, pixels.shape[1::-1] * 2).astype(int)
    patches, centres = _sample(pixels[y0:y1, x0:x1], factor, PATCHES_PER_SAMPLE, rng)
    votes = np.empty(len(patches), VOTE)
    middle = ((box[:2] + box[2:]) / 2 - [x0, y0]) * factor
    votes["x"], votes["y"] = np.rint((middle - centres) / CELL_PX).clip(-127, 127).T
    votes["width"], votes["height"] = np.rint((box[2:] - box[:2]) * factor / CELL_PX).clip(1, 255)
    return VotingPatches(patches, votes)


def background_patches(pixels: Pixels, boxes: Floats, count: int, rng: np.random.Generator) -> UInt8s:
    """Sample up to `count` patches that touch no box, at one random scale. Return (n, PATCH_BYTES)."""
    factor = rng.choice(SCALES[2:7])
    patches, centres = _sample(pixels, factor, 3 * count, rng)
    patch_boxes = np.hstack([centres - _PATCH_PX / 2, centres + _PATCH_PX / 2]) / factor
    clear: UInt8s = patches[intersections(patch_boxes, boxes).sum(axis=1) == 0]
    return clear[:count]


def _sample(pixels: Pixels, factor: float, count: int, rng: np.random.Generator) -> tuple[UInt8s, Floats]:
    """Return random patches, and their centres as (x, y) in rescaled pixels."""
    if min(pixels.shape[:2]) * factor < _PATCH_PX + 6:
        return np.empty((0, PATCH_BYTES), np.uint8), np.empty((0, 2))
    cells = channels(rescaled(as_planes(pixels), factor))
    windows = sliding_window_view(cells, (PATCH_CELLS, PATCH_CELLS, PLANES))
    y, x = (rng.integers(side, size=count) for side in windows.shape[:2])
    return windows[y, x].reshape(count, PATCH_BYTES), 1 + np.column_stack([x, y]) * CELL_PX + _PATCH_PX / 2
