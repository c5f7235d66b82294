"""The verifier: the exact score of a component at a place. Every reported score comes from here."""

import numpy as np
from numba import int64

from sightdb.detect.arrays import Float32s, Int8s, Int32s, Records, UInt8s
from sightdb.detect.dpm.cells import FIRST_PLACE, HYPOTHESIS, MOVES, PART_CELLS, SHIFT_CELLS
from sightdb.detect.dpm.filters import anchor_and_costs, part_filters, root_filter
from sightdb.detect.dpm.model import MAX_PARTS, Models
from sightdb.detect.dpm.pyramid import Pyramid, bias, cell_at, root_places
from sightdb.detect.kernels.channels import CHANNELS
from sightdb.detect.kernels.jit import inner_kernel, kernel
from sightdb.detect.kernels.products import window_product
from sightdb.detect.kernels.simd import LANES

PLACED = np.dtype([*HYPOTHESIS.descr, ("moves", "i1", (MAX_PARTS, 2))])
"""A hypothesis with its exact score, and each part's move (y, x) as the stored side sees it."""

ANY_SCORE = np.full(1, -np.inf, np.float32)
"""The thresholds of one model that let every place through."""


def verify(
    pyramid: Pyramid, models: Models, hypotheses: Records, reach_cells: int, thresholds: Float32s
) -> Records:
    """Score every place within `reach_cells` of a HYPOTHESIS. Return those that pass, as PLACED records."""
    grouped = hypotheses[np.lexsort((hypotheses["side"], hypotheses["component"]))]
    passed = np.empty(len(grouped) * (2 * reach_cells + 1) ** 2, PLACED)  # Unwritten pages cost nothing.
    return passed[: _score(pyramid, models, grouped, reach_cells, thresholds, passed)]


@kernel
def _score(
    pyramid: Pyramid, models: Models, around: Records, reach: int, thresholds: Float32s, passed: Records
) -> int:
    span, count = 2 * reach + 1, 0
    moves = np.zeros((MAX_PARTS, span, span, 2), np.int8)
    lines, cells = MOVES + 4 * reach, pyramid.cells
    responses, costs = np.zeros(lines * LANES, np.int32), np.empty((2, MOVES), np.float32)
    scores = np.empty((span, span), np.float32)
    columns = np.empty(LANES, np.float32)
    root = parts = np.empty((0, 0), np.int8)
    for i in range(len(around)):
        index = around[i].component
        side = int64(around[i].side)
        y = around[i].y - reach
        x = around[i].x - reach
        component, level = models.components[index], pyramid.levels[around[i].level]
        if i == 0 or index != around[i - 1].component or side != around[i - 1].side:
            root = root_filter(models, component, side)
            parts = part_filters(models, component, side)

        base = bias(component, int64(around[i].level), pyramid.per_octave)
        root_rows = len(root[0]) // CHANNELS // component.cols
        for dy in range(span):
            for dx in range(span):
                start = cell_at(level, y + dy, x + dx)
                product = window_product(cells, start, level.stride, root[0], root_rows, component.cols)
                scores[dy, dx] = base + component.root_scale * np.float32(product)

        fine = pyramid.levels[around[i].level - pyramid.per_octave]
        for p in range(component.parts):
            part, weights = models.parts[component.first_part + p], parts[p]
            anchor_y, anchor_x = anchor_and_costs(part, component, side, costs)
            corner = cell_at(fine, 2 * y + anchor_y - SHIFT_CELLS, 2 * x + anchor_x - SHIFT_CELLS)
            _respond(cells, corner, fine.stride, weights, lines, responses)
            _add_best_moves(responses, part.scale, costs, columns, scores, moves[p])

        rows, cols = root_places(level, component)
        for dy in range(span):
            for dx in range(span):
                allowed = 0 <= y + dy - FIRST_PLACE < rows and 0 <= x + dx - FIRST_PLACE < cols
                if allowed and scores[dy, dx] >= thresholds[component.model]:
                    place, count = passed[count], count + 1
                    place.component, place.side, place.level = index, side, around[i].level
                    place.y, place.x, place.score = y + dy, x + dx, scores[dy, dx]
                    for p in range(MAX_PARTS):
                        place.moves[p, 0] = moves[p, dy, dx, 0] * (p < component.parts)
                        place.moves[p, 1] = moves[p, dy, dx, 1] * (p < component.parts) * (1 - 2 * side)
    return count


@inner_kernel
def _respond(cells: UInt8s, corner: int, stride: int, weights: Int8s, lines: int, responses: Int32s) -> None:
    """Fill `responses`, in rows of LANES, with a part's products on a square of 9 or 13 windows a side."""
    for line in range(lines):
        start, row = corner + line * stride, responses[line * LANES :]
        row[0] = window_product(cells, start, stride, weights, PART_CELLS, PART_CELLS)
        for x in range(1, lines, 4):
            starts = start + x, start + x + 1, start + x + 2, start + x + 3
            found = window_product(cells, starts, stride, weights, PART_CELLS, PART_CELLS)
            row[x], row[x + 1], row[x + 2], row[x + 3] = found


@inner_kernel
def _add_best_moves(
    responses: Int32s, scale: float, costs: Float32s, columns: Float32s, scores: Float32s, moves: Int8s
) -> None:
    """Add a part's best score to each of a few neighbouring roots, whose parts rest two cells apart."""
    for dy in range(len(scores)):
        columns[:] = -np.inf
        for move in range(MOVES):
            line, cost = responses[(2 * dy + move) * LANES :], costs[0, move]
            for lane in range(LANES):
                value, old = scale * np.float32(line[lane]) - cost, columns[lane]
                columns[lane] = value if value > old else old
        for dx in range(len(scores)):
            best = columns[2 * dx + SHIFT_CELLS] - costs[1, SHIFT_CELLS]
            right = SHIFT_CELLS
            down = SHIFT_CELLS
            for move in range(MOVES):
                value = columns[2 * dx + move] - costs[1, move]
                best, right = (value, move) if value > best else (best, right)
            scores[dy, dx] += best
            best = scale * np.float32(responses[(2 * dy + down) * LANES + 2 * dx + right]) - costs[0, down]
            for move in range(MOVES):
                response = responses[(2 * dy + move) * LANES + 2 * dx + right]
                value = scale * np.float32(response) - costs[0, move]
                best, down = (value, move) if value > best else (best, down)
            moves[dy, dx, 0], moves[dy, dx, 1] = down - SHIFT_CELLS, right - SHIFT_CELLS
