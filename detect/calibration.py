"""Calibration: maps a model's scores to confidences that compare across classes.

Background is taken to reach `tail_score` once a frame. With z = (score - tail_score) / tail_scale, it
reaches a lower score exp(-z) times a frame, and a higher one (1 + z / 8)^-8 times: a generalised Pareto tail.
A score's rarity is minus the logarithm of that rate. The log odds that it is right are
`log_odds + slope * rarity`.
"""

import numpy as np

from sightdb.detect.arrays import Bools, Float32s, Float64s, Floats, Records

CALIBRATION = np.dtype([(name, "<f4") for name in ("tail_score", "tail_scale", "log_odds", "slope")])

FOUND_SHARE = 0.12
"""With no examples, the odds at a rarity of 0 are this much of the prior, as on VOC2007 trainval."""

FIRES_ON_EVERYTHING = "fires on everything: it scores background as high as its own objects"
FLAT_SCALE = 1e-5
"""The scale of a tail in which all background scores alike."""

_TAIL_POWER = 8  # Fits the rarest false alarms on held-out photos of VOC2007 trainval.
_PRIOR_STDS = np.array([1.5, 0.3])
"""How far `log_odds` and `slope` are expected to lie from their defaults."""
_MIN_FITTED_RARITY = -1.5


def rarity(calibration: Records, scores: Floats) -> Float64s:
    """Return minus the log of the false alarms per frame at each score, given its CALIBRATION record."""
    z = (scores.astype(np.float64) - calibration["tail_score"]) / calibration["tail_scale"]
    rarities: Float64s = z.clip(None, 0) + _TAIL_POWER * np.log1p(z.clip(0) / _TAIL_POWER)
    return rarities


def confidence(calibration: Records, scores: Floats) -> Float32s:
    """Return the probability that each detection is right, given its CALIBRATION record (or one for all)."""
    log_odds = calibration["log_odds"] + calibration["slope"] * rarity(calibration, scores)
    return _sigmoid(log_odds).astype(np.float32)


def _sigmoid(log_odds: Floats) -> Floats:
    probabilities: Floats = 1 / (1 + np.exp(-log_odds.clip(-80, 80)))
    return probabilities


def score_at_rate(calibration: Records, false_alarms: float) -> Float32s:
    """Return, for each CALIBRATION record, the score that background reaches `false_alarms` times a frame."""
    return _score_at_rarity(calibration, np.full(calibration.shape, -np.log(false_alarms)))


def score_at_confidence(calibration: Records, target: float | Floats) -> Float32s:
    """Return, for each CALIBRATION record, the score whose confidence is `target`."""
    with np.errstate(divide="ignore"):
        log_odds = np.log(target) - np.log1p(-np.float64(target))
    return _score_at_rarity(calibration, (log_odds - calibration["log_odds"]) / calibration["slope"])


def _score_at_rarity(calibration: Records, rarities: Floats) -> Float32s:
    z = np.where(rarities < 0, rarities, _TAIL_POWER * np.expm1(rarities / _TAIL_POWER))
    scores: Floats = calibration["tail_score"] + calibration["tail_scale"] * z
    return scores.astype(np.float32)


def score_of_vote(calibration: Records, relative_votes: Floats) -> Float32s:
    """Return scores for unverified Hough peaks. The class's typical best vote, 1, has a rarity of 0."""
    return _score_at_rarity(calibration, 4 * np.log(relative_votes))


def proposal_thresholds(calibration: Records, thresholds: Floats) -> Floats:
    """Return the lower thresholds that proposers need in order to find all that reaches `thresholds`.

    One above the tail's start is lowered halfway to it, as a proposer's estimates fall further short of a
    strong object's score than of a weak one's.
    """
    lowered: Floats = np.minimum(thresholds, (thresholds + calibration["tail_score"]) / 2)
    return lowered


def fit_odds(
    default: Records, rarities: Floats, is_right: Bools, pictures: int, commonness: float
) -> tuple[float, float]:
    """Fit (log_odds, slope) to held-out detections by logistic regression, with `default` as the prior.

    The class is `commonness` times as frequent in those pictures as its prior says. So are the false alarms
    beyond those of ordinary background: its own parts, and look-alikes that keep it company.
    """
    kept, shift = rarities > _MIN_FITTED_RARITY, np.array([np.log(commonness), 0])
    inputs = np.column_stack([np.ones(kept.sum()), rarities[kept]])
    is_right = is_right[kept]
    wrong_above = (~is_right).sum() - np.searchsorted(np.sort(rarities[kept][~is_right]), rarities[kept])
    ordinary = (pictures * np.exp(-rarities[kept]) / wrong_above.clip(1)).clip(max=1)
    weights = np.where(is_right, 1, ordinary + (1 - ordinary) / max(commonness, 1))
    fitted = prior_mean = np.array([default["log_odds"], default["slope"]]) + shift
    for _ in range(50):
        predicted = _sigmoid(inputs @ fitted)
        gradient = inputs.T @ (weights * (predicted - is_right)) + (fitted - prior_mean) / _PRIOR_STDS**2
        hessian = inputs.T * (weights * predicted * (1 - predicted)) @ inputs + np.diag(_PRIOR_STDS**-2)
        fitted = fitted - np.linalg.solve(hessian, gradient).clip(-0.5, 0.5)
    return float(fitted[0] - shift[0]), max(float(fitted[1]), 0.2)


def diagnose(calibration: Records, example_scores: Floats, false_alarms: float = 1) -> str | None:
    """Return FIRES_ON_EVERYTHING if all background scores alike or hardly an example stands out, or None.

    An example stands out if background reaches its score fewer than `false_alarms` times in a frame.
    """
    stand_out = rarity(calibration, example_scores) > -np.log(false_alarms)
    is_blind = calibration["tail_scale"] <= FLAT_SCALE or 10 * stand_out.sum() < len(stand_out)
    return FIRES_ON_EVERYTHING if is_blind else None
