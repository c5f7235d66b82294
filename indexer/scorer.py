"""Pinned model versions, ready to score frames. Sweeps, evaluation and `detect` all go through here."""

from collections.abc import Sequence

import numpy as np

from sightdb.detect.calibration import confidence
from sightdb.detect.geometry import Array
from sightdb.detect.settings import Settings
from sightdb.indexer.engines import engine_for
from sightdb.indexer.engines.interface import Each, Sight
from sightdb.indexer.job import Job
from sightdb.indexer.media.pictures import Picture
from sightdb.store.database import Database
from sightdb.store.detections import FOUND


class Scorer:
    """Several threads may use one."""

    def __init__(self, database: Database, job: Job) -> None:
        self.job, ids = job, job.versions["checkpoint_id"]
        self._database = database
        self._variants = dict[tuple[Settings, float | None], Scorer]()
        self._members = {own: np.flatnonzero(ids == own) for own in np.unique(ids).tolist()}
        self._engines = {
            own: engine_for(database, job.versions[index], job.settings)
            for own, index in self._members.items()
        }

    def with_settings(self, settings: Settings, min_confidence: float | None) -> "Scorer":
        """Return a scorer of the same versions, for files that remember other settings than the job's."""
        key = settings, min_confidence
        if key == (self.job.settings, self.job.min_confidence):
            return self
        if key not in self._variants:
            self._variants[key] = Scorer(self._database, Job.of(settings, self.job.versions, min_confidence))
        return self._variants[key]

    @property
    def frames_at_once(self) -> int:
        """How many are worth gathering for `score_all`."""
        return max((engine.frames_at_once for engine in self._engines.values()), default=1)

    def score(self, picture: Picture, wanted: Array | None = None, each: Each = map) -> Array:
        return self.score_all([Sight(picture.size, picture)], wanted, each)[0]

    def score_all(
        self, sights: Sequence[Sight], wanted: Array | None = None, each: Each = map
    ) -> list[Array]:
        """For each, FOUND records in the original's pixels, best first within a class.

        `wanted` flags versions, and `each` may spread a picture's work over threads.
        """
        thresholds = self.job.thresholds if wanted is None else np.where(wanted, self.job.thresholds, np.inf)
        owners, records = [np.empty(0, np.int64)], [np.empty(0, FOUND)]
        for checkpoint_id in self._needed(thresholds < np.inf):
            engine, members = self._engines[checkpoint_id], self._members[checkpoint_id]
            detections = np.concatenate(by_sight := engine.search(sights, thresholds[members], each))
            index = members[engine.pinned[detections["model"]]]
            passed = detections["score"] >= thresholds[index]
            detections, versions = detections[passed], self.job.versions[index[passed]]
            found = np.empty(len(detections), FOUND)
            found[["version_id", "class_id", "version"]] = versions[["id", "class_id", "number"]]
            found["score"], found["box"] = detections["score"], detections["box"]
            found["confidence"] = confidence(versions, detections["score"])
            owners.append(np.repeat(np.arange(len(sights)), [*map(len, by_sight)])[passed])
            records.append(found)
        order = np.argsort(owner := np.concatenate(owners), kind="stable")
        return np.split(np.concatenate(records)[order], np.searchsorted(owner[order], range(1, len(sights))))

    def can_recall(self, wanted: Array) -> list[int] | None:
        """The checkpoints whose kept windows are enough to score these versions, if any are."""
        needed = self._needed(wanted)
        return needed if all(self._engines[own].keeps for own in needed) else None

    def warm_up(self) -> None:
        """Compile the kernels and fetch the checkpoints, so that several workers do not each do it."""
        for engine in self._engines.values():
            engine.warm_up()

    def _needed(self, wanted: Array) -> list[int]:
        return [own for own, members in self._members.items() if wanted[members].any()]
