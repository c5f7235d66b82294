"""A component's filters, anchors and deformation costs, as either of its sides sees them."""

from typing import Any

import numpy as np
from numba import int64

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.cells import MOVES, PART_CELLS, SHIFT_CELLS
from sightdb.detect.dpm.model import Models
from sightdb.detect.kernels.channels import CHANNELS
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.products import aligned_bytes
from sightdb.detect.kernels.simd import copy_mirrored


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
