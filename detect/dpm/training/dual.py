"""A linear SVM over patches, by descent in the dual. A patch's placements share one slack (Ramanan 2013)."""

from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import AnyDtype, Bools, Float32s, Float64s, Int8s, Ints
from sightdb.detect.dpm.model import FEATURE_GAINS
from sightdb.detect.dpm.training.patches import SLOTS, Patches, PatchLayout, load_sample
from sightdb.detect.kernels.jit import kernel

UNIT = float(FEATURE_GAINS[0])
"""The integer for a feature of 1."""
BIAS_FEATURE, FINEST_FEATURE, QUADRATIC_FEATURE, LINEAR_FEATURE = 3 * UNIT, UNIT, 0.3 * UNIT, 0.03 * UNIT
"""The features after the cells: a constant, the finest octave, and -d^2 and -d for each move.

The last is small, or parts would come to rest far from their anchors, where no proposer looks for them.
"""

UNTRIED = 1e-30
"""The dual of a placement that has yet to be tried. One of 0 is not looked at."""

_LANES = 256


class Problem(NamedTuple):
    """Minimise |w|^2 / 2 + the sum of costs * max(0, 1 - signs * score), at each patch's worst placement."""

    patches: Patches
    shape: PatchLayout
    centre: Int8s
    """int8: what is taken from every sample."""
    signs: Float64s
    costs: Float64s
    lower_bounds: Float64s
    """Bounds on the weights that follow those of the cells."""


class Solution(NamedTuple):
    """The weights of the cells, and those of the bias and deformation features."""

    weights: Float32s
    extra_weights: Float64s


def solve(problem: Problem, passes: int, rng: np.random.Generator) -> Solution:
    """Improve the patches' duals in place, leave their scores there too, and return the weights."""
    duals, scores = problem.patches.duals, problem.patches.scores
    duals /= np.maximum(1, duals.sum(axis=1) / problem.costs)[:, None]
    weights = np.zeros(problem.shape.weights, np.float32)
    unbounded = np.zeros(len(problem.lower_bounds))
    _start(problem, weights, unbounded)
    order = np.flatnonzero(duals.any(axis=1))
    for _ in range(passes):
        settled = _pass(problem, rng.permutation(order), weights, unbounded)
        order = order[~settled[order] | (np.abs(problem.signs * scores - 1)[order] < 0.1)]
    return Solution(weights, np.maximum(unbounded, problem.lower_bounds))


@kernel
def _load(problem: Problem, i: int, slot: int, cells: Int8s, extra: Float64s) -> None:
    moves = problem.patches.moves[i, slot]
    load_sample(problem.patches.cells[i], moves, problem.shape, problem.centre, cells)
    extra[0], extra[1] = BIAS_FEATURE, FINEST_FEATURE * problem.patches.finest[i]
    for j, move in enumerate(moves.ravel()):
        extra[2 + 2 * j] = -QUADRATIC_FEATURE * move * move
        extra[3 + 2 * j] = -LINEAR_FEATURE * move


@kernel
def _start(problem: Problem, weights: Float32s, unbounded: Float64s) -> None:
    """Add up the weights that the duals stand for."""
    cells = np.empty(len(weights), np.int8)
    extra = np.empty(len(unbounded))
    duals = problem.patches.duals
    for i in range(len(duals)):
        for slot in range(SLOTS):
            if duals[i, slot] > UNTRIED:
                _load(problem, i, slot, cells, extra)
                _add(cells, extra, duals[i, slot] * problem.signs[i], weights, unbounded)


@kernel
def _pass(problem: Problem, order: Ints, weights: Float32s, unbounded: Float64s) -> Bools:
    """Move each patch's weight from its least violated placement to its most. Flag those with none to move.

    What is left of a patch's cost lies in one more slot, of no features and no violation.
    """
    cells = np.zeros((SLOTS + 1, len(weights)), np.int8)
    extra = np.zeros((SLOTS + 1, len(unbounded)))
    change, extra_change = np.empty(len(weights), np.int8), np.empty(len(unbounded))
    lanes = np.empty(_LANES, np.float32)
    losses = np.zeros(SLOTS + 1)
    settled = np.ones(len(problem.signs), np.bool_)
    for i in order:
        duals, unspent = problem.patches.duals[i], problem.costs[i]
        up = down = worst = -1
        for slot in range(SLOTS):
            if duals[slot] > 0:
                _load(problem, i, slot, cells[slot], extra[slot])
                score = _product(cells[slot], weights, lanes)
                for e in range(len(unbounded)):
                    score += extra[slot, e] * max(unbounded[e], problem.lower_bounds[e])
                losses[slot], unspent = 1 - problem.signs[i] * score, unspent - duals[slot]
                worst = slot if worst < 0 or losses[slot] > losses[worst] else worst
                down = slot if duals[slot] > UNTRIED and (down < 0 or losses[slot] < losses[down]) else down
        problem.patches.scores[i] = problem.signs[i] * (1 - losses[worst])
        up = worst if losses[worst] > 0 else SLOTS
        if down < 0 or (unspent > 1e-6 * problem.costs[i] and losses[down] > 0):
            down = SLOTS
        if up == down:
            continue
        more, less, settled[i] = cells[up], cells[down], False
        for d in range(len(change)):
            change[d] = more[d] - less[d]
        square = _product(change, change, lanes) + 1
        for e in range(len(unbounded)):
            extra_change[e] = extra[up, e] - extra[down, e]
            square += extra_change[e] ** 2
        step = min((losses[up] - losses[down]) / square, unspent if down == SLOTS else duals[down])
        _add(change, extra_change, step * problem.signs[i], weights, unbounded)
        if up < SLOTS:
            duals[up] += step
        if down < SLOTS:
            duals[down] = max(duals[down] - step, UNTRIED)
    return settled


@kernel
def _add(cells: Int8s, extra: Float64s, step: float, weights: Float32s, unbounded: Float64s) -> None:
    step32 = np.float32(step)
    for d in range(len(cells)):
        weights[d] += step32 * np.float32(cells[d])
    for e in range(len(extra)):
        unbounded[e] += step * extra[e]


@kernel
def _product(cells: Int8s, weights: AnyDtype, lanes: Float32s) -> float:
    """Return a dot product. Summing in lanes lets the loop be vectorised without reordering any float."""
    lanes[:] = 0
    for first in range(0, len(cells), _LANES):
        left, right = cells[first:], weights[first:]
        for i in range(min(_LANES, len(left))):
            lanes[i] += np.float32(left[i]) * np.float32(right[i])
    total = 0.0
    for value in lanes:
        total += value
    return total
