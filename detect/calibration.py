"""From a model's scores to confidences that compare across classes.

Background is taken to reach `tail_score` once a frame. With z = (score - tail_score) / tail_scale, it
reaches a lower score exp(-z) times a frame, and a higher one (1 + z / 5)^-5 times: a generalised Pareto
tail. True objects are taken to appear `prior` times a frame, and confidence is their share of the two.
"""

import numpy as np

from sightdb.detect.geometry import Array

CALIBRATION = np.dtype([("tail_score", "<f4"), ("tail_scale", "<f4"), ("prior", "<f4")])

PRIOR = 0.05
"""Findable objects of one class in a frame of an ordinary library: about the median class of VOC2007."""

_TAIL_POWER = 5  # An exponential tail gave far too few strong false alarms on VOC2007 trainval.
_FALSE_ALARMS_A_FRAME = 40
_FALSE_ALARMS_A_CLASS = 4


def confidence(calibration: Array, scores: Array) -> Array:
    """Takes a CALIBRATION record for each score."""
    z = (scores.astype(np.float64) - calibration["tail_score"]) / calibration["tail_scale"]
    false_alarms = np.exp(-z.clip(-80, 0)) * (1 + z.clip(0) / _TAIL_POWER) ** -_TAIL_POWER
    chance: Array = calibration["prior"] / (calibration["prior"] + false_alarms)
    return chance.astype(np.float32)


def score_for(calibration: Array, wanted: float) -> Array:
    """Each model's score at the wanted confidence."""
    with np.errstate(divide="ignore"):
        rarity = wanted / (calibration["prior"].astype(np.float64) * (1 - wanted))  # Frames a false alarm.
        z = np.where(rarity < 1, np.log(rarity), _TAIL_POWER * (rarity ** (1 / _TAIL_POWER) - 1))
    scores: Array = calibration["tail_score"] + calibration["tail_scale"] * z
    return scores.astype(np.float32)


def default_floor(classes: int) -> float:
    """The confidence at which so many classes together keep to the budget of false alarms."""
    return PRIOR / (PRIOR + min(_FALSE_ALARMS_A_CLASS, _FALSE_ALARMS_A_FRAME / classes))
