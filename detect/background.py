"""Calibrates models from their scores on background alone."""

import functools

import numpy as np

from sightdb.detect.calibration import CALIBRATION, FOUND_SHARE, rarity
from sightdb.detect.clutter import clutter
from sightdb.detect.geometry import Array
from sightdb.detect.model import Models
from sightdb.detect.peaks import Funnel, best_of
from sightdb.detect.proposer import Scene
from sightdb.detect.pyramid import build_pyramid
from sightdb.detect.settings import Settings
from sightdb.detect.sketch import SketchProposer
from sightdb.detect.suppress import suppress
from sightdb.detect.verify import verify

METHOD = "background tail on synthetic clutter"
FIRES_ON_EVERYTHING = "fires on everything: it scores background as high as its own objects"

_PICTURES = 8
_TAIL, _VERIFIED = 20, 28
_FUNNEL = Funnel(300, 1.0, 12)
_FLAT = 1e-5


@functools.cache
def _backgrounds() -> list[Scene]:
    return [Scene(build_pyramid(clutter(seed), Settings().levels_per_octave)) for seed in range(_PICTURES)]


def calibrate(models: Models, prior: float) -> Array:
    """Fit an exponential to each model's best false alarms. No model's result depends on another's."""
    proposer = SketchProposer.of(models, _FUNNEL)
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
        scale = max(float(tail.mean() - tail[-1]), _FLAT)
        calibration[model] = (
            tail[-1] + scale * np.log(len(tail) / _PICTURES),
            scale,
            np.log(FOUND_SHARE * prior),
            1,
        )
    return calibration


def flag(calibration: Array, example_scores: Array, false_alarms: float = 1) -> str | None:
    """What is wrong with a model, if all background scores alike or hardly an example stands out from it.

    An example stands out if background reaches its score fewer than `false_alarms` times in a frame.
    """
    stand_out = rarity(calibration, example_scores) > -np.log(false_alarms)
    is_blind = calibration["tail_scale"] <= _FLAT or 10 * stand_out.sum() < len(stand_out)
    return FIRES_ON_EVERYTHING if is_blind else None
