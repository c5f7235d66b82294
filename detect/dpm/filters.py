"""Reads a component's filters, anchors and deformation costs, as stored (side 0) or mirrored (side 1)."""

from typing import Any

import numpy as np
from numba import int64

from sightdb.detect.arrays import AnyDtype, Float32s, Int8s
from sightdb.detect.dpm.cells import MOVES, PART_CELLS, SHIFT_CELLS
from sightdb.detect.dpm.model import Models
from sightdb.detect.kernels.channels import CHANNELS
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.products import aligned_bytes
from sightdb.detect.kernels.simd import copy_mirrored


@kernel
def oriented(weights: AnyDtype, cols: int, side: int) -> AnyDtype:
    """Return a flat int8 copy of (cells, CHANNELS) bytes in rows of `cols` cells, mirrored if `side` is 1."""
    source, target = weights.reshape(weights.size), aligned_bytes(weights.size)
    target_cells = target.reshape(weights.shape)
    if side:
        for row in range(0, len(weights), cols):
            for x in range(cols):
                copy_mirrored(weights, row + cols - 1 - x, target_cells, row + x)
    else:
        for i in range(len(target)):
            target[i] = source[i]
    return target


@kernel
def root_filter(models: Models, component: Any, side: int) -> Int8s:
    """Return a component's root filter, shaped (1, root cells * CHANNELS)."""
    weights = models.root_weights[component.first_root_cell :][: component.root_cells]
    return oriented(weights, component.cols, side).reshape(1, weights.size)


@kernel
def part_filters(models: Models, component: Any, side: int) -> Int8s:
    """Return a component's part filters, shaped (parts, PART_CELLS * PART_CELLS * CHANNELS)."""
    weights = models.part_weights[component.first_part : component.first_part + component.parts]
    cells = weights.reshape(weights.size // CHANNELS, CHANNELS)
    return oriented(cells, PART_CELLS, side).reshape(weights.shape)


@kernel
def anchor(part: Any, component: Any, side: int) -> tuple[int, int]:
    """Return a part's anchor (y, x), in cells of the finer level."""
    x = 2 * component.cols - PART_CELLS - part.anchor[1] if side else part.anchor[1]
    return int64(part.anchor[0]), int64(x)


@kernel
def move_cost(part: Any, side: int, y: int, x: int) -> Any:
    """Return the deformation cost of moving a part (y, x) cells from its anchor."""
    down, right = np.float32(y), np.float32(-x if side else x)
    costs = part.deformation
    return (costs[0, 0] * down + costs[0, 1]) * down + (costs[1, 0] * right + costs[1, 1]) * right


@kernel
def anchor_and_costs(part: Any, component: Any, side: int, costs: Float32s) -> tuple[int, int]:
    """Return a part's anchor, and fill `costs[axis, SHIFT_CELLS + d]` for a move of d cells."""
    for i in range(MOVES):
        d, zero = i - SHIFT_CELLS, int64(0)
        costs[0, i] = move_cost(part, side, d, zero)
        costs[1, i] = move_cost(part, side, zero, d)
    return anchor(part, component, side)
