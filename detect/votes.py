"""From a shortlist of (window, part) pairs to votes: each part hit speaks for the roots that can reach it.

A part's score is known only where it was shortlisted; elsewhere a floor stands in for it.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from sightdb.detect.geometry import FIRST_PLACE, MOVES, OVERHANG_CELLS, PART_CELLS, SHIFT_CELLS, Array
from sightdb.detect.jit import kernel
from sightdb.detect.model import Models
from sightdb.detect.peaks import CANDIDATE, highest
from sightdb.detect.products import part_filters, placement, window_product
from sightdb.detect.pyramid import Pyramid, cell_at, root_places

WINDOW = np.dtype([("level", "i2"), ("y", "i2"), ("x", "i2")])

_FLOOR_DEVIATIONS = 0.7
"""A part's floor lies this many standard deviations above the mean of its hits in the picture."""
_PLACES_A_SIDE = 1500


class Shortlist(NamedTuple):
    """Side s of part p was hit at `windows[starts[2p + s] : starts[2p + s + 1]]`."""

    windows: Array
    starts: Array


class Ballot(NamedTuple):
    """Votes for one side of one component. Places are numbered row by row through all root levels."""

    first: Array
    """The number of each level's first place."""
    cols: Array
    total: Array
    """The sum over parts of each one's best vote. Whoever reads it sets it back to 0."""
    own: Array
    """The best vote of the part named in `voter`."""
    voter: Array
    touched: Array
    """The places whose total is not 0, so that nothing has to scan the rest."""


@kernel
def group_by_part(pairs: Array, windows: Array, sides: int) -> Shortlist:
    """Sort (index into `windows`, side of a part) pairs into a shortlist."""
    starts = np.zeros(sides + 2, np.int64)
    for i in range(len(pairs)):
        starts[pairs[i, 1] + 2] += 1
    for side in range(sides + 1):
        starts[side + 1] += starts[side]
    grouped = np.empty(len(pairs), WINDOW)
    for i in range(len(pairs)):
        grouped[starts[pairs[i, 1] + 1]] = windows[pairs[i, 0]]
        starts[pairs[i, 1] + 1] += 1
    return Shortlist(grouped, starts[:-1])


def empty_ballot(pyramid: Pyramid) -> Ballot:
    rows, cols = (pyramid.levels[side] + 2 * OVERHANG_CELLS for side in ("rows", "cols"))
    rows[: pyramid.per_octave] = 0
    first = np.append(0, np.cumsum(rows * cols))
    total, own = np.zeros((2, first[-1]), np.float32)
    return Ballot(first, cols, total, own, np.full(len(own), -1, np.int32), np.empty(len(own) + 1, np.uint32))


@kernel
def best_voted(
    pyramid: Pyramid, models: Models, shortlist: Shortlist, ballot: Ballot, chosen: Array
) -> Array:
    """The CANDIDATE records with most votes, for each side of the chosen components."""
    candidates, count = np.empty(2 * len(chosen) * _PLACES_A_SIDE, CANDIDATE), 0
    for c in chosen:
        for side in range(models.components[c].sides):
            places, floors = cast(pyramid, models, models.components[c], side, shortlist, ballot)
            votes = np.empty(len(places), np.float32)
            for i in range(len(places)):
                votes[i], ballot.total[places[i]] = ballot.total[places[i]], 0
            for i in highest(votes, int64(_PLACES_A_SIDE)):
                index = pyramid.per_octave
                while ballot.first[index + 1] <= places[i]:
                    index += 1
                y, x = divmod(places[i] - ballot.first[index], ballot.cols[index])
                entry, count = candidates[count], count + 1
                entry.component, entry.side, entry.level = c, side, index
                entry.y, entry.x = FIRST_PLACE + y, FIRST_PLACE + x
                entry.votes, entry.score = votes[i], floors + votes[i]
    return candidates[:count]


@kernel
def cast(
    pyramid: Pyramid, models: Models, component: Any, side: int, shortlist: Shortlist, ballot: Ballot
) -> tuple[Array, float]:
    """Let each part vote. Return the places that got a vote, and the sum of the parts' floors."""
    filters, costs = part_filters(models, component, side), np.empty((2, MOVES), np.float32)
    first, widths, total, own, voters, touched = ballot
    count, floors = np.uint64(0), 0.0
    for p in range(component.parts):
        part, voter = models.parts[component.first_part + p], 2 * (component.first_part + p) + side
        hits = shortlist.windows[shortlist.starts[voter] : shortlist.starts[voter + 1]]
        gains, floor = _above_floor(pyramid, hits, filters[p], part.scale)
        floors += floor
        anchor_y, anchor_x = placement(part, component, side, costs)
        for i in _positive(gains):
            index = hits[i].level + pyramid.per_octave
            rows, cols = root_places(pyramid.levels[index], component)
            # The move that takes this part from a root at FIRST_PLACE to the hit, as an index into costs.
            down = hits[i].y - anchor_y - 2 * FIRST_PLACE + SHIFT_CELLS
            right = hits[i].x - anchor_x - 2 * FIRST_PLACE + SHIFT_CELLS
            for y in range(max(0, (down + 1) // 2 - SHIFT_CELLS), min(rows, down // 2 + 1)):
                gain, row = gains[i] - costs[0, down - 2 * y], first[index] + y * widths[index]
                if gain <= 0:
                    continue
                for x in range(max(0, (right + 1) // 2 - SHIFT_CELLS), min(cols, right // 2 + 1)):
                    place = np.uint64(row + x)
                    before = own[place] * np.float32(voters[place] == voter)
                    now = max(before, gain - costs[1, np.uint64(right - 2 * x)])
                    touched[count] = place
                    count += np.uint64((total[place] == 0) & (now > 0))
                    total[place] += now - before
                    own[place], voters[place] = now, voter
    return touched[:count], floors


@kernel
def _positive(values: Array) -> Array:
    indices, count = np.empty(len(values) + 1, np.int64), 0
    for i in range(len(values)):
        indices[count] = i
        count += values[i] > 0
    return indices[:count]


@kernel
def _above_floor(pyramid: Pyramid, hits: Array, weights: Array, scale: float) -> tuple[Array, float]:
    """The exact scores of a part's hits, less its floor; and that floor."""
    scores, cells, levels = np.empty(len(hits), np.float32), pyramid.cells, pyramid.levels
    total = squares = 0.0
    for i in range(len(hits)):
        fine = levels[hits[i].level]
        start = cell_at(fine, hits[i].y, hits[i].x)
        scores[i] = scale * window_product(cells, start, fine.stride, weights, PART_CELLS, PART_CELLS)
        total, squares = total + scores[i], squares + scores[i] * scores[i]
    mean = total / max(1, len(hits))
    floor = mean + _FLOOR_DEVIATIONS * np.sqrt(max(0.0, squares / max(1, len(hits)) - mean * mean))
    scores -= np.float32(floor)
    return scores, floor
