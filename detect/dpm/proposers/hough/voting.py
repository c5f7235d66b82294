"""From a picture to each class's hypotheses: dense patches, votes, peaks, and their boxes."""

from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.proposers.hough.channels import (
    CELL_PX,
    PATCH_CELLS,
    PLANES,
    as_planes,
    channels,
    rescaled,
)
from sightdb.detect.dpm.proposers.hough.forest import SCALES, Forest, Tree, descend, first_run
from sightdb.detect.dpm.proposers.hough.taxonomy import retained_classes
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.nms import BY_IOU, nms

PEAK = np.dtype([("label", "i4"), ("vote", "f4"), ("box", "f4", (4,))])

_BIN_CELLS = 2
_DENSE_CELLS = 30_000
"""At a scale with more cells than this, a patch starts at every second one."""
_NEIGHBOURHOOD_CELLS = 4
_BLUR_BINS, _SURROUND_BINS, _SURROUND_SHARE = 2.5, 19, 0.8
"""A peak counts by how far it stands above its surroundings, since any busy region gathers votes."""
_COARSENESS = 0.3
"""A finer scale has more places, but no more objects. These were chosen on held-out VOC2007 trainval."""
_MOST_PIXELS = 4_000_000


class Votes(NamedTuple):
    peaks: Array
    """By class, and best first. No two of a class have nearly the same box."""
    cast: int


def vote(forest: Forest, pixels: Array, prune: bool) -> Votes:
    planes, peaks, cast = as_planes(pixels), [np.empty(0, PEAK)], 0
    for index, scale in enumerate(SCALES.tolist()):
        wanted = (forest.scale_ranges[:, 0] <= index) & (index <= forest.scale_ranges[:, 1])
        fits = min(pixels.shape[:2]) * scale > 3 * PATCH_CELLS and planes[0].size * scale**2 < _MOST_PIXELS
        if wanted.any() and fits:
            tallies, count = _tally(forest, channels(rescaled(planes, scale)), wanted, prune)
            peaks.append(_peaks(tallies, scale))
            cast += count
    found = np.concatenate(peaks)
    found = found[np.lexsort((-found["vote"], found["label"]))]
    found["box"] = found["box"].clip(0, pixels.shape[1::-1] * 2)
    return Votes(found[nms(found["label"].copy(), found["box"].copy(), BY_IOU)], cast)


def _tally(forest: Forest, cells: Array, wanted: Array, prune: bool) -> tuple[Array, int]:
    """float32 (classes, rows, cols, 3): each bin's votes, alone and times their objects' two sides."""
    from scipy.ndimage import uniform_filter

    rows, cols, _ = cells.shape
    step = 1 if rows * cols <= _DENSE_CELLS else 2
    ys, xs = (
        np.ascontiguousarray(own)
        for own in np.mgrid[: rows - PATCH_CELLS + 1 : step, : cols - PATCH_CELLS + 1 : step]
    )
    starts = ((ys * cols + xs) * PLANES).ravel()
    leaves = np.empty((len(forest.trees), ys.size), np.int32)
    weights = np.zeros((ys.size, len(wanted)), np.float32)
    for tree, own in zip(forest.trees, leaves, strict=True):
        descend(tree.nodes, cells.reshape(-1), cols * PLANES, starts, own)
        if prune:
            _weigh(tree, own, weights)
    allowed = np.broadcast_to(wanted, weights.shape).copy()
    if prune:
        side = _NEIGHBOURHOOD_CELLS // step + 1
        allowed &= retained_classes(
            forest.taxonomy, uniform_filter(weights.reshape(*ys.shape, -1), (side, side, 0))
        ).reshape(weights.shape)
    tallies = np.zeros((len(wanted), rows // _BIN_CELLS + 1, cols // _BIN_CELLS + 1, 3), np.float32)
    gain = step**2 / len(forest.trees)
    cast = sum(
        _cast(tree, own, ys.ravel(), xs.ravel(), allowed, gain, tallies)
        for tree, own in zip(forest.trees, leaves, strict=True)
    )
    return tallies, cast


@kernel
def _weigh(tree: Tree, leaves: Array, weights: Array) -> None:
    nodes, runs, _ = tree
    for patch in range(len(leaves)):
        leaf = nodes[leaves[patch]]
        for r in range(first_run(leaf), leaf.threshold):
            weights[patch, runs[r].label] += runs[r].weight


@kernel
def _cast(
    tree: Tree, leaves: Array, ys: Array, xs: Array, allowed: Array, gain: float, tallies: Array
) -> int:
    (nodes, runs, votes), (_, rows, cols, _), cast = tree, tallies.shape, 0
    for patch in range(len(leaves)):
        leaf = nodes[leaves[patch]]
        for r in range(first_run(leaf), leaf.threshold):
            run = runs[r]
            if allowed[patch, run.label]:
                weight = np.float32(gain) * run.weight / np.float32(run.count)
                cast = cast + run.count
                for v in range(run.first, run.first + run.count):
                    y = (ys[patch] + PATCH_CELLS // 2 + votes[v].y) // _BIN_CELLS
                    x = (xs[patch] + PATCH_CELLS // 2 + votes[v].x) // _BIN_CELLS
                    if 0 <= y < rows and 0 <= x < cols:
                        tallies[run.label, y, x, 0] += weight
                        tallies[run.label, y, x, 1] += weight * np.float32(votes[v].height)
                        tallies[run.label, y, x, 2] += weight * np.float32(votes[v].width)
    return cast


def _peaks(tallies: Array, scale: float) -> Array:
    """A box is projected back from a peak's votes: it has the mean size of their examples."""
    from scipy.ndimage import gaussian_filter, uniform_filter

    blurred = gaussian_filter(tallies[..., 0], (0, _BLUR_BINS, _BLUR_BINS), mode="constant", truncate=2)
    blurred -= _SURROUND_SHARE * uniform_filter(
        tallies[..., 0], (0, _SURROUND_BINS, _SURROUND_BINS), mode="constant"
    )
    blurred *= scale**-_COARSENESS
    peaks = np.empty(blurred.size // 4 + blurred.shape[0] * sum(blurred.shape[1:]), PEAK)
    peaks = peaks[: _summits(blurred, tallies, peaks)]
    peaks["box"] = (1 + peaks["box"] * CELL_PX) / scale
    return peaks


@kernel
def _summits(blurred: Array, tallies: Array, peaks: Array) -> int:
    """Boxes are in cells."""
    (classes, rows, cols), count = blurred.shape, 0
    for label in range(classes):
        for y in range(1, rows - 1):
            above = blurred[label, y - 1]
            here = blurred[label, y]
            below = blurred[label, y + 1]
            for x in range(1, cols - 1):
                before = max(above[x - 1], above[x], above[x + 1], here[x - 1])
                if here[x] > max(before, 0) and here[x] >= max(
                    here[x + 1], below[x - 1], below[x], below[x + 1]
                ):
                    total, height, width = 1e-30, 0.0, 0.0
                    for near_y in range(max(y - 2, 0), min(y + 3, rows)):
                        for near_x in range(max(x - 2, 0), min(x + 3, cols)):
                            total += tallies[label, near_y, near_x, 0]
                            height += tallies[label, near_y, near_x, 1]
                            width += tallies[label, near_y, near_x, 2]
                    peak, count = peaks[count], count + 1
                    peak.label, peak.vote = label, here[x]
                    for axis, (middle, side) in enumerate(((x, width), (y, height))):
                        centre = (middle + 0.5) * _BIN_CELLS - 0.5
                        peak.box[axis] = centre - side / total / 2
                        peak.box[axis + 2] = centre + side / total / 2
    return count
