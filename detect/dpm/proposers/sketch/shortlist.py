"""The shortlist: a component's places with most votes, gathered level by level, and scored by its template.

Only the sketch's even cells get votes. Proposers offer one side of one level at a time, coarsest first, while
its votes are in the cache. As in Faiss's reservoir, a list takes every place that reaches its cut-off. When
it is full it keeps the best, and the cut-off rises.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from sightdb.detect.arrays import AnyDtype, Int8s, Int32s, Records
from sightdb.detect.dpm.proposers.sketch.features import Sketch
from sightdb.detect.dpm.pyramid import root_places
from sightdb.detect.kernels.jit import inner_kernel, kernel
from sightdb.detect.kernels.products import window_product
from sightdb.detect.kernels.simd import VECTOR_BYTES, at_least, lowest_bit

PLACE = np.dtype([("grid", "i2"), ("side", "i1"), ("vote", "i1"), ("cell", "i4")], align=True)

NO_VOTE, MAX_VOTE = -128, 127
_PENALTY_PER_OCTAVE, _MAX_PENALTY = 0.4, 1.0
"""A finer level has more places, but no more objects."""


class Shortlists(NamedTuple):
    """The lists of a few components. Among equal votes, those that were offered first are kept."""

    places: Records
    """(lists, capacity) PLACE records."""
    counts: Int32s
    cut_offs: Int32s
    """The lowest vote that each list still takes."""
    wanted: int
    histogram: Int32s
    """Room to count each vote."""


@kernel
def new_shortlists(count: int, wanted: int) -> Shortlists:
    """Allocate lists for `wanted` places each. `restart` makes one ready."""
    places = np.empty((count, 2 * wanted + VECTOR_BYTES), PLACE)
    counts, cut_offs = np.empty(count, np.int32), np.empty(count, np.int32)
    return Shortlists(places, counts, cut_offs, wanted, np.empty(MAX_VOTE + 1 - NO_VOTE, np.int32))


@inner_kernel
def restart(lists: Shortlists, i: int, least_vote: float) -> None:
    """Empty list i, which will take no place with fewer votes than `least_vote`."""
    lists.counts[i], lists.cut_offs[i] = 0, int(min(max(least_vote, NO_VOTE + 1), MAX_VOTE))


@inner_kernel
def level_penalty(sketch: Sketch, template: Any, index: int) -> float:
    """Return what is taken from the places of one grid, in standard deviations of the template's score."""
    octaves = index / sketch.per_octave
    finest_bias = template.finest / 2 if octaves < 1 else 0.0
    return float(max(_MAX_PENALTY - _PENALTY_PER_OCTAVE * octaves, 0) - finest_bias)


@inner_kernel
def vote_count(grid: Any, component: Any) -> int:
    """Return how many votes one side of a grid has. Vote i is for the cell `grid.first + 2 * i`."""
    return int((root_places(grid, component)[0] * grid.stride + 1) // 2)


class VoteRow(NamedTuple):
    """Describes some values from one side of one grid. Each is a vote of `(gain * value + offset) >> 8`."""

    grid: int
    side: int
    first_cell: int
    """Value i is for the cell 2i after this one."""
    gain: int
    offset: int


@inner_kernel
def offer(lists: Shortlists, i: int, values: AnyDtype, count: int, row: VoteRow) -> None:
    """Offer `count` places to list i. Their integer `values` must fill whole vectors."""
    places, held = lists.places[i], int64(lists.counts[i])
    least = _least_value(lists.cut_offs[i], row)
    for first in range(0, count, VECTOR_BYTES):
        flags = at_least(values, first, least)
        if not flags:
            continue
        while flags and first + lowest_bit(flags) < count:
            at, flags = first + lowest_bit(flags), flags & flags - np.uint64(1)
            place, held = places[held], held + 1
            place.grid, place.side, place.cell = row.grid, row.side, row.first_cell + 2 * at
            place.vote = min(row.gain * values[at] + row.offset >> 8, MAX_VOTE)
        if held > 2 * lists.wanted:
            held = _keep_best(lists, i, held)
            least = _least_value(lists.cut_offs[i], row)
    lists.counts[i] = held


@inner_kernel
def _least_value(vote: int, row: VoteRow) -> int:
    return -((row.offset - 256 * vote) // row.gain)


@inner_kernel
def _keep_best(lists: Shortlists, i: int, held: int) -> int:
    """Cut the `held` places of list i down to the wanted ones, in their order, and return their number."""
    places, histogram = lists.places[i], lists.histogram
    if held <= lists.wanted:
        return held
    for vote in range(len(histogram)):
        histogram[vote] = 0
    for n in range(held):
        histogram[places[n].vote - NO_VOTE] += 1
    lowest, ties_left, kept = MAX_VOTE, lists.wanted, 0
    while histogram[lowest - NO_VOTE] < ties_left:
        lowest, ties_left = lowest - 1, ties_left - histogram[lowest - NO_VOTE]
    for n in range(held):
        vote = places[n].vote
        places[kept] = places[n]
        ties_left -= vote == lowest
        kept += (vote > lowest) | (vote == lowest) & (ties_left >= 0)
    lists.cut_offs[i] = lowest + 1
    return kept


@kernel
def best_places(lists: Shortlists, i: int) -> Records:
    """Return the PLACE records of list i, once all have been offered."""
    lists.counts[i] = _keep_best(lists, i, int64(lists.counts[i]))
    return lists.places[i, : lists.counts[i]]


@kernel
def template_scores(sketch: Sketch, component: Any, weights: Int8s, places: Records) -> Int32s:
    """Return the products of a flat template at (n,) PLACE records."""
    scores, last = np.empty(len(places), np.int32), len(places) - 1
    for i in range(0, len(places), 4):
        b, c, d = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        starts, strides = _windows(sketch, places[i], places[b], places[c], places[d])
        found = window_product(sketch.cells, starts, strides, weights, component.rows, component.cols)
        scores[i], scores[b], scores[c], scores[d] = found
    return scores


@inner_kernel
def _windows(sketch: Sketch, a: Any, b: Any, c: Any, d: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the first cells of four PLACE records, counted on through both sides, and their strides."""
    size, grids = sketch.cells.shape[1], sketch.grids
    starts = a.side * size + a.cell, b.side * size + b.cell, c.side * size + c.cell, d.side * size + d.cell
    return starts, (grids[a.grid].stride, grids[b.grid].stride, grids[c.grid].stride, grids[d.grid].stride)
