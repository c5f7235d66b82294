"""From votes to the few peaks that are verified.

Dean et al. report the peaks of the vote as they are. Votes only estimate an object's parts, though, and know
nothing of its root, so the best places are narrowed down by ever dearer estimates of their score:

1. the votes;
2. the votes and the exact root;
3. the root, each part at its anchor, and some of the votes;
4. the root, and each part at the best of nine of its 81 moves.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from sightdb.detect.exact import MODELS_AT_ONCE, ExactProposer
from sightdb.detect.geometry import MOVES, PART_CELLS, SHIFT_CELLS, Array
from sightdb.detect.jit import kernel
from sightdb.detect.model import Models
from sightdb.detect.products import part_filters, placement, root_filter, window_product
from sightdb.detect.proposer import HYPOTHESIS
from sightdb.detect.pyramid import Pyramid, bias, cell_at

CANDIDATE = np.dtype([*HYPOTHESIS.descr, ("votes", "f4"), ("rigid", "f4")])
"""A voter sets `score` to its estimate of the parts' sum; `votes` is what this place has over others.

`rigid` will hold the bias and the root's score.
"""

_PROBES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1), (-1, 2), (1, -2), (-2, -1), (2, 1)])


class Funnel(NamedTuple):
    """How many of a model's places pass each step, and the share of the votes that counts in the third."""

    by_root: int
    by_anchors: int
    peaks: int
    most_peaks: int
    """With those whose estimate already reaches the threshold."""
    vote_share: float


def find_peaks(
    pyramid: Pyramid, models: Models, vote: Callable[[Array], Array], thresholds: Array, funnel: Funnel
) -> Array:
    """Each model's best few places, and any others whose estimate already reaches its threshold.

    `vote` takes the indices of some models' components, and returns their CANDIDATE records.
    """
    # A component with no parts can get no vote, so its model is scanned instead.
    owners, rigid = models.components["model"], np.zeros(len(thresholds), bool)
    rigid[owners[models.components["parts"] == 0]] = True
    found = [ExactProposer(models).propose(pyramid, np.where(rigid, thresholds, np.inf))]
    wanted = np.flatnonzero(~rigid & (thresholds < np.inf))
    for first in range(0, len(wanted), MODELS_AT_ONCE):
        candidates = vote(np.flatnonzero(np.isin(owners, wanted[first : first + MODELS_AT_ONCE])))
        peaks = _narrow(pyramid, models, candidates, thresholds, funnel)
        found.append(peaks[list(HYPOTHESIS.names or ())].astype(HYPOTHESIS))
    return np.concatenate(found)


@kernel
def _narrow(pyramid: Pyramid, models: Models, candidates: Array, thresholds: Array, funnel: Funnel) -> Array:
    """Candidates come grouped by component and side."""
    _add_roots(pyramid, models, candidates)
    chosen, taken, end = np.empty(len(candidates), CANDIDATE), 0, 0
    while end < len(candidates):
        begin, model = end, models.components[candidates[end].component].model
        while end < len(candidates) and models.components[candidates[end].component].model == model:
            end += 1
        best = candidates[begin:end]
        for wanted, moves, share in (
            (funnel.by_root, 1, funnel.vote_share),
            (funnel.by_anchors, len(_PROBES), 0.0),
        ):
            best = best[highest(best["score"].copy(), wanted)]
            _add_parts(pyramid, models, best, _PROBES[:moves], share)
        taken += _pick(best, thresholds[model], funnel, chosen[taken:])
    return chosen[:taken]


@kernel
def highest(values: Array, wanted: int) -> Array:
    """The ascending indices of about the `wanted` highest values, and no more. Sorting would cost more."""
    low, high = np.float32(np.inf), np.float32(-np.inf)
    for value in values:
        low, high = min(low, value), max(high, value)
    gain = 1023 / (high - low + 1e-12)
    steps, counts = np.empty(len(values), np.uint16), np.zeros(1024, np.int64)
    for i in range(len(values)):
        steps[i] = min(np.uint16((values[i] - low) * gain), np.uint16(1023))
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
def _side_end(candidates: Array, begin: int) -> int:
    """Where the candidates of one side of a component end."""
    first, end = candidates[begin], begin
    while (
        end < len(candidates)
        and candidates[end].component == first.component
        and candidates[end].side == first.side
    ):
        end += 1
    return end


@kernel
def _add_roots(pyramid: Pyramid, models: Models, candidates: Array) -> None:
    cells, levels, end = pyramid.cells, pyramid.levels, int64(0)
    while end < len(candidates):
        begin, end = end, _side_end(candidates, end)
        component = models.components[candidates[begin].component]
        root = root_filter(models, component, int64(candidates[begin].side))[0]
        rows = component.root_cells // component.cols
        for entry in candidates[begin:end]:
            level = levels[entry.level]
            start = cell_at(level, entry.y, entry.x)
            product = window_product(cells, start, level.stride, root, rows, component.cols)
            entry.rigid = (
                bias(component, int64(entry.level), pyramid.per_octave) + component.root_scale * product
            )
            entry.score += entry.rigid


@kernel
def _add_parts(pyramid: Pyramid, models: Models, candidates: Array, moves: Array, vote_share: float) -> None:
    """Score candidates with each part at its best of `moves`."""
    costs, cells, levels = np.empty((2, MOVES), np.float32), pyramid.cells, pyramid.levels
    for entry in candidates:
        entry.score = entry.rigid + vote_share * entry.votes
    end = int64(0)
    while end < len(candidates):
        begin, end = end, _side_end(candidates, end)
        component, side = models.components[candidates[begin].component], int64(candidates[begin].side)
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
def _pick(candidates: Array, threshold: float, funnel: Funnel, out: Array) -> int:
    """Take candidates best first, less those that the verifier will reach from one already taken."""
    count = 0
    while len(candidates) and count < funnel.most_peaks:
        best = candidates[0]
        for other in candidates:
            best = other if other.score > best.score else best
        if not best.score > -np.inf or (count >= funnel.peaks and best.score < threshold):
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
