"""A linear SVM that is drawn toward given weights, and not toward zero."""

import numpy as np
from scipy.linalg import solve

from sightdb.detect.arrays import Floats

_MAX_STEPS = 12
_STEP_SIZES = (1, 0.6, 0.3, 0.1)


def fit_svm(inputs: Floats, signs: Floats, cost: float, prior: Floats, precision: Floats) -> Floats:
    """Minimise `cost * sum(max(0, 1 - signs * (inputs @ w)) ** 2) + (w - prior) @ precision @ (w - prior)`.

    Each Newton step solves least squares on the inputs within the margin (Keerthi and DeCoste 2005).
    """

    def objective(weights: Floats, scores: Floats) -> float:
        change = weights - prior
        return float(cost * np.square((1 - signs * scores).clip(0)).sum() + change @ precision @ change)

    weights, scores = prior, inputs @ prior
    for _ in range(_MAX_STEPS):
        is_active = signs * scores < 1
        active = inputs[is_active]
        pull = cost * signs[is_active] @ active + precision @ prior
        target = solve(cost * (active.T @ active) + precision, pull, assume_a="pos")
        target_scores = inputs @ target.astype(inputs.dtype)
        if np.array_equal(signs * target_scores < 1, is_active):
            return np.asarray(target)
        steps = [
            (weights + size * (target - weights), scores + size * (target_scores - scores))
            for size in _STEP_SIZES
        ]
        weights, scores = min(steps, key=lambda step: objective(*step))
    return weights
