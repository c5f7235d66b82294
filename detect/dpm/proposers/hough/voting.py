"""Hough voting: dense patches vote for object centres, and the peaks of the votes become boxes."""

from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Bools, Float32s, Int32s, Ints, Pixels, Records, UInt8s
from sightdb.detect.dpm.proposers.hough.channels import CELL_PX, PATCH_CELLS, PLANES, channels, rescaled
from sightdb.detect.dpm.proposers.hough.forest import SCALES, Forest, Tree, descend, first_run
from sightdb.detect.dpm.proposers.hough.taxonomy import retained_classes
from sightdb.detect.dpm.resize import as_planes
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
_MAX_PIXELS = 4_000_000


class Votes(NamedTuple):
    """The result of voting: PEAK records, and the number of votes that were cast."""

    peaks: Records
    """By class, and best first. No two of a class have nearly the same box."""
    cast: int


def vote(forest: Forest, pixels: Pixels, prune: bool) -> Votes:
    """Vote at every scale, and return each class's peaks. With `prune`, the taxonomy limits the votes."""
    planes, peaks, cast = as_planes(pixels), [np.empty(0, PEAK)], 0
    for index, scale in enumerate(SCALES.tolist()):
        in_range = (forest.scale_ranges[:, 0] <= index) & (index <= forest.scale_ranges[:, 1])
        fits = min(pixels.shape[:2]) * scale > 3 * PATCH_CELLS and planes[0].size * scale**2 < _MAX_PIXELS
        if in_range.any() and fits:
            bins, count = _accumulate(forest, channels(rescaled(planes, scale)), in_range, prune)
            peaks.append(_peaks(bins, scale))
            cast += count
    found = np.concatenate(peaks)
    found = found[np.lexsort((-found["vote"], found["label"]))]
    found["box"] = found["box"].clip(0, pixels.shape[1::-1] * 2)
    return Votes(found[nms(found["label"].copy(), found["box"].copy(), BY_IOU)], cast)


def _accumulate(forest: Forest, cells: UInt8s, in_range: Bools, prune: bool) -> tuple[Float32s, int]:
    """Return (classes, rows, cols, 3) sums of votes, alone and times height and width, and their count."""
    from scipy.ndimage import uniform_filter

    rows, cols, _ = cells.shape
    step = 1 if rows * cols <= _DENSE_CELLS else 2
    ys, xs = np.mgrid[: rows - PATCH_CELLS + 1 : step, : cols - PATCH_CELLS + 1 : step]
    starts = ((ys * cols + xs) * PLANES).ravel()
    leaves = np.empty((len(forest.trees), ys.size), np.int32)
    weights = np.zeros((ys.size, len(in_range)), np.float32)
    for tree, tree_leaves in zip(forest.trees, leaves, strict=True):
        descend(tree.nodes, cells.reshape(-1), cols * PLANES, starts, tree_leaves)
        if prune:
            _weigh(tree, tree_leaves, weights)
    allowed = np.broadcast_to(in_range, weights.shape).copy()
    if prune:
        side = _NEIGHBOURHOOD_CELLS // step + 1
        smoothed = uniform_filter(weights.reshape(*ys.shape, -1), (side, side, 0))
        allowed &= retained_classes(forest.taxonomy, smoothed).reshape(weights.shape)
    bins = np.zeros((len(in_range), rows // _BIN_CELLS + 1, cols // _BIN_CELLS + 1, 3), np.float32)
    gain = step**2 / len(forest.trees)
    cast = sum(
        _cast(tree, tree_leaves, ys.ravel(), xs.ravel(), allowed, gain, bins)
        for tree, tree_leaves in zip(forest.trees, leaves, strict=True)
    )
    return bins, cast


@kernel
def _weigh(tree: Tree, leaves: Int32s, weights: Float32s) -> None:
    nodes, runs, _ = tree
    for patch in range(len(leaves)):
        leaf = nodes[leaves[patch]]
        for r in range(first_run(leaf), leaf.threshold):
            weights[patch, runs[r].label] += runs[r].weight


@kernel
def _cast(tree: Tree, leaves: Int32s, ys: Ints, xs: Ints, allowed: Bools, gain: float, bins: Float32s) -> int:
    nodes, runs, votes = tree
    rows, cols, cast = bins.shape[1], bins.shape[2], 0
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
                        bins[run.label, y, x, 0] += weight
                        bins[run.label, y, x, 1] += weight * np.float32(votes[v].height)
                        bins[run.label, y, x, 2] += weight * np.float32(votes[v].width)
    return cast


def _peaks(bins: Float32s, scale: float) -> Records:
    """Return PEAK records. A box is back-projected from a peak's votes: it has their examples' mean size."""
    from scipy.ndimage import gaussian_filter, uniform_filter

    blurred = gaussian_filter(bins[..., 0], (0, _BLUR_BINS, _BLUR_BINS), mode="constant", truncate=2)
    surround = uniform_filter(bins[..., 0], (0, _SURROUND_BINS, _SURROUND_BINS), mode="constant")
    blurred -= _SURROUND_SHARE * surround
    blurred *= scale**-_COARSENESS
    peaks = np.empty(blurred.size // 4 + blurred.shape[0] * sum(blurred.shape[1:]), PEAK)
    peaks = peaks[: _local_maxima(blurred, bins, peaks)]
    peaks["box"] = (1 + peaks["box"] * CELL_PX) / scale
    return peaks


@kernel
def _local_maxima(blurred: Float32s, bins: Float32s, peaks: Records) -> int:
    """Fill `peaks`, with boxes in cells, and return their number."""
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
                            total += bins[label, near_y, near_x, 0]
                            height += bins[label, near_y, near_x, 1]
                            width += bins[label, near_y, near_x, 2]
                    peak, count = peaks[count], count + 1
                    peak.label, peak.vote = label, here[x]
                    for axis, (middle, side) in enumerate(((x, width), (y, height))):
                        centre = (middle + 0.5) * _BIN_CELLS - 0.5
                        peak.box[axis] = centre - side / total / 2
                        peak.box[axis + 2] = centre + side / total / 2
    return count
