"""Sketches: 64 bytes for a window and 64 for a part filter, whose product estimates theirs.

Both come in two halves of CHANNELS values. With s and d the halves' products, a filter scores s + d and its
mirror image s - d.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.geometry import CHANNELS, FIRST_PLACE, OVERHANG_CELLS, QUADS, Array
from sightdb.detect.jit import kernel
from sightdb.detect.model import FEATURE_MAX, Models
from sightdb.detect.products import products, spaced
from sightdb.detect.pyramid import Pyramid, cell_at
from sightdb.detect.quantise import round_filters
from sightdb.detect.statistics import statistics
from sightdb.detect.vector import LANES

FIRST_ROW, FIRST_COLUMN = -2, FIRST_PLACE - 1
"""Sketch (y, x) is of the window at cell (2y, 2x). Any above FIRST_ROW would hold only padding."""

_STEPS = 16  # For one standard deviation. A window's values are stored from 0 to 2 * FEATURE_MAX.

GRID = np.dtype([("first", "i8"), ("rows", "i8"), ("stride", "i8")])


class FilterSketches(NamedTuple):
    """A half scores `scales` times its integer product, plus `offsets`."""

    weights: Array
    """int8 (2, parts, CHANNELS)"""
    scales: Array
    """float32 (2, parts)"""
    offsets: Array
    means: Array
    """float32 (parts,): what each filter scores on the mean window, which `offsets` leave out."""

    @classmethod
    def from_buffers(cls, *buffers: bytes | Array) -> "FilterSketches":
        """View the four arrays' bytes in place."""
        scales, offsets, means = (np.frombuffer(buffer, np.float32) for buffer in buffers[1:])
        weights = np.frombuffer(buffers[0], np.int8).reshape(2, len(means), CHANNELS)
        return cls(weights, scales.reshape(2, len(means)), offsets.reshape(2, len(means)), means)


class WindowSketches(NamedTuple):
    """Every second window each way, so a level of parts has about as many as its roots have places."""

    planes: Array
    """uint32 (2, QUADS, windows)"""
    grids: Array
    """A GRID record for each level of parts. Neighbouring rows share their padding."""


def sketch_filters(models: Models) -> FilterSketches:
    known = statistics()
    # In float64 these sums round the same way however many filters BLAS is given at once.
    sums = models.part_weights @ np.vstack([known.filter_basis, known.window_mean]).T.astype(np.float64)
    sums = (sums * models.parts["scale"][:, None]).astype(np.float32)
    halves = sums[:, :-1].reshape(-1, 2, CHANNELS).swapaxes(0, 1) / _STEPS
    weights, scales = round_filters(halves.reshape(-1, 1, 1, CHANNELS))
    offsets = -FEATURE_MAX * scales * weights.sum(axis=(1, 2, 3))
    floats = (array.astype(np.float32).tobytes() for array in (scales, offsets, sums[:, -1]))
    return FilterSketches.from_buffers(weights.tobytes(), *floats)


def sketch_windows(pyramid: Pyramid) -> WindowSketches:
    fine, coarse = pyramid.levels[: -pyramid.per_octave], pyramid.levels[pyramid.per_octave :]
    grids = np.empty(len(fine), GRID)
    grids["rows"] = fine["rows"] // 2 + 1 - FIRST_ROW
    grids["stride"] = np.maximum(coarse["cols"] + 2, fine["cols"] // 2 + 1) + OVERHANG_CELLS
    sizes = -(-grids["rows"] * grids["stride"] // LANES) * LANES
    grids["first"] = np.cumsum(sizes) - sizes
    planes = np.empty((2, QUADS, sizes.sum()), np.uint32)
    _project(pyramid, grids, *_projection(), planes.reshape(2 * QUADS, -1))
    return WindowSketches(planes, grids)


@functools.cache
def _projection() -> tuple[Array, Array, Array]:
    """int8 weights for pooled blocks, and the gains and offsets that make bytes of the products."""
    known = statistics()
    weights, scales = round_filters(known.window_basis / 2)
    mean = known.window_mean.reshape(3, 2, 3, 2, CHANNELS).sum(axis=(1, 3)) / 2
    offsets = FEATURE_MAX + 0.5 - _STEPS * scales * (weights * mean).sum(axis=(1, 2, 3))
    return weights.reshape(len(weights), -1), (_STEPS * scales).astype(np.float32), offsets.astype(np.float32)


@kernel
def _project(
    pyramid: Pyramid, grids: Array, weights: Array, gains: Array, offsets: Array, planes: Array
) -> None:
    run = 16 * LANES
    sums = np.empty((len(weights), run), np.int32)
    for index, grid in enumerate(grids):
        pooled = _pool(pyramid.quads, pyramid.levels[index], grid)
        blocks = spaced(0, 3, grid.stride, 3, 1)
        for first in range(0, grid.rows * grid.stride, run):
            strips = -(-min(run, grid.rows * grid.stride - first) // LANES)
            products(pooled, spaced(first, 1, 0, strips, LANES), blocks, weights, sums)
            for value in range(len(weights)):
                gain, offset, shift = gains[value], offsets[value], np.uint32(8 * (value % 4))
                source, target = sums[value], planes[value // 4, grid.first + first :]
                kept = np.uint32(0xFFFFFFFF if value % 4 else 0)
                for i in range(strips * LANES):
                    byte = min(
                        max(gain * np.float32(source[i]) + offset, np.float32(0)), np.float32(2 * FEATURE_MAX)
                    )
                    target[i] = np.uint32(target[i] & kept) | np.uint32(np.uint32(np.int32(byte)) << shift)


@kernel
def _pool(quads: Array, level: Any, grid: Any) -> Array:
    """Half the sum of each 2x2 block of cells, four channels at a time: uint32 (QUADS, blocks)."""
    pooled = np.empty((QUADS, (grid.rows + 3) * grid.stride + LANES), np.uint32)
    for quad in range(QUADS):
        pooled[quad] = 2 * quads[quad, 0]
        for y in range(level.rows // 2 + 1):
            upper, lower = (
                quads[quad, cell_at(level, 2 * y, 0) :],
                quads[quad, cell_at(level, 2 * y + 1, 0) :],
            )
            target = pooled[quad, (y - FIRST_ROW) * grid.stride - FIRST_COLUMN :]
            for x in range(level.cols // 2 + 1):
                total = np.uint32(upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1])
                target[x] = total >> np.uint32(1) & np.uint32(0x7F7F7F7F)
    return pooled
