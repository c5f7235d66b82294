"""From a model's scores to confidences that compare across classes.

Background is taken to reach score s about `exp((tail_score - s) / tail_scale)` times a frame, and true
objects `prior` times. Confidence is the objects' share of the two.
"""

import numpy as np

from sightdb.detect.geometry import Array

CALIBRATION = np.dtype([("tail_score", "<f4"), ("tail_scale", "<f4"), ("prior", "<f4")])

PRIOR = 0.05
"""Findable objects of one class in a frame of an ordinary library: about the median class of VOC2007."""

_FALSE_ALARMS_A_FRAME = 40
_FALSE_ALARMS_A_CLASS = 4


def confidence(calibration: Array, scores: Array) -> Array:
    """Takes a CALIBRATION record for each score."""
    log_odds = (scores - calibration["tail_score"]) / calibration["tail_scale"] + np.log(calibration["prior"])
    chance: Array = np.exp(-np.logaddexp(0, -log_odds.astype(np.float64))).astype(np.float32)
    return chance


def score_for(calibration: Array, wanted: float) -> Array:
    """Each model's score at the wanted confidence."""
    with np.errstate(divide="ignore"):
        log_odds = np.log(wanted) - np.log1p(-wanted)
    scores: Array = calibration["tail_score"] + calibration["tail_scale"] * (
        log_odds - np.log(calibration["prior"])
    )
    return scores.astype(np.float32)


def default_floor(classes: int) -> float:
    """The confidence at which so many classes together keep to the budget of false alarms."""
    return PRIOR / (PRIOR + min(_FALSE_ALARMS_A_CLASS, _FALSE_ALARMS_A_FRAME / classes))
