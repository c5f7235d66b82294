"""The cascade's stages: lower bounds on a score, from the exact root and more and more moves of the parts."""

from typing import Any

import numpy as np
from numba import int64

from sightdb.detect.arrays import Int8s, Records, UInt8s
from sightdb.detect.dpm.cells import FIRST_PLACE, PART_CELLS, SHIFT_CELLS
from sightdb.detect.dpm.filters import anchor, move_cost
from sightdb.detect.dpm.pyramid import cell_at, root_places
from sightdb.detect.kernels.jit import inner_kernel
from sightdb.detect.kernels.products import window_product

_MOVES = np.array(
    [(-1, 1), (1, -1), (-1, -1), (1, 1),
     (-2, 0), (2, 0), (0, -2), (0, 2),
     (-2, 2), (2, -2), (-2, -2), (2, 2), (-3, 1), (3, -1),
     (-1, -3), (1, 3), (-3, -1), (3, 1), (1, -3), (-1, 3),
     (-1, 0), (1, 0), (0, -1), (0, 1)]
)  # fmt: skip
_STAGES = np.array([0, 4, 8, 20, 24])
"""Where each stage's moves begin. They come in fours.

The first stage also tries a part at its anchor, and the moves of the last start from the best so far.
"""

PART_PLACE = np.dtype([("score", "f4"), ("y", "i4"), ("x", "i4")], align=True)
"""A part's best move so far, and its score less that move's cost."""


@inner_kernel
def root_score(cells: UInt8s, level: Any, component: Any, root: Int8s, y: int, x: int) -> Any:
    """Return the root filter's exact score at (y, x), or 0 for a component with no root."""
    rows = component.rows if component.root_cells else 0
    product = window_product(cells, cell_at(level, y, x), level.stride, root, rows, component.cols)
    return component.root_scale * product


@inner_kernel
def place_parts(
    cells: UInt8s,
    fine: Any,
    component: Any,
    parts: Records,
    filters: Int8s,
    peak: Any,
    stage: int,
    found: Records,
) -> Any:
    """Try one stage's moves, keep each part's best as a PART_PLACE in `found`, and return their sum."""
    total, side, stride = np.float32(0), int64(peak.side), fine.stride
    for p in range(len(parts)):
        part, weights, move = parts[p], filters[p], found[p]
        anchor_y, anchor_x = anchor(part, component, side)
        rest = cell_at(fine, 2 * peak.y + anchor_y, 2 * peak.x + anchor_x)
        if stage == 0:
            product = window_product(cells, rest, stride, weights, PART_CELLS, PART_CELLS)
            move.score, move.y, move.x = part.scale * np.float32(product), 0, 0
        best, chosen = move.score, -1
        from_y, from_x = (move.y, move.x) if stage == len(_STAGES) - 2 else (0, 0)
        centre = rest + from_y * stride + from_x
        for m in range(_STAGES[stage], _STAGES[stage + 1], 4):
            starts = (
                centre + _MOVES[m, 0] * stride + _MOVES[m, 1],
                centre + _MOVES[m + 1, 0] * stride + _MOVES[m + 1, 1],
                centre + _MOVES[m + 2, 0] * stride + _MOVES[m + 2, 1],
                centre + _MOVES[m + 3, 0] * stride + _MOVES[m + 3, 1],
            )
            products = window_product(cells, starts, stride, weights, PART_CELLS, PART_CELLS)
            for i in range(4):
                y, x = from_y + _MOVES[m + i, 0], from_x + _MOVES[m + i, 1]
                value = part.scale * np.float32(products[i]) - move_cost(part, side, y, x)
                chosen += (m + i - chosen) * (value > best)
                best = max(best, value)
        if chosen >= 0:
            move.score = best
            move.y = from_y + _MOVES[chosen, 0]
            move.x = from_x + _MOVES[chosen, 1]
        total += best
    return total


@inner_kernel
def settle_root(
    cells: UInt8s, level: Any, component: Any, parts: Records, root: Int8s, peak: Any, found: Records
) -> Any:
    """Move the peak up to a cell, to where its root best suits the parts. Return the score less the bias."""
    rows, cols = root_places(level, component)
    side = int64(peak.side)
    y = peak.y
    x = peak.x
    best = -np.inf
    for new_y in range(max(y - 1, FIRST_PLACE), min(y + 2, FIRST_PLACE + rows)):
        for new_x in range(max(x - 1, FIRST_PLACE), min(x + 2, FIRST_PLACE + cols)):
            score = root_score(cells, level, component, root, new_y, new_x)
            for p in range(len(parts)):
                down, right = found[p].y - 2 * (new_y - y), found[p].x - 2 * (new_x - x)
                score += found[p].score + move_cost(parts[p], side, int64(found[p].y), int64(found[p].x))
                in_reach = max(abs(down), abs(right)) <= SHIFT_CELLS
                score -= move_cost(parts[p], side, down, right) if in_reach else np.inf
            if score > best:
                best, peak.y, peak.x = score, new_y, new_x
    return best
