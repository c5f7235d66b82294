"""From votes to the few peaks that are verified.

Dean et al. report the peaks of the vote as they are. Hashes miss most of an object's parts, though, and
know nothing of its root, so the best places are narrowed down by ever dearer estimates of their score:

1. the votes;
2. the votes and the exact root;
3. the root, each part at its anchor, and some of the votes;
4. the root, and each part at the best of nine of its 81 moves.
"""

from typing import Any

import numpy as np
from numba import int64

from sightdb.detect.geometry import FIRST_PLACE, MOVES, PART_CELLS, SHIFT_CELLS, Array
from sightdb.detect.jit import kernel
from sightdb.detect.model import Models
from sightdb.detect.products import part_filters, placement, root_filter, window_product
from sightdb.detect.proposer import HYPOTHESIS
from sightdb.detect.pyramid import Pyramid, bias, cell_at
from sightdb.detect.votes import Ballot, Shortlist, cast, empty_ballot

# How many places pass each step, tuned on VOC2007 trainval. The first is for each side of a component.
_BY_VOTES, _BY_ROOT, _BY_ANCHORS = 1500, 3000, 600
_VOTE_SHARE = 0.6
_PROBES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1), (-1, 2), (1, -2), (-2, -1), (2, 1)])

_CANDIDATE = np.dtype([*HYPOTHESIS.descr, ("rigid", "f4"), ("votes", "f4")])
"""`rigid` is the bias and the root's score."""


def find_peaks(
    pyramid: Pyramid, models: Models, shortlist: Shortlist, thresholds: Array, peaks: int
) -> Array:
    """Each model's best `peaks` places, and any others whose estimate already reaches its threshold."""
    found = _search(pyramid, models, shortlist, empty_ballot(pyramid), thresholds, peaks)
    return found[list(HYPOTHESIS.names or ())].astype(HYPOTHESIS)


@kernel
def _search(
    pyramid: Pyramid, models: Models, shortlist: Shortlist, ballot: Ballot, thresholds: Array, peaks: int
) -> Array:
    components = models.components
    chosen, taken = np.empty(len(thresholds) * _BY_ANCHORS, _CANDIDATE), 0
    candidates, count = np.empty(0, _CANDIDATE), 0
    for c in range(len(components)):
        component = components[c]
        if thresholds[component.model] == np.inf:
            continue
        if count + 2 * _BY_VOTES > len(candidates):
            candidates = np.concatenate((candidates, np.empty(2 * _BY_VOTES, _CANDIDATE)))
        for side in range(component.sides):
            places, floors = cast(pyramid, models, component, side, shortlist, ballot)
            count += _add_roots(pyramid, models, c, side, ballot, places, floors, candidates[count:])
        if c + 1 == len(components) or components[c + 1].model != component.model:
            best = candidates[:count]
            for wanted, moves, share in ((_BY_ROOT, 1, _VOTE_SHARE), (_BY_ANCHORS, len(_PROBES), 0.0)):
                best = best[_highest(best["score"].copy(), wanted)]
                _add_parts(pyramid, models, best, _PROBES[:moves], share)
            taken += _pick(best, thresholds[component.model], peaks, chosen[taken:])
            count = 0
    return chosen[:taken]


@kernel
def _highest(values: Array, wanted: int) -> Array:
    """The ascending indices of about the `wanted` highest values, and no more. Sorting would cost more."""
    low, high = np.float32(np.inf), np.float32(-np.inf)
    for value in values:
        low, high = min(low, value), max(high, value)
    gain = 1023 / (high - low + 1e-12)
    steps, counts = np.empty(len(values), np.uint16), np.zeros(1024, np.int64)
    for i in range(len(values)):
        steps[i] = (values[i] - low) * gain
        counts[steps[i]] += 1
    border, room = 1023, wanted
    while border > 0 and counts[border] <= room:
        room -= counts[border]
        border -= 1
    indices, count = np.empty(len(values) + 1, np.int64), 0
    for i in range(len(values)):
        indices[count] = i
        count += (steps[i] > border) | ((steps[i] == border) & (room > 0))
        room -= steps[i] == border
    return indices[:count]


@kernel
def _add_roots(
    pyramid: Pyramid,
    models: Models,
    c: int,
    side: int,
    ballot: Ballot,
    places: Array,
    floors: float,
    out: Array,
) -> int:
    """Make candidates of the places with most votes, and clear the ballot. Returns how many."""
    component, votes = models.components[c], np.empty(len(places), np.float32)
    for i in range(len(places)):
        votes[i], ballot.total[places[i]] = ballot.total[places[i]], 0
    root, rows = root_filter(models, component, side)[0], component.root_cells // component.cols
    best, cells, levels, first = _highest(votes, _BY_VOTES), pyramid.cells, pyramid.levels, ballot.first
    for n, i in enumerate(best):
        index = pyramid.per_octave
        while first[index + 1] <= places[i]:
            index += 1
        y, x = divmod(places[i] - first[index], ballot.cols[index])
        level, entry = levels[index], out[n]
        entry.component, entry.side, entry.level = c, side, index
        entry.y, entry.x = FIRST_PLACE + y, FIRST_PLACE + x
        start = cell_at(level, entry.y, entry.x)
        product = window_product(cells, start, level.stride, root, rows, component.cols)
        entry.rigid = bias(component, index, pyramid.per_octave) + component.root_scale * product
        entry.votes = votes[i]
        entry.score = entry.rigid + floors + entry.votes
    return len(best)


@kernel
def _add_parts(pyramid: Pyramid, models: Models, candidates: Array, moves: Array, vote_share: float) -> None:
    """Score candidates, which come grouped by component and side, with each part at its best of `moves`."""
    costs, cells, levels = np.empty((2, MOVES), np.float32), pyramid.cells, pyramid.levels
    end = 0
    while end < len(candidates):
        begin, c, side = end, candidates[end].component, int64(candidates[end].side)
        while end < len(candidates) and candidates[end].component == c and candidates[end].side == side:
            candidates[end].score = candidates[end].rigid + vote_share * candidates[end].votes
            end += 1
        component = models.components[c]
        for p, weights in enumerate(part_filters(models, component, side)):
            part = models.parts[component.first_part + p]
            anchor_y, anchor_x = placement(part, component, side, costs)
            for entry in candidates[begin:end]:
                fine, best = levels[entry.level - pyramid.per_octave], -np.inf
                for m in range(len(moves)):
                    dy, dx = moves[m, 0], moves[m, 1]
                    start = cell_at(fine, 2 * entry.y + anchor_y + dy, 2 * entry.x + anchor_x + dx)
                    product = window_product(cells, start, fine.stride, weights, PART_CELLS, PART_CELLS)
                    cost = costs[0, SHIFT_CELLS + dy] + costs[1, SHIFT_CELLS + dx]
                    best = max(best, part.scale * product - cost)
                entry.score += best


@kernel
def _pick(candidates: Array, threshold: float, peaks: int, out: Array) -> int:
    """Take candidates best first, less those that the verifier will reach from one already taken."""
    count = 0
    while len(candidates):
        best = candidates[0]
        for other in candidates:
            best = other if other.score > best.score else best
        if best.score == -np.inf or (count >= peaks and best.score < threshold):
            break
        out[count] = best
        count += 1
        for other in candidates:
            if _are_neighbours(other, best):
                other.score = -np.inf
    return count


@kernel
def _are_neighbours(a: Any, b: Any) -> Any:
    same_map = a.component == b.component and a.side == b.side and a.level == b.level
    return same_map and abs(a.y - b.y) <= 1 and abs(a.x - b.x) <= 1
