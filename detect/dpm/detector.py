"""Detects objects with part models: build the pyramid, propose, verify, suppress."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from sightdb.detect.arrays import Float32s, Floats, Pixels, Records
from sightdb.detect.dpm.boxes import refined_boxes
from sightdb.detect.dpm.proposers.interface import Proposer, Scene
from sightdb.detect.dpm.pyramid import build_pyramid
from sightdb.detect.dpm.suppress import suppress
from sightdb.detect.dpm.verify import verify
from sightdb.detect.interface import DETECTION


def detect(
    picture: Pixels, proposers: Sequence[Proposer], thresholds: Floats, levels_per_octave: int
) -> Records:
    """Find objects in a picture. Return DETECTION records, sorted by model and then best first.

    Models are numbered on through `proposers`. Each has a lowest score in `thresholds`, where infinity turns
    it off.
    """
    return detect_in(Scene(build_pyramid(picture, levels_per_octave), picture), proposers, thresholds)


def detect_in(
    scene: Scene, proposers: Sequence[Proposer], thresholds: Floats, each: Callable[..., Iterable[Any]] = map
) -> Records:
    """Do as `detect` does in a picture whose pyramid is built. `each` may be an executor's `map`."""
    firsts = np.cumsum([0, *(proposer.models.size for proposer in proposers)])
    by_proposer = np.split(thresholds.astype(np.float32), firsts[1:])
    found = [*each(functools.partial(search, scene), proposers, by_proposer)]
    for first, detections in zip(firsts, found, strict=False):
        detections["model"] += first
    return np.concatenate([np.empty(0, DETECTION), *found])


def search(scene: Scene, proposer: Proposer, thresholds: Float32s) -> Records:
    """Propose, verify and suppress for one proposer's models. Return DETECTION records."""
    pyramid, models = scene.pyramid, proposer.models
    hypotheses = proposer.propose(scene, thresholds)
    kept = suppress(pyramid, models, verify(pyramid, models, hypotheses, proposer.reach_cells, thresholds))
    detections = np.empty(len(kept), DETECTION)
    detections["model"] = models.components["model"][kept["component"]]
    detections["score"] = kept["score"]
    detections["box"] = refined_boxes(pyramid, models, kept)
    return detections
