"""The convex step of the latent SVM: positives stay as aligned, and negatives move their parts freely.

A negative's best placement changes with the weights. Unless it is found again and again, the SVM learns that
parts may move for nothing, and scores every new background high.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.cells import HYPOTHESIS
from sightdb.detect.dpm.model import FEATURE_GAINS, Component
from sightdb.detect.dpm.pyramid import Pyramid
from sightdb.detect.dpm.quantise import quantise
from sightdb.detect.dpm.training import dual
from sightdb.detect.dpm.training.dual import OPEN, Problem, Solution
from sightdb.detect.dpm.training.patches import Patches, Shape, as_filters, as_pyramid, mean_sample
from sightdb.detect.dpm.verify import ANY_SCORE, verify
from sightdb.detect.kernels.channels import CHANNELS

# All were tuned on held-out parts of VOC2007 trainval.
_POSITIVE_COST, _NEGATIVE_COST = 0.003, 0.0015
"""Each component's share multiplies these by three, and a positive stands for its mirror image too."""
_FIRST_STIFFNESS, _LEAST_STIFFNESS = 0.04, 0.01
"""Bounds on the cost of a move. Parts that are loose from the start fit noise in the examples."""
_FREE_ROUND = 5
_CUTS = 4
_LEAST_SHARE = 0.1
_PASSES = 5
_NEAR = -1.15


class SvmState(NamedTuple):
    model: list[Component]
    positives: list[Patches]
    negatives: list[Patches]
    shares: Array
    """Each component's share of the penalty on the weights."""


def may_switch_components(round_: int) -> bool:
    """Whether scores compare across components yet, so that an example may leave that of its aspect."""
    return round_ >= _FREE_ROUND


def fit(start: SvmState, grids: int, round_: int, seed: int) -> SvmState:
    """Solve, and place the negatives' parts again, a few times. Each example is seen on so many `grids`.

    As in voc-release5, only the longest component is penalised, or the one with most examples would
    outscore the rest and take theirs. That is the same as sharing the penalty to make all equally long.
    """
    rng = np.random.default_rng([seed, round_])
    model, positives, _, shares = start
    costs = (_POSITIVE_COST / grids, _NEGATIVE_COST)
    least = max(_LEAST_STIFFNESS, _FIRST_STIFFNESS * 0.6**round_)
    problems = [_pose(*own, costs, least) for own in zip(model, positives, start.negatives, strict=True)]
    negatives = [
        problem.patches.pick(np.s_[len(own.cells) :])
        for problem, own in zip(problems, positives, strict=True)
    ]
    pyramids = [*map(as_pyramid, negatives, model)]
    best = [np.zeros(len(own.cells)) for own in negatives]
    for cut in range(_CUTS + 1):
        passes = _PASSES * (2 if cut in (0, _CUTS) else 1)
        solutions = [
            dual.solve(problem._replace(costs=problem.costs / share), passes, rng)
            for problem, share in zip(problems, shares, strict=True)
        ]
        model = [*map(_as_component, model, problems, solutions)]
        if cut < _CUTS:
            for component, own, pyramid, scores in zip(model, negatives, pyramids, best, strict=True):
                near = np.flatnonzero((scores > _NEAR) | (cut == _CUTS - 1))
                scores[near] = _place_again(component, own, pyramid, near)
            shares = shares * np.array([np.linalg.norm(solution.weights) + 1e-12 for solution in solutions])
            shares = (shares / shares.sum()).clip(_LEAST_SHARE / len(model))
    scored = [
        own._replace(scores=scores.astype(np.float32)) for own, scores in zip(negatives, best, strict=True)
    ]
    solved = [
        problem.patches.pick(np.s_[: len(own.cells)])
        for problem, own in zip(problems, positives, strict=True)
    ]
    return SvmState(model, solved, scored, shares)


def _pose(
    component: Component, positives: Patches, negatives: Patches, costs: tuple[float, float], least: float
) -> Problem:
    """Hard negatives resemble the positives, so about their mean the samples are nearly orthogonal."""
    patches = Patches.join([positives, negatives])
    counts = [len(positives.cells), len(negatives.cells)]
    shape = Shape.of(component)
    signs = np.repeat([1.0, -1.0], counts)
    own_costs = np.repeat(costs, counts) / dual.UNIT**2
    patches.duals[~patches.duals.any(axis=1), 0] = OPEN
    centre = np.rint(mean_sample(positives if counts[0] else negatives, shape)).astype(np.int8)
    lowest = np.array([-np.inf] * 2 + [least / dual.BEND_FEATURE, -np.inf] * 2 * len(component.parts))
    return Problem(patches, shape, centre, signs, own_costs, lowest)


def _as_component(component: Component, problem: Problem, solution: Solution) -> Component:
    weights, extra = solution
    bias = float(dual.BIAS_FEATURE * extra[0] - weights @ problem.centre)
    root, parts = as_filters((weights.reshape(-1, CHANNELS) * FEATURE_GAINS).ravel(), component)
    deformations = extra[2:].reshape(-1, 2, 2) * [dual.BEND_FEATURE, dual.LEAN_FEATURE]
    finest = bias + float(dual.FINEST_FEATURE * extra[1])
    return replace(component, root=root, parts=parts, deformations=deformations, bias=(finest, bias))


def _place_again(component: Component, patches: Patches, pyramid: Pyramid, chosen: Array) -> Array:
    """The chosen patches' best scores. A placement that breaks the margin anew takes the lightest slot."""
    places = np.zeros(len(chosen), HYPOTHESIS)
    places["level"] = pyramid.per_octave + chosen
    placed = verify(pyramid, quantise([[replace(component, bias=(0, 0))]]), places, 0, ANY_SCORE)
    scores: Array = placed["score"] + np.where(patches.finest[chosen], *component.bias)
    duals, moves = patches.duals, placed["moves"][:, : len(component.parts)]
    duals[duals <= OPEN] = 0
    known = ((patches.moves[chosen] == moves[:, None]).all(axis=(2, 3)) & (duals[chosen] > 0)).any(axis=1)
    new = ~known & (scores > -1.02)
    slots = duals[chosen[new]].argmin(axis=1)
    patches.moves[chosen[new], slots] = moves[new]
    duals[chosen[new], slots] = np.maximum(duals[chosen[new], slots], OPEN)
    return scores
