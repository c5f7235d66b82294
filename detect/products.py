"""Integer products of filters and windows, and the filters of a component as either side sees them."""

from typing import Any

import numpy as np
from numba import int64

from sightdb.detect.geometry import CHANNELS, MOVES, PART_CELLS, SHIFT_CELLS, Array
from sightdb.detect.jit import kernel
from sightdb.detect.model import FEATURE_MAX, Models
from sightdb.detect.vector import PROCESSOR, VECTOR_BYTES, copy_mirrored, make_dot, make_tile

_WIDE_STRIPS, _WIDE_FILTERS = PROCESSOR.wide_tile
_TALL_STRIPS = PROCESSOR.tall_tile[0]
_wide, _tall, _single = make_tile(*PROCESSOR.wide_tile), make_tile(*PROCESSOR.tall_tile), make_tile(1, 1)
window_product = make_dot()


@kernel
def products(quads: Array, starts: Array, offsets: Array, weights: Array, out: Array) -> None:
    """Multiply strips of LANES neighbouring windows by filters.

    Strip s begins at cell `starts[s]` of the uint32 planes `quads`, and a window's cells lie at `offsets`
    from its own. `weights` is int8 (filters, len(offsets) * CHANNELS). The product of filter f and window
    w of strip s goes to the int32 `out[f, s * LANES + w]`. All arrays are contiguous.
    """
    wide_filters = len(weights) // _WIDE_FILTERS * _WIDE_FILTERS
    wide_strips = len(starts) // _WIDE_STRIPS * _WIDE_STRIPS
    for strip in range(0, wide_strips, _WIDE_STRIPS):
        for first in range(0, wide_filters, _WIDE_FILTERS):
            _wide(quads, starts, offsets, weights, out, strip, first)
    for alone in range(len(weights)):
        strip = wide_strips if alone < wide_filters else 0
        while strip + _TALL_STRIPS <= len(starts):
            _tall(quads, starts, offsets, weights, out, strip, alone)
            strip += _TALL_STRIPS
        for last in range(strip, len(starts)):
            _single(quads, starts, offsets, weights, out, last, alone)


@kernel
def spaced(first: int, rows: int, stride: int, cols: int, step: int) -> Array:
    """The cells of a rows x cols grid, row by row: the offsets of a window, or the starts of strips."""
    cells = np.empty(rows * cols, np.int64)
    for y in range(rows):
        for x in range(cols):
            cells[y * cols + x] = first + y * stride + x * step
    return cells


@kernel
def uniform_product(weights: Array) -> int:
    """The product of weights and features that all have the highest value."""
    total = 0
    for weight in weights:
        total += weight
    return FEATURE_MAX * total


@kernel
def aligned_bytes(count: int) -> Array:
    """An empty int8 array that starts a cache line: a vector which straddles two is slow to load."""
    spare = np.empty(count + VECTOR_BYTES, np.int8)
    skip = -int64(spare.ctypes.data) % VECTOR_BYTES
    return spare[skip : skip + count]


@kernel
def as_seen(weights: Array, cols: int, side: int) -> Array:
    """A flat copy of (cells, CHANNELS) weights in rows of `cols` cells; side 1 is the mirror image."""
    source, target = weights.reshape(weights.size), aligned_bytes(weights.size)
    seen = target.reshape(weights.shape)
    if side:
        for row in range(0, len(weights), cols):
            for x in range(cols):
                copy_mirrored(weights, row + cols - 1 - x, seen, row + x)
    else:
        for i in range(len(target)):
            target[i] = source[i]
    return target


@kernel
def root_filter(models: Models, component: Any, side: int) -> Array:
    """int8 (1, root cells * CHANNELS)"""
    own = models.root_weights[component.first_root_cell : component.first_root_cell + component.root_cells]
    return as_seen(own, component.cols, side).reshape(1, own.size)


@kernel
def part_filters(models: Models, component: Any, side: int) -> Array:
    """int8 (parts, PART_CELLS * PART_CELLS * CHANNELS)"""
    own = models.part_weights[component.first_part : component.first_part + component.parts]
    return as_seen(own.reshape(own.size // CHANNELS, CHANNELS), PART_CELLS, side).reshape(own.shape)


@kernel
def anchor(part: Any, component: Any, side: int) -> tuple[int, int]:
    """A part's (y, x)."""
    x = 2 * component.cols - PART_CELLS - part.anchor[1] if side else part.anchor[1]
    return int64(part.anchor[0]), int64(x)


@kernel
def move_cost(part: Any, side: int, y: int, x: int) -> Any:
    """Of moving a part so many cells from its anchor."""
    down, right = np.float32(y), np.float32(-x if side else x)
    costs = part.deformation
    return (costs[0, 0] * down + costs[0, 1]) * down + (costs[1, 0] * right + costs[1, 1]) * right


@kernel
def placement(part: Any, component: Any, side: int, costs: Array) -> tuple[int, int]:
    """Return a part's anchor, and fill `costs[axis, SHIFT_CELLS + d]` for a move of d cells."""
    for i in range(MOVES):
        d, none = i - SHIFT_CELLS, int64(0)
        costs[0, i] = move_cost(part, side, d, none)
        costs[1, i] = move_cost(part, side, none, d)
    return anchor(part, component, side)
