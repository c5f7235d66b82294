"""Scoring as the product does it, with the time of each segment of the filter bank."""

import argparse
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.baseline import timed
from benchmarks.inputs import parser
from sightdb import Library, Settings
from sightdb.detect.arrays import Float32s, Records
from sightdb.detect.dpm.proposers.interface import Proposer, Scene
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.engines.dpm.engine import DpmEngine
from sightdb.indexer.evaluation.matching import PictureDetections, Ranking, rank
from sightdb.indexer.media.pictures import Picture, read_picture
from sightdb.indexer.scoring.job import Job, create_job
from sightdb.indexer.scoring.scorer import Scorer
from sightdb.starter.__main__ import MIDS
from sightdb.store.catalog.classes import class_names

REAL = [*MIDS]
RANKED_FALSE_ALARMS = 0.7
"""For each class and photo: deep enough for nearly all of a class's AP, and the same for every class."""
FLOOR = 0.1
"""The confidence down to which trained classes are timed and judged."""


class SegmentSearch(NamedTuple):
    """One segment's search of one picture. An infinite threshold turns a class off."""

    proposer: Proposer
    thresholds: Float32s
    seconds: float

    @property
    def classes(self) -> int:
        """Count the classes that were searched for."""
        return int((self.thresholds < np.inf).sum())

    @property
    def filters(self) -> int:
        """Count those classes' part filters, mirrors included."""
        table = self.proposer.models.components
        return int((table["parts"] * table["sides"])[self.thresholds[table["model"]] < np.inf].sum())


class TimedScore(NamedTuple):
    """What a `Scorer` found in one picture, as STORED_DETECTION records, and the CPU time that it took."""

    detections: Records
    seconds: float
    segments: list[SegmentSearch]
    """The first one's time includes the work that all share, except for the pyramid."""


def store_parser(description: str | None) -> argparse.ArgumentParser:
    options = parser(description, models=False)
    options.add_argument("home", type=Path, help="a store that benchmarks.large_store built")
    return options


def open_scorer(
    library: Library,
    settings: Settings = Settings(),
    classes: Sequence[str] | None = None,
    false_alarms: float | None = None,
    min_confidence: float | None = None,
) -> Scorer:
    """Load these classes, or all. With neither limit, each is searched down to its floor."""
    job = create_job(library._database, settings, classes, None)
    return Scorer.open(library._database, Job.of(job.settings, job.versions, min_confidence, false_alarms))


def timed_score(scorer: Scorer, picture: Picture) -> TimedScore:
    """Score a picture's part models on this thread."""
    segments = []

    def timed_map(search: Callable[..., Records], *arguments: Sequence[Any]) -> Iterator[Records]:
        for proposer, thresholds in zip(*arguments, strict=False):
            seconds, detections = timed(search, proposer, thresholds)
            segments.append(SegmentSearch(proposer, thresholds, seconds))
            yield detections

    seconds, detections = timed(scorer.score, picture, None, timed_map)
    return TimedScore(detections, seconds, segments)


def read_photo(path: Path) -> Picture:
    """Decode a photo as a default sweep does."""
    return read_picture(path, Settings().max_pixels)


def scene_of(picture: Picture) -> Scene:
    """Return the pyramid that a default sweep searches, for benchmarks of a proposer alone."""
    return DpmEngine(None).describe([picture], Settings())[0].scene


def rankings_of(
    library: Library, scorer: Scorer, entries: Sequence[Labelled], found: Sequence[PictureDetections]
) -> list[Ranking]:
    """Match what a scorer found in labelled photos, for each of its classes that occur in them."""
    with library._database.transaction() as connection:
        names = class_names(connection, scorer.job.versions["class_id"])
    return [*rank(entries, found, names, boxed=True).values()]


def mean_ap(
    library: Library, scorer: Scorer, entries: Sequence[Labelled], found: Sequence[PictureDetections]
) -> float:
    """Return the mAP of those rankings."""
    rankings = rankings_of(library, scorer, entries, found)
    return float(np.mean([ranking.score(ranking.matches["score"]).ap for ranking in rankings]))


def record(home: Path, name: str, result: Any) -> None:
    """Keep a result beside the store, for the plots."""
    (home / f"{name}.json").write_text(json.dumps(result, indent=1))
