"""From a shortlist of (window, part) pairs to hypotheses: part hits vote for their root.

A part's score is known only where it was shortlisted; elsewhere a floor stands in for it. Dean et al. stop
at the peaks of the vote. Here the exact root filter ranks the best places again before they are verified.
"""

from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.geometry import CHANNELS, FIRST_PLACE, PART_CELLS, SHIFT_CELLS, Array
from sightdb.detect.jit import kernel
from sightdb.detect.model import Models
from sightdb.detect.products import part_filters, placement, root_filter, window_product
from sightdb.detect.proposer import HYPOTHESIS
from sightdb.detect.pyramid import Pyramid, bias, root_places

WINDOW = np.dtype([("level", "i2"), ("y", "i2"), ("x", "i2")])

_FLOOR_DEVIATIONS = 1.0
_RERANKED_PLACES = 1000
_SURE_MARGIN = 0.0
_MOST_PEAKS = 400


class Shortlist(NamedTuple):
    """Side s of part p was hit at `windows[starts[2p + s] : starts[2p + s + 1]]`."""

    windows: Array
    starts: Array


class _Ballot(NamedTuple):
    """Votes for one side of one component, over the root places of all levels."""

    first: Array
    """The number of each level's first place."""
    cols: Array
    total: Array
    own: Array
    """The best vote of the part named in `voter`."""
    voter: Array
    touched: Array


@kernel
def group_by_part(pairs: Array, windows: Array, sides: int) -> Shortlist:
    """Sort (index into `windows`, side of a part) pairs into a shortlist."""
    starts = np.zeros(sides + 2, np.int64)
    for i in range(len(pairs)):
        starts[pairs[i, 1] + 2] += 1
    starts = np.cumsum(starts)
    grouped = np.empty(starts[-1], WINDOW)
    for i in range(len(pairs)):
        grouped[starts[pairs[i, 1] + 1]] = windows[pairs[i, 0]]
        starts[pairs[i, 1] + 1] += 1
    return Shortlist(grouped, starts[:-1])


@kernel
def vote(pyramid: Pyramid, models: Models, shortlist: Shortlist, thresholds: Array, peaks: int) -> Array:
    """Each model's best `peaks` places, and any others whose estimate already reaches its threshold."""
    first = np.zeros(len(pyramid.levels) + 1, np.int64)
    cols = np.zeros(len(pyramid.levels), np.int64)
    for index in range(pyramid.per_octave, len(pyramid.levels)):
        cols[index] = pyramid.levels[index].cols + 2 * (1 - FIRST_PLACE)
        first[index + 1] = first[index] + cols[index] * (pyramid.levels[index].rows + 2 * (1 - FIRST_PLACE))
    size = first[-1]
    total, own = np.zeros(size, np.float32), np.zeros(size, np.float32)
    ballot = _Ballot(first, cols, total, own, np.full(size, -1, np.int32), np.empty(size + 1, np.int64))

    chosen, count = np.empty(0, HYPOTHESIS), 0
    ranked = np.empty(0, HYPOTHESIS)
    for c in range(len(models.components)):
        component = models.components[c]
        if thresholds[component.model] == np.inf:
            continue
        for side in range(component.sides):
            touched, floors = _cast(pyramid, models, component, side, shortlist, ballot)
            ranked = np.concatenate((ranked, _rerank(pyramid, models, c, side, ballot, touched, floors)))
        if c + 1 == len(models.components) or models.components[c + 1].model != component.model:
            best = _pick(ranked, thresholds[component.model], peaks)
            if count + len(best) > len(chosen):
                chosen = np.concatenate((chosen[:count], np.empty(count + len(best), HYPOTHESIS)))
            for place in best:
                chosen[count] = place
                count += 1
            ranked = ranked[:0]
    return chosen[:count]


@kernel
def _cast(
    pyramid: Pyramid, models: Models, component: Any, side: int, shortlist: Shortlist, ballot: _Ballot
) -> tuple[int, float]:
    """Let each part vote. Return how many places got a vote, and the sum of the parts' floors."""
    filters, costs = part_filters(models, component, side), np.empty((2, 2 * SHIFT_CELLS + 1), np.float32)
    touched, floors = 0, 0.0
    for p in range(component.parts):
        part, voter = models.parts[component.first_part + p], 2 * (component.first_part + p) + side
        hits, weights = shortlist.windows[shortlist.starts[voter] : shortlist.starts[voter + 1]], filters[p]
        if len(hits) == 0:
            continue
        scores = np.empty(len(hits), np.float32)
        for i, hit in enumerate(hits):
            fine = pyramid.levels[hit.level]
            start = fine.origin + hit.y * fine.stride + hit.x
            scores[i] = part.scale * window_product(
                pyramid.cells, start, fine.stride, weights, PART_CELLS, PART_CELLS
            )
        floor = np.float32(scores.mean() + _FLOOR_DEVIATIONS * scores.std())
        floors += floor
        anchor_y, anchor_x = placement(part, component, side, costs)
        for i, hit in enumerate(hits):
            if scores[i] <= floor:
                continue
            index = hit.level + pyramid.per_octave
            rows, cols = root_places(pyramid.levels[index], component)
            # The move that takes this part from a root at FIRST_PLACE to the hit, as an index into costs.
            down, right = (
                hit.y - anchor_y - 2 * FIRST_PLACE + SHIFT_CELLS,
                hit.x - anchor_x - 2 * FIRST_PLACE + SHIFT_CELLS,
            )
            for y in range(max(0, (down + 1) // 2 - SHIFT_CELLS), min(rows, down // 2 + 1)):
                gain = scores[i] - floor - costs[0, down - 2 * y]
                for x in range(max(0, (right + 1) // 2 - SHIFT_CELLS), min(cols, right // 2 + 1)):
                    place = np.uint64(ballot.first[index] + y * ballot.cols[index] + x)
                    before = ballot.own[place] * np.float32(ballot.voter[place] == voter)
                    now = max(before, gain - costs[1, right - 2 * x])
                    ballot.touched[touched] = place
                    touched += (ballot.total[place] == 0) & (now > 0)
                    ballot.total[place] += now - before
                    ballot.own[place], ballot.voter[place] = now, voter
    return touched, floors


@kernel
def _rerank(
    pyramid: Pyramid, models: Models, c: int, side: int, ballot: _Ballot, touched: int, floors: float
) -> Array:
    """Estimate the scores of the places with most votes, and clear the ballot."""
    component, places = models.components[c], ballot.touched[:touched]
    votes = ballot.total[places]
    least = _cutoff(votes, _RERANKED_PLACES)
    root = root_filter(models, component, side)[0]
    ranked, count = np.empty(touched, HYPOTHESIS), 0
    for i, place in enumerate(places):
        ballot.total[place] = 0
        if votes[i] >= least:
            index = pyramid.per_octave
            while ballot.first[index + 1] <= place:
                index += 1
            y, x = divmod(place - ballot.first[index], ballot.cols[index])
            level, entry = pyramid.levels[index], ranked[count]
            entry.component, entry.side, entry.level, entry.y, entry.x = (
                c,
                side,
                index,
                y + FIRST_PLACE,
                x + FIRST_PLACE,
            )
            start, rows = (
                level.origin + entry.y * level.stride + entry.x,
                component.root_cells // component.cols,
            )
            product = window_product(pyramid.cells, start, level.stride, root, rows, component.cols)
            entry.score = bias(pyramid, index, component) + component.root_scale * product + floors + votes[i]
            count += 1
    return ranked[:count]


@kernel
def _cutoff(values: Array, wanted: int) -> float:
    """A value that about `wanted` of these reach, from a histogram, which costs far less than sorting."""
    if len(values) <= wanted:
        return -np.inf
    low, high = values.min(), values.max()
    width = (high - low) / 255 + 1e-12
    counts = np.zeros(256, np.int64)
    for value in values:
        counts[np.uint8((value - low) / width)] += 1
    step, reached = 255, counts[255]
    while reached < wanted:
        step -= 1
        reached += counts[step]
    return low + step * width


@kernel
def _pick(ranked: Array, threshold: float, peaks: int) -> Array:
    """Take places best first, passing over those that the verifier will reach from one already taken."""
    picked, count = np.empty(max(peaks, _MOST_PEAKS), HYPOTHESIS), 0
    scores = ranked.score.copy()
    while count < len(picked) and len(scores):
        best = ranked[np.argmax(scores)]
        if scores.max() == -np.inf or (count >= peaks and best.score < threshold + _SURE_MARGIN):
            break
        picked[count] = best
        count += 1
        for i, other in enumerate(ranked):
            if (
                other.component == best.component
                and other.side == best.side
                and other.level == best.level
                and abs(other.y - best.y) <= 1
                and abs(other.x - best.x) <= 1
            ):
                scores[i] = -np.inf
    return picked[:count]
