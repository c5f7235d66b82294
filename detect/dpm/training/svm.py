"""The convex step of the latent SVM: positives stay as aligned, and negatives move their parts freely.

A negative's best placement changes with the weights. Unless it is found again and again, the SVM learns that
parts may move for nothing, and scores every new background high.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Floats, Ints
from sightdb.detect.dpm.cells import HYPOTHESIS
from sightdb.detect.dpm.model import FEATURE_GAINS, Component
from sightdb.detect.dpm.pyramid import Pyramid
from sightdb.detect.dpm.quantise import quantise
from sightdb.detect.dpm.training import dual
from sightdb.detect.dpm.training.dual import UNTRIED, Problem, Solution
from sightdb.detect.dpm.training.patches import Patches, PatchLayout, as_filters, as_pyramid, mean_sample
from sightdb.detect.dpm.verify import ANY_SCORE, verify
from sightdb.detect.kernels.channels import CHANNELS

# All were tuned on held-out parts of VOC2007 trainval.
_POSITIVE_COST, _NEGATIVE_COST = 0.003, 0.0015
"""Each component's share multiplies these by three, and a positive stands for its mirror image too."""
_FIRST_STIFFNESS, _MIN_STIFFNESS = 0.04, 0.01
"""Bounds on the cost of a move. Parts that are loose from the start fit noise in the examples."""
_FREE_ROUND = 5
_CUTS = 4
_MIN_SHARE = 0.1
_PASSES = 5
_NEAR = -1.15


class SvmState(NamedTuple):
    """A model, and the samples that it was fitted to, for each component."""

    model: list[Component]
    positives: list[Patches]
    negatives: list[Patches]
    shares: Floats
    """Each component's share of the penalty on the weights."""


def may_switch_components(round_: int) -> bool:
    """Return whether scores compare across components yet, so that an example may move to another."""
    return round_ >= _FREE_ROUND


def fit(start: SvmState, grids: int, round_: int, seed: int) -> SvmState:
    """Solve, and place the negatives' parts again, a few times. Each example is seen on so many `grids`.

    As in voc-release5, only the longest component is penalised, or the one with most examples would
    outscore the rest and take theirs. That is the same as sharing the penalty to make all equally long.
    """
    rng = np.random.default_rng([seed, round_])
    model, positives, _, shares = start
    costs = (_POSITIVE_COST / grids, _NEGATIVE_COST)
    stiffness = max(_MIN_STIFFNESS, _FIRST_STIFFNESS * 0.6**round_)
    samples = zip(model, positives, start.negatives, strict=True)
    problems = [_pose(*of_component, costs, stiffness) for of_component in samples]
    # These are views of the problems' patches, so they follow the duals as those are solved.
    splits = [(problem.patches, int((problem.signs > 0).sum())) for problem in problems]
    positives = [patches.pick(np.s_[:count]) for patches, count in splits]
    negatives = [patches.pick(np.s_[count:]) for patches, count in splits]
    pyramids = [*map(as_pyramid, negatives, model)]
    best = [np.zeros(len(patches.cells)) for patches in negatives]
    for cut in range(_CUTS + 1):
        passes = _PASSES * (2 if cut in (0, _CUTS) else 1)
        solutions = [
            dual.solve(problem._replace(costs=problem.costs / share), passes, rng)
            for problem, share in zip(problems, shares, strict=True)
        ]
        model = [*map(_as_component, model, problems, solutions)]
        if cut < _CUTS:
            for component, patches, pyramid, scores in zip(model, negatives, pyramids, best, strict=True):
                near = np.flatnonzero((scores > _NEAR) | (cut == _CUTS - 1))
                scores[near] = _place_again(component, patches, pyramid, near)
            shares = shares * np.array([np.linalg.norm(solution.weights) + 1e-12 for solution in solutions])
            shares = (shares / shares.sum()).clip(_MIN_SHARE / len(model))
    scored = [
        patches._replace(scores=scores.astype(np.float32))
        for patches, scores in zip(negatives, best, strict=True)
    ]
    return SvmState(model, positives, scored, shares)


def _pose(
    component: Component, positives: Patches, negatives: Patches, costs: tuple[float, float], stiffness: float
) -> Problem:
    """Set up the SVM, centred on the positives' mean: about it, hard negatives are nearly orthogonal."""
    patches = Patches.join([positives, negatives])
    counts = [len(positives.cells), len(negatives.cells)]
    shape = PatchLayout.of(component)
    signs = np.repeat([1.0, -1.0], counts)
    sample_costs = np.repeat(costs, counts) / dual.UNIT**2
    patches.duals[~patches.duals.any(axis=1), 0] = UNTRIED
    centre = np.rint(mean_sample(positives if counts[0] else negatives, shape)).astype(np.int8)
    axis_bounds = [stiffness / dual.QUADRATIC_FEATURE, -np.inf]  # The two biases before them are free.
    lowest = np.array([-np.inf] * 2 + axis_bounds * 2 * len(component.parts))
    return Problem(patches, shape, centre, signs, sample_costs, lowest)


def _as_component(component: Component, problem: Problem, solution: Solution) -> Component:
    weights, extra = solution
    bias = float(dual.BIAS_FEATURE * extra[0] - weights @ problem.centre)
    root, parts = as_filters((weights.reshape(-1, CHANNELS) * FEATURE_GAINS).ravel(), component)
    deformations = extra[2:].reshape(-1, 2, 2) * [dual.QUADRATIC_FEATURE, dual.LINEAR_FEATURE]
    finest = bias + float(dual.FINEST_FEATURE * extra[1])
    return replace(component, root=root, parts=parts, deformations=deformations, bias=(finest, bias))


def _place_again(component: Component, patches: Patches, pyramid: Pyramid, chosen: Ints) -> Floats:
    """Return the chosen patches' best scores. A new margin violation takes the lightest slot."""
    places = np.zeros(len(chosen), HYPOTHESIS)
    places["level"] = pyramid.per_octave + chosen
    placed = verify(pyramid, quantise([[replace(component, bias=(0, 0))]]), places, 0, ANY_SCORE)
    scores: Floats = placed["score"] + np.where(patches.finest[chosen], *component.bias)
    duals, moves = patches.duals, placed["moves"][:, : len(component.parts)]
    duals[duals <= UNTRIED] = 0
    is_cached = ((patches.moves[chosen] == moves[:, None]).all(axis=(2, 3)) & (duals[chosen] > 0)).any(axis=1)
    new = ~is_cached & (scores > -1.02)
    slots = duals[chosen[new]].argmin(axis=1)
    patches.moves[chosen[new], slots] = moves[new]
    duals[chosen[new], slots] = np.maximum(duals[chosen[new], slots], UNTRIED)
    return scores
