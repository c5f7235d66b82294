"""The vote map that proposers fill, and the shortlist of its best places, scored by the template.

A vote map is int8 (2 sides, n), with a vote for each place on the sketch's even cells. Vote i of a level is
for the cell `first + 2 * (i - begin)`. Each level begins a new vector, so kernels may write past its end.
"""

from typing import Any

import numpy as np

from sightdb.detect.arrays import Int8s, Int32s, Records
from sightdb.detect.dpm.proposers.sketch.features import Sketch
from sightdb.detect.dpm.pyramid import root_places
from sightdb.detect.kernels.channels import CHANNELS
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.products import window_product
from sightdb.detect.kernels.simd import VECTOR_BYTES, at_least, count_ones, lowest_bit

SPAN = np.dtype([("begin", "i8"), ("end", "i8"), ("penalty", "f8")])
"""A level's votes, and what is taken from its places, in standard deviations of the template's score."""

PLACE = np.dtype([("grid", "i2"), ("side", "i2"), ("cell", "i4")])

NO_VOTE = -128
_PENALTY_PER_OCTAVE, _MAX_PENALTY = 0.4, 1.0
"""A finer level has more places, but no more objects."""


@kernel
def start_vote_map(
    sketch: Sketch, component: Any, template: Any, votes_per_std: float, votes: Int8s
) -> Records:
    """Start each level's votes at its penalty, and return the SPAN records."""
    spans, begin = np.empty(len(sketch.grids), SPAN), 0
    for index, grid in enumerate(sketch.grids):
        span, octaves = spans[index], index / sketch.per_octave
        span.begin = begin
        span.end = begin + (root_places(grid, component)[0] * grid.stride + 1) // 2
        finest_bias = template.finest / 2 if octaves < 1 else 0.0
        span.penalty = max(_MAX_PENALTY - _PENALTY_PER_OCTAVE * octaves, 0) - finest_bias
        begin = -(-span.end // VECTOR_BYTES) * VECTOR_BYTES
        for side in range(2):
            votes[side, span.begin : begin] = np.int8(round(-span.penalty * votes_per_std))
    return spans


@kernel
def shortlist(sketch: Sketch, component: Any, spans: Records, votes: Int8s, wanted: int) -> Records:
    """Return the `wanted` PLACE records with most votes. Among equals, coarser levels go first."""
    end = 0
    for span in spans:
        end = -(-span.end // VECTOR_BYTES) * VECTOR_BYTES
        for side in range(2):
            votes[side, span.end : end] = NO_VOTE
    cut_off, ties_left = _cut_off(votes[: component.sides], end, wanted)
    places, count = np.empty(wanted, PLACE), 0
    for index in range(len(spans) - 1, -1, -1):
        corner = sketch.grids[index].first - 2 * spans[index].begin
        for side in range(component.sides):
            side_votes = votes[side]
            for first in range(spans[index].begin, spans[index].end, VECTOR_BYTES):
                flags = at_least(side_votes, first, cut_off)
                while flags and count < wanted:
                    i = first + lowest_bit(flags)
                    place = places[count]
                    flags = flags & flags - np.uint64(1)
                    place.grid, place.side, place.cell = index, side, corner + 2 * i
                    ties_left -= side_votes[i] == cut_off
                    count += (side_votes[i] > cut_off) | (ties_left >= 0)
    return places[:count]


@kernel
def _cut_off(votes: Int8s, end: int, wanted: int) -> tuple[Any, int]:
    """Return the lowest vote that is taken, and how many places with just that vote are."""
    low, high, above = NO_VOTE + 1, 128, 0
    while high - low > 1:
        middle, count = (low + high) >> 1, 0
        for side_votes in votes:
            for first in range(0, end, VECTOR_BYTES):
                count += count_ones(at_least(side_votes, first, np.int8(middle)))
            if count >= wanted:
                break
        low, high, above = (middle, high, above) if count >= wanted else (low, middle, count)
    return np.int8(low), wanted - above


@kernel
def template_scores(sketch: Sketch, component: Any, weights: Int8s, places: Records) -> Int32s:
    """Return the products of a flat template at (n,) PLACE records."""
    scores = np.empty(len(places), np.int32)
    cells = sketch.cells.reshape(-1, CHANNELS)
    for i, place in enumerate(places):
        start = place.side * sketch.cells.shape[1] + place.cell
        stride = sketch.grids[place.grid].stride
        scores[i] = window_product(cells, start, stride, weights, component.rows, component.cols)
    return scores
