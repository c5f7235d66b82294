"""Scores frames for a job's model versions. Sweeps, `detect`, `eval` and training all go through here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.arrays import Bools, Ints, Records
from sightdb.detect.calibration import CALIBRATION, confidence
from sightdb.detect.interface import Description
from sightdb.detect.settings import Settings
from sightdb.indexer.engines import engine_class
from sightdb.indexer.engines.interface import Engine, Map
from sightdb.indexer.media.pictures import Picture
from sightdb.indexer.scoring.job import Job
from sightdb.store.catalog.registry import checkpoint_of
from sightdb.store.catalog.versions import VERSION, same_engine
from sightdb.store.postgres.database import Database
from sightdb.store.results.detections import STORED_DETECTION


@dataclass
class FrameInput:
    """A frame to score: its pixels, or the descriptions that were kept of them, by their checkpoint's id."""

    size: tuple[int, int]
    picture: Picture | None = None
    kept: dict[int, Description] = field(default_factory=dict)


class _Group(NamedTuple):
    """The job's versions of one engine and checkpoint."""

    engine: Engine
    checkpoint_id: int
    members: Ints
    """Their indices in the job."""
    classes: Any


class Scorer:
    """A job's classes, loaded and ready to score frames. Several threads may use one."""

    def __init__(self, job: Job, groups: Sequence[_Group]) -> None:
        self.job, self._groups = job, groups
        self._variants = dict[tuple[Settings, float | None], Scorer]()

    @classmethod
    def open(cls, database: Database, job: Job) -> Scorer:
        """Load a job's versions from the filter bank."""
        groups, left = [], np.ones(len(job.versions), bool)
        while left.any():
            first = job.versions[left.argmax()]
            members = np.flatnonzero(same_engine(job.versions, first))
            checkpoint_id = int(first["checkpoint_id"])
            left[members] = False
            with database.transaction() as connection:
                checkpoint = checkpoint_of(connection, checkpoint_id) if checkpoint_id else None
            engine = engine_class(first["engine"].decode())(checkpoint)
            classes = engine.load(database, job.versions[members], job.settings)
            groups.append(_Group(engine, checkpoint_id, members, classes))
        return cls(job, groups)

    @classmethod
    def of_models(
        cls,
        engine: Engine,
        models: Mapping[int, tuple[Any, Records]],
        settings: Settings,
        false_alarms: float,
    ) -> Scorer:
        """Score models that are not stored, each with its CALIBRATION record. Keys serve as class ids."""
        versions = np.zeros(len(models), VERSION)
        versions["class_id"] = [*models]
        versions[[*CALIBRATION.names]] = np.array([calibration for _, calibration in models.values()])  # type: ignore[misc]
        joined = engine.model_type.concatenate([model for model, _ in models.values()])
        group = _Group(engine, 0, np.arange(len(models)), engine.hold(joined, versions, settings))
        return cls(Job.of(settings, versions, false_alarms=false_alarms), [group])

    def with_settings(self, database: Database, settings: Settings, min_confidence: float | None) -> Scorer:
        """Return a scorer of the same versions, for files that remember other settings than the job's."""
        key = settings, min_confidence
        if key == (self.job.settings, self.job.min_confidence):
            return self
        if key not in self._variants:
            self._variants[key] = Scorer.open(database, Job.of(settings, self.job.versions, min_confidence))
        return self._variants[key]

    @property
    def frames_at_once(self) -> int:
        """Return how many frames are worth batching for `score_all`."""
        return max((group.engine.frames_at_once for group in self._groups), default=1)

    def score(self, picture: Picture, wanted: Bools | None = None, each: Map = map) -> Records:
        """Return one picture's records, as `score_all` does."""
        return self.score_all([FrameInput(picture.size, picture)], wanted, each)[0]

    def score_all(
        self, frames: Sequence[FrameInput], wanted: Bools | None = None, each: Map = map
    ) -> list[Records]:
        """Return each frame's STORED_DETECTION records, in original pixels and best first within a class.

        `wanted` is a boolean mask of the versions, and `each` may spread one frame's work over threads.
        """
        thresholds = self.job.thresholds if wanted is None else np.where(wanted, self.job.thresholds, np.inf)
        records = [[np.empty(0, STORED_DETECTION)] for _ in frames]
        for group in self._needed(thresholds < np.inf):
            lowest = thresholds[group.members]
            score = group.engine.scoring(group.classes, lowest, each)
            for frame, description, found in zip(frames, self._describe(group, frames), records, strict=True):
                detections = score(description, frame.size)
                if len(detections):
                    detections = detections[detections["score"] >= lowest[detections["model"]]]
                    versions = self.job.versions[group.members[detections["model"]]]
                    found.append(_calibrated(detections, versions))
        return [
            found[-1] if len(found) <= 2 else np.concatenate(found, dtype=STORED_DETECTION)
            for found in records
        ]

    def cached_checkpoints(self, wanted: Bools) -> list[int] | None:
        """Return the checkpoints whose kept descriptions are enough to score these versions, if any are."""
        needed = self._needed(wanted)
        is_enough = all(
            group.engine.keeps_descriptions
            and not wanted[group.members[group.engine.needing_pixels(group.classes)]].any()
            for group in needed
        )
        return [group.checkpoint_id for group in needed] if is_enough else None

    def warm_up(self) -> None:
        """Compile the kernels and fetch the checkpoints, so that several workers do not each do it."""
        for group in self._groups:
            group.engine.warm_up(group.classes)

    def _needed(self, wanted: Bools) -> list[_Group]:
        return [group for group in self._groups if wanted[group.members].any()]

    def _describe(self, group: _Group, frames: Sequence[FrameInput]) -> Sequence[Any]:
        engine, key = group.engine, group.checkpoint_id
        new = [frame for frame in frames if not (engine.keeps_descriptions and key in frame.kept)]
        pictures = [frame.picture for frame in new if frame.picture]
        descriptions = engine.describe(pictures, self.job.settings) if pictures else []
        if not engine.keeps_descriptions:
            return descriptions
        for frame, description in zip(new, descriptions, strict=True):
            frame.kept[key] = description
        return [frame.kept[key] for frame in frames]


def _calibrated(detections: Records, versions: Records) -> Records:
    found = np.empty(len(detections), STORED_DETECTION)
    found[["version_id", "class_id", "version"]] = versions[["id", "class_id", "number"]]
    found["score"], found["box"] = detections["score"], detections["box"]
    found["confidence"] = confidence(versions, detections["score"])
    return found
