"""Calibrates models from their scores on background alone."""

import functools

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.calibration import CALIBRATION, FLAT_SCALE, FOUND_SHARE
from sightdb.detect.dpm.clutter import clutter
from sightdb.detect.dpm.model import Models
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.proposers.sketch.cascade import CascadeBudget, best_of
from sightdb.detect.dpm.proposers.sketch.proposer import SketchProposer
from sightdb.detect.dpm.pyramid import build_pyramid
from sightdb.detect.dpm.suppress import suppress
from sightdb.detect.dpm.verify import verify
from sightdb.detect.settings import Settings

METHOD = "background tail on synthetic clutter"


_PICTURES = 8
_TAIL, _VERIFIED = 20, 28
_BUDGET = CascadeBudget(300, 1.0, 12)


@functools.cache
def _backgrounds() -> list[Scene]:
    return [Scene(build_pyramid(clutter(seed), Settings().levels_per_octave)) for seed in range(_PICTURES)]


def calibrate(models: Models, prior: float) -> Array:
    """Fit an exponential to each model's best false alarms. No model's result depends on another's."""
    proposer = SketchProposer.of(models, _BUDGET)
    anything = np.full(models.size, -np.inf, np.float32)
    scenes, owner_of = _backgrounds(), models.components["model"]
    guesses = [suppress(scene.pyramid, models, proposer.propose(scene, anything)) for scene in scenes]
    every = np.concatenate(guesses)
    flags = np.split(
        best_of(every["score"], owner_of[every["component"]], _VERIFIED), np.cumsum([*map(len, guesses)])
    )
    found = np.concatenate(
        [
            verify(scene.pyramid, models, own[best], 0, anything)
            for scene, own, best in zip(scenes, guesses, flags, strict=False)
        ]
    )
    owners = owner_of[found["component"]]
    order = np.lexsort((-found["score"], owners))
    calibration = np.empty(models.size, CALIBRATION)
    for model, scores in enumerate(
        np.split(found["score"][order], np.searchsorted(owners[order], range(1, models.size)))
    ):
        tail = scores[: _TAIL + 1] if len(scores) else np.zeros(1)
        scale = max(float(tail.mean() - tail[-1]), FLAT_SCALE)
        calibration[model] = (
            tail[-1] + scale * np.log(len(tail) / _PICTURES),
            scale,
            np.log(FOUND_SHARE * prior),
            1,
        )
    return calibration
