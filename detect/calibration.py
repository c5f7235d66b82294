"""From a model's scores to confidences that compare across classes.

Background is taken to reach `tail_score` once a frame. With z = (score - tail_score) / tail_scale, it
reaches a lower score exp(-z) times a frame, and a higher one (1 + z / 8)^-8 times: a generalised Pareto tail.
A score's rarity is minus the logarithm of that rate. The log odds that it is right are
`log_odds + slope * rarity`.
"""

import numpy as np

from sightdb.detect.arrays import Array

CALIBRATION = np.dtype([(name, "<f4") for name in ("tail_score", "tail_scale", "log_odds", "slope")])

FOUND_SHARE = 0.12
"""With no examples, the odds at a rarity of 0 are this much of the prior, as on VOC2007 trainval."""

FIRES_ON_EVERYTHING = "fires on everything: it scores background as high as its own objects"
FLAT_SCALE = 1e-5
"""The scale of a tail in which all background scores alike."""

_TAIL_POWER = 8  # Fits the rarest false alarms on held-out photos of VOC2007 trainval.
_SPREADS = np.array([1.5, 0.3])
"""How far `log_odds` and `slope` are expected to lie from their defaults."""
_FITTED_RARITY = -1.5


def rarity(calibration: Array, scores: Array) -> Array:
    """Takes a CALIBRATION record for each score, or one for all."""
    z = (scores.astype(np.float64) - calibration["tail_score"]) / calibration["tail_scale"]
    rarities: Array = z.clip(None, 0) + _TAIL_POWER * np.log1p(z.clip(0) / _TAIL_POWER)
    return rarities


def confidence(calibration: Array, scores: Array) -> Array:
    return _chance(calibration["log_odds"] + calibration["slope"] * rarity(calibration, scores)).astype(
        np.float32
    )


def _chance(log_odds: Array) -> Array:
    chance: Array = 1 / (1 + np.exp(-log_odds.clip(-80, 80)))
    return chance


def score_at_rate(calibration: Array, false_alarms: float) -> Array:
    """Each model's score that background reaches so many times a frame."""
    return _score(calibration, np.full(calibration.shape, -np.log(false_alarms)))


def score_at_confidence(calibration: Array, wanted: float | Array) -> Array:
    """Each model's score at the wanted confidence."""
    with np.errstate(divide="ignore"):
        log_odds = np.log(wanted) - np.log1p(-np.float64(wanted))
    return _score(calibration, (log_odds - calibration["log_odds"]) / calibration["slope"])


def _score(calibration: Array, rarities: Array) -> Array:
    z = np.where(rarities < 0, rarities, _TAIL_POWER * np.expm1(rarities / _TAIL_POWER))
    scores: Array = calibration["tail_score"] + calibration["tail_scale"] * z
    return scores.astype(np.float32)


def score_of_vote(calibration: Array, shares: Array) -> Array:
    """For Hough peaks that are not verified: with its class's usual best vote, one has a rarity of 0."""
    return _score(calibration, 4 * np.log(shares))


def proposal_thresholds(calibration: Array, thresholds: Array) -> Array:
    """What to search for to find all that reaches `thresholds`: above the tail's start, halfway down to it.

    A proposer's estimates fall further short of a strong object's score than of a weak one's.
    """
    lowered: Array = np.minimum(thresholds, (thresholds + calibration["tail_score"]) / 2)
    return lowered


def fit_odds(
    default: Array, rarities: Array, right: Array, pictures: int, commonness: float
) -> tuple[float, float]:
    """Logistic regression on held-out detections, drawn toward the default `log_odds` and `slope`.

    The class is `commonness` times as frequent in those pictures as its prior says. So are the false alarms
    beyond those of ordinary background: its own parts, and look-alikes that keep it company.
    """
    kept, shift = rarities > _FITTED_RARITY, np.array([np.log(commonness), 0])
    inputs = np.column_stack([np.ones(kept.sum()), rarities[kept]])
    right = right[kept]
    wrong_above = (~right).sum() - np.searchsorted(np.sort(rarities[kept][~right]), rarities[kept])
    ordinary = (pictures * np.exp(-rarities[kept]) / wrong_above.clip(1)).clip(max=1)
    weights = np.where(right, 1, ordinary + (1 - ordinary) / max(commonness, 1))
    fitted = expected = np.array([default["log_odds"], default["slope"]]) + shift
    for _ in range(50):
        chances = _chance(inputs @ fitted)
        gradient = inputs.T @ (weights * (chances - right)) + (fitted - expected) / _SPREADS**2
        curvature = inputs.T * (weights * chances * (1 - chances)) @ inputs + np.diag(_SPREADS**-2)
        fitted = fitted - np.linalg.solve(curvature, gradient).clip(-0.5, 0.5)
    return float(fitted[0] - shift[0]), max(float(fitted[1]), 0.2)


def diagnose(calibration: Array, example_scores: Array, false_alarms: float = 1) -> str | None:
    """What is wrong with a model, if all background scores alike or hardly an example stands out from it.

    An example stands out if background reaches its score fewer than `false_alarms` times in a frame.
    """
    stand_out = rarity(calibration, example_scores) > -np.log(false_alarms)
    is_blind = calibration["tail_scale"] <= FLAT_SCALE or 10 * stand_out.sum() < len(stand_out)
    return FIRES_ON_EVERYTHING if is_blind else None
