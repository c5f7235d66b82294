"""Calibrates models from their scores on background alone."""

import functools

import numpy as np

from sightdb.detect.arrays import Records
from sightdb.detect.calibration import CALIBRATION, FLAT_SCALE, FOUND_SHARE
from sightdb.detect.dpm.clutter import clutter
from sightdb.detect.dpm.model import Models
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.proposers.sketch.cascade import CascadeBudget, top_k_per_group
from sightdb.detect.dpm.proposers.sketch.proposer import SketchProposer
from sightdb.detect.dpm.pyramid import build_pyramid
from sightdb.detect.dpm.suppress import suppress
from sightdb.detect.dpm.verify import verify
from sightdb.detect.settings import Settings

METHOD = "background tail on synthetic clutter"


_PICTURES = 8
_TAIL_LENGTH, _VERIFIED_PER_MODEL = 20, 28
_BUDGET = CascadeBudget(300, 1.0, 12)


@functools.cache
def _backgrounds() -> list[Scene]:
    return [Scene(build_pyramid(clutter(seed), Settings().levels_per_octave)) for seed in range(_PICTURES)]


def calibrate(models: Models, prior: float) -> Records:
    """Fit an exponential tail to each model's best false alarms. Return a CALIBRATION record for each.

    No model's result depends on another's.
    """
    proposer = SketchProposer.of(models, _BUDGET)
    no_threshold = np.full(models.size, -np.inf, np.float32)
    scenes, model_of = _backgrounds(), models.components["model"]
    proposals = [suppress(scene.pyramid, models, proposer.propose(scene, no_threshold)) for scene in scenes]
    pooled = np.concatenate(proposals)
    pooled_best = top_k_per_group(pooled["score"], model_of[pooled["component"]], _VERIFIED_PER_MODEL)
    is_best = np.split(pooled_best, np.cumsum([*map(len, proposals)]))
    verified = [
        verify(scene.pyramid, models, hypotheses[best], 0, no_threshold)
        for scene, hypotheses, best in zip(scenes, proposals, is_best, strict=False)
    ]
    found = np.concatenate(verified)
    model_ids = model_of[found["component"]]
    order = np.lexsort((-found["score"], model_ids))
    calibration = np.empty(models.size, CALIBRATION)
    starts = np.searchsorted(model_ids[order], range(1, models.size))
    for model, scores in enumerate(np.split(found["score"][order], starts)):
        tail = scores[: _TAIL_LENGTH + 1] if len(scores) else np.zeros(1)
        scale = max(float(tail.mean() - tail[-1]), FLAT_SCALE)
        tail_score = tail[-1] + scale * np.log(len(tail) / _PICTURES)
        calibration[model] = tail_score, scale, np.log(FOUND_SHARE * prior), 1
    return calibration
