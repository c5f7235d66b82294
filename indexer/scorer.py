"""Pinned model versions, ready to score pictures. Sweeps, evaluation and `detect` all go through here."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from sightdb.detect.calibration import confidence, lenient
from sightdb.detect.detector import detect
from sightdb.detect.geometry import Array
from sightdb.indexer.job import Job
from sightdb.indexer.media.pictures import Picture
from sightdb.store import bank
from sightdb.store.database import Database
from sightdb.store.detections import FOUND


class Scorer:
    """Several threads may use one."""

    def __init__(self, database: Database, job: Job) -> None:
        self.job = job
        self._proposers, self._pinned = bank.snapshot(database, job.versions, job.settings)

    def score(
        self, picture: Picture, wanted: Array | None = None, each: Callable[..., Iterable[Any]] = map
    ) -> Array:
        """FOUND records in the original's pixels, best first within a class. `wanted` flags versions.

        `each` may spread the picture's work over threads.
        """
        job = self.job
        picture = picture.at_least(min(job.settings.min_pixels, job.settings.max_pixels))
        thresholds = job.thresholds if wanted is None else np.where(wanted, job.thresholds, np.inf)
        searched = np.append(lenient(job.versions, thresholds), np.inf)[self._pinned]
        detections = detect(picture.pixels, self._proposers, searched, job.settings.levels_per_octave, each)
        detections = detections[detections["score"] >= thresholds[self._pinned[detections["model"]]]]
        versions = job.versions[self._pinned[detections["model"]]]
        found = np.empty(len(detections), FOUND)
        found[["version_id", "class_id", "version"]] = versions[["id", "class_id", "number"]]
        found["score"], found["confidence"] = detections["score"], confidence(versions, detections["score"])
        found["box"] = np.minimum(detections["box"] * picture.to_original, picture.size * 2)
        return found

    def warm_up(self) -> None:
        """Compile the kernels, so that several workers do not each do it."""
        self.score(Picture(np.zeros((48, 48, 3), np.uint8), (48, 48)), np.arange(len(self.job.versions)) == 0)
