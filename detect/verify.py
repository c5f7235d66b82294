"""The verifier: the exact score of a component at a place. Every reported score comes from here."""

import numpy as np
from numba import int64

from sightdb.detect.geometry import FIRST_PLACE, MOVES, PART_CELLS, SHIFT_CELLS, Array
from sightdb.detect.jit import kernel
from sightdb.detect.model import Models
from sightdb.detect.products import part_filters, placement, products, root_filter, spaced
from sightdb.detect.proposer import HYPOTHESIS
from sightdb.detect.pyramid import Pyramid, bias, cell_at, root_places
from sightdb.detect.vector import LANES


def verify(pyramid: Pyramid, models: Models, hypotheses: Array, reach_cells: int, thresholds: Array) -> Array:
    """Score every place within `reach_cells` of a hypothesis; keep those that reach their threshold."""
    grouped = hypotheses[np.lexsort((hypotheses["side"], hypotheses["component"]))]
    around = np.repeat(grouped, (2 * reach_cells + 1) ** 2).astype(HYPOTHESIS)
    _score(pyramid, models, around, reach_cells)
    passed: Array = around[around["score"] >= thresholds[models.components["model"][around["component"]]]]
    return passed


@kernel
def _score(pyramid: Pyramid, models: Models, around: Array, reach: int) -> None:
    """`around` holds each hypothesis once for each of its neighbours; move and score the copies."""
    span = 2 * reach + 1
    lines = MOVES + 4 * reach
    out, costs = np.empty((1, lines * LANES), np.int32), np.empty((2, MOVES), np.float32)
    scores, columns = np.empty((span, span), np.float32), np.empty(LANES, np.float32)
    root = parts = np.empty((0, 0), np.int8)
    for i in range(0, len(around), span * span):
        index = around[i].component
        side = int64(around[i].side)
        y = around[i].y - reach
        x = around[i].x - reach
        component, level = models.components[index], pyramid.levels[around[i].level]
        if i == 0 or index != around[i - 1].component or side != around[i - 1].side:
            root, parts = root_filter(models, component, side), part_filters(models, component, side)

        offsets = spaced(0, component.rows if component.root_cells else 0, level.stride, component.cols, 1)
        products(pyramid.quads, spaced(cell_at(level, y, x), span, level.stride, 1, 0), offsets, root, out)
        base = bias(component, int64(around[i].level), pyramid.per_octave)
        for dy in range(span):
            for dx in range(span):
                scores[dy, dx] = base + component.root_scale * np.float32(out[0, dy * LANES + dx])

        fine = pyramid.levels[around[i].level - pyramid.per_octave]
        offsets = spaced(0, PART_CELLS, fine.stride, PART_CELLS, 1)
        for p in range(component.parts):
            part = models.parts[component.first_part + p]
            anchor_y, anchor_x = placement(part, component, side, costs)
            corner = cell_at(fine, 2 * y + anchor_y - SHIFT_CELLS, 2 * x + anchor_x - SHIFT_CELLS)
            products(pyramid.quads, spaced(corner, lines, fine.stride, 1, 0), offsets, parts[p : p + 1], out)
            _add_best_moves(out[0], part.scale, costs, columns, scores)

        rows, cols = root_places(level, component)
        for dy in range(span):
            for dx in range(span):
                place = around[i + dy * span + dx]
                place.y, place.x = y + dy, x + dx
                allowed = 0 <= place.y - FIRST_PLACE < rows and 0 <= place.x - FIRST_PLACE < cols
                place.score = scores[dy, dx] if allowed else np.nan


@kernel
def _add_best_moves(responses: Array, scale: float, costs: Array, columns: Array, scores: Array) -> None:
    """Add a part's best score to each of a few neighbouring roots, whose parts rest two cells apart."""
    for dy in range(len(scores)):
        columns[:] = -np.inf
        for move in range(MOVES):
            line, cost = responses[(2 * dy + move) * LANES :], costs[0, move]
            for lane in range(LANES):
                value, old = scale * np.float32(line[lane]) - cost, columns[lane]
                columns[lane] = value if value > old else old
        for dx in range(len(scores)):
            best = np.float32(-np.inf)
            for move in range(MOVES):
                best = max(best, columns[2 * dx + move] - costs[1, move])
            scores[dy, dx] += best
