"""Pinned model versions, ready to score pictures. Sweeps, evaluation and `detect` all go through here."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from sightdb.detect.calibration import confidence
from sightdb.detect.detector import detect
from sightdb.detect.geometry import Array
from sightdb.indexer.job import Job
from sightdb.indexer.pictures import Picture
from sightdb.store import bank
from sightdb.store.database import Database
from sightdb.store.detections import FOUND


class Scorer:
    def __init__(self, job: Job, snapshot: bank.Snapshot) -> None:
        self.job, self._snapshot = job, snapshot

    def score(self, picture: Picture, wanted: Array | None = None) -> Array:
        """FOUND records in the original's pixels, best first within a class. `wanted` flags versions."""
        job, pinned = self.job, self._snapshot.pinned
        thresholds = job.thresholds if wanted is None else np.where(wanted, job.thresholds, np.inf)
        thresholds = np.append(thresholds, np.inf)[pinned]
        detections = detect(
            picture.pixels, self._snapshot.proposers, thresholds, job.settings.levels_per_octave
        )
        versions = job.versions[pinned[detections["model"]]]
        found = np.empty(len(detections), FOUND)
        found["version_id"], found["class_id"], found["version"] = (
            versions[f] for f in ("id", "class_id", "number")
        )
        found["score"], found["confidence"] = detections["score"], confidence(versions, detections["score"])
        found["box"] = np.minimum(detections["box"] * picture.to_original, picture.size * 2)
        return found

    def warm_up(self) -> None:
        """Compile the kernels, so that several workers do not each do it."""
        side = 48
        noise = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
        self.score(Picture(noise, (side, side)), np.arange(len(self.job.versions)) == 0)


@contextmanager
def open_scorer(database: Database, job: Job) -> Iterator[Scorer]:
    with bank.snapshot(database, job.versions, job.settings) as snapshot:
        yield Scorer(job, snapshot)
