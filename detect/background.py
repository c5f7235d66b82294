"""Calibrates models that come with no examples, from their scores on background alone."""

import numpy as np

from sightdb.detect.calibration import CALIBRATION, PRIOR
from sightdb.detect.clutter import clutter
from sightdb.detect.detector import detect
from sightdb.detect.exact import ExactProposer
from sightdb.detect.geometry import Array
from sightdb.detect.model import Models
from sightdb.detect.settings import Settings

METHOD = "background tail on synthetic clutter"
_PICTURES = 4
_TAIL = 24


def calibrate(models: Models) -> Array:
    """Fit an exponential to each model's best false alarms. No model's result depends on another's."""
    proposers, everything = [ExactProposer(models)], np.full(models.size, -np.inf)
    levels = Settings().levels_per_octave
    found = np.concatenate(
        [detect(clutter(seed), proposers, everything, levels) for seed in range(_PICTURES)]
    )
    found = found[np.lexsort((-found["score"], found["model"]))]
    calibration = np.empty(models.size, CALIBRATION)
    for model, scores in enumerate(
        np.split(found["score"], np.searchsorted(found["model"], range(1, models.size)))
    ):
        tail = scores[: _TAIL + 1]
        scale = max(float(tail.mean() - tail[-1]), 1e-6)
        calibration[model] = (tail[-1] + scale * np.log(len(tail) / _PICTURES), scale, PRIOR)
    return calibration
