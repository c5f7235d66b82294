"""The ballot that proposers fill, and the shortlist of its best places, scored by the template.

A ballot is int8 (2 sides, n), with a vote for each place on the sketch's even cells. Vote i of a level is for
the cell `first + 2 * (i - begin)`. Each level begins a new vector, so that kernels may write past its end.
"""

from typing import Any

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.proposers.sketch.features import Sketch
from sightdb.detect.dpm.pyramid import root_places
from sightdb.detect.kernels.channels import CHANNELS
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.products import window_product
from sightdb.detect.kernels.simd import VECTOR_BYTES, at_least, count_ones, lowest_bit

SPAN = np.dtype([("begin", "i8"), ("end", "i8"), ("handicap", "f8")])
"""A level's votes, and what is taken from its places, in standard deviations of the template's score."""

PLACE = np.dtype([("grid", "i2"), ("side", "i2"), ("cell", "i4")])

NO_VOTE = -128
_HANDICAP_AN_OCTAVE, _MOST_HANDICAP = 0.4, 1.0
"""A finer level has more places, but no more objects."""


@kernel
def start_vote_map(
    sketch: Sketch, component: Any, template: Any, votes_a_deviation: float, votes: Array
) -> Array:
    """Start each level's votes at its handicap, and return the SPAN records."""
    spans, begin = np.empty(len(sketch.grids), SPAN), 0
    for index, grid in enumerate(sketch.grids):
        span, octaves = spans[index], index / sketch.per_octave
        span.begin = begin
        span.end = begin + (root_places(grid, component)[0] * grid.stride + 1) // 2
        span.handicap = max(_MOST_HANDICAP - _HANDICAP_AN_OCTAVE * octaves, 0) - template.finest / 2 * (
            octaves < 1
        )
        begin = -(-span.end // VECTOR_BYTES) * VECTOR_BYTES
        for side in range(2):
            votes[side, span.begin : begin] = np.int8(round(-span.handicap * votes_a_deviation))
    return spans


@kernel
def shortlist(sketch: Sketch, component: Any, spans: Array, votes: Array, wanted: int) -> Array:
    """The PLACE records with most votes. Among equals, coarser levels go first."""
    end = 0
    for span in spans:
        end = -(-span.end // VECTOR_BYTES) * VECTOR_BYTES
        for side in range(2):
            votes[side, span.end : end] = NO_VOTE
    least, room = _cut_off(votes[: component.sides], end, wanted)
    places, count = np.empty(wanted, PLACE), 0
    for index in range(len(spans) - 1, -1, -1):
        corner = sketch.grids[index].first - 2 * spans[index].begin
        for side in range(component.sides):
            own = votes[side]
            for first in range(spans[index].begin, spans[index].end, VECTOR_BYTES):
                flags = at_least(own, first, least)
                while flags and count < wanted:
                    i = first + lowest_bit(flags)
                    place = places[count]
                    flags = flags & flags - np.uint64(1)
                    place.grid, place.side, place.cell = index, side, corner + 2 * i
                    room -= own[i] == least
                    count += (own[i] > least) | (room >= 0)
    return places[:count]


@kernel
def _cut_off(votes: Array, end: int, wanted: int) -> tuple[Any, int]:
    """The lowest vote that is taken, and how many places with just that vote are."""
    low, high, above = NO_VOTE + 1, 128, 0
    while high - low > 1:
        middle, count = (low + high) >> 1, 0
        for own in votes:
            for first in range(0, end, VECTOR_BYTES):
                count += count_ones(at_least(own, first, np.int8(middle)))
            if count >= wanted:
                break
        low, high, above = (middle, high, above) if count >= wanted else (low, middle, count)
    return np.int8(low), wanted - above


@kernel
def template_scores(sketch: Sketch, component: Any, weights: Array, places: Array) -> Array:
    """The int32 products of a flat template at each place."""
    scores = np.empty(len(places), np.int32)
    cells = sketch.cells.reshape(-1, CHANNELS)
    for i, place in enumerate(places):
        start = place.side * sketch.cells.shape[1] + place.cell
        stride = sketch.grids[place.grid].stride
        scores[i] = window_product(cells, start, stride, weights, component.rows, component.cols)
    return scores
