"""The `sketch` proposer: every part votes at every place, with a cheap estimate of its score."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import int64

from sightdb.detect.geometry import FIRST_PLACE, MOVES, OVERHANG_CELLS, SHIFT_CELLS, Array
from sightdb.detect.jit import kernel
from sightdb.detect.model import Models
from sightdb.detect.peaks import CANDIDATE, Funnel, find_peaks, highest
from sightdb.detect.products import placement, products, spaced
from sightdb.detect.pyramid import Pyramid, bias, root_places
from sightdb.detect.sketches import FIRST_COLUMN, FIRST_ROW, FilterSketches, WindowSketches, sketch_windows
from sightdb.detect.vector import LANES

_FUNNEL = Funnel(300, 150, 10, 150, 1.0)
_ROWS_ABOVE = FIRST_ROW - FIRST_COLUMN
"""Rows of padding before the sketched ones, which make a response map start at the same y as x."""


@dataclass(frozen=True)
class SketchProposer:
    """The defaults were tuned on VOC2007 trainval."""

    models: Models
    sketches: FilterSketches
    places_a_component: int = 800
    funnel: Funnel = _FUNNEL
    reach_cells: int = 1

    def propose(self, pyramid: Pyramid, thresholds: Array, sketched: WindowSketches | None = None) -> Array:
        windows = sketched or sketch_windows(pyramid)

        def vote(chosen: Array) -> Array:
            return _best_voted(pyramid, self.models, self.sketches, windows, chosen, self.places_a_component)

        return find_peaks(pyramid, self.models, vote, thresholds, self.funnel)


@kernel
def _best_voted(
    pyramid: Pyramid,
    models: Models,
    filters: FilterSketches,
    windows: WindowSketches,
    chosen: Array,
    wanted: int,
) -> Array:
    """The CANDIDATE records with most votes, about `wanted` for each chosen component."""
    found, taken = np.empty(len(chosen) * wanted, CANDIDATE), 0
    room = (windows.grids[0].rows + 3 * OVERHANG_CELLS) * windows.grids[0].stride if len(windows.grids) else 0
    votes, held = np.empty((2, room), np.float32), np.empty(3 * wanted, CANDIDATE)
    for c in chosen:
        component, count, least = models.components[c], 0, np.float32(-np.inf)
        # Coarse levels first: they raise the bar before the many places of the fine ones arrive.
        for index in range(len(pyramid.levels) - 1, pyramid.per_octave - 1, -1):
            grid = windows.grids[index - pyramid.per_octave]
            rows, cols = root_places(pyramid.levels[index], component)
            _vote(models, component, filters, windows.planes, grid, rows * grid.stride, votes)
            lift = bias(component, index, pyramid.per_octave) - component.bias[1]
            for side in range(component.sides):
                for y in range(rows):
                    line = votes[side, y * grid.stride :][: min(cols, grid.stride)]
                    for x in range(len(line) if _any_above(line, least - lift) else 0):
                        if line[x] + lift > least:
                            entry, count = held[count], count + 1
                            entry.side, entry.level, entry.y, entry.x = (
                                side,
                                index,
                                FIRST_PLACE + y,
                                FIRST_PLACE + x,
                            )
                            entry.votes, entry.score = line[x], line[x] + lift
                            if count == len(held):
                                count, least = _keep_best(held, wanted)
        count, floor = _keep_best(held[:count], wanted)[0], np.float32(0)
        for p in range(component.parts):
            floor += filters.means[component.first_part + p]
        for side in range(component.sides):
            for entry in held[:count]:
                if entry.side == side:
                    entry.component, entry.score = c, floor + entry.votes
                    found[taken], taken = entry, taken + 1
    return found[:taken]


@kernel
def _any_above(values: Array, least: float) -> bool:
    above = np.int32(0)
    for i in range(len(values)):
        above = np.int32(above | np.int32(values[i] > least))
    return bool(above)


@kernel
def _keep_best(held: Array, wanted: int) -> tuple[int, Any]:
    """Move the best candidates to the front. Returns their number and their lowest score."""
    best, least = highest(held["score"].copy(), wanted), np.float32(np.inf)
    for count, i in enumerate(best):
        held[count] = held[i]
        least = min(least, held[count].score)
    return len(best), least


@kernel
def _vote(
    models: Models,
    component: Any,
    filters: FilterSketches,
    planes: Array,
    grid: Any,
    places: int,
    votes: Array,
) -> None:
    """Fill `votes[side, :places]` with the sum of each part's best estimate near its anchor."""
    stride, sketched, first = grid.stride, grid.rows * grid.stride, component.first_part
    starts = spaced(grid.first, 1, 0, -(-sketched // LANES) if places else 0, LANES)
    halves = np.empty((2, component.parts, len(starts) * LANES), np.int32)
    for half in range(2):
        weights = filters.weights[half, first : first + component.parts]
        products(planes[half], starts, np.zeros(1, np.int64), weights, halves[half])
    response, columns = (
        np.empty(sketched + 3 * OVERHANG_CELLS * stride, np.float32),
        np.empty(places + 2, np.float32),
    )
    costs, above = np.empty((2, MOVES), np.float32), _ROWS_ABOVE * stride
    for side in range(component.sides if places else 0):
        total, sign = votes[side, :places], np.float32(1 - 2 * side)
        total[:] = 0
        for p in range(component.parts):
            s, d, inside = halves[0, p], halves[1, p], response[above:]
            s_scale, d_scale = filters.scales[0, first + p], sign * filters.scales[1, first + p]
            offset = filters.offsets[0, first + p] + sign * filters.offsets[1, first + p]
            for i in range(sketched):
                inside[i] = s_scale * np.float32(s[i]) + d_scale * np.float32(d[i]) + offset
            response[:above] = response[above + sketched :] = inside[0]  # That window holds only padding.
            y, x = placement(models.parts[first + p], component, int64(side), costs)
            _best_moves(response[y // 2 * stride + x // 2 :], stride, costs[0], y % 2, False, columns)
            _best_moves(columns, int64(1), costs[1], x % 2, True, total)


@kernel
def _best_moves(values: Array, step: int, costs: Array, odd: int, keep: bool, out: Array) -> None:
    """Put in `out`, or with `keep` add to it, the best of three sketched moves: -2, 0, 2 or -3, -1, 1."""
    before, middle, after = values, values[step:], values[2 * step :]
    c0, c1, c2 = costs[SHIFT_CELLS - 2 - odd], costs[SHIFT_CELLS - odd], costs[SHIFT_CELLS + 2 - odd]
    for i in range(len(out)):
        a, b, c = before[i] - c0, middle[i] - c1, after[i] - c2
        best = a if a > b else b
        best = c if c > best else best
        out[i] = out[i] + best if keep else best
