"""Searches of a large store's classes, taken apart so that each segment can be timed."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.baseline import timed
from benchmarks.inputs import parser
from sightdb import Library, Settings
from sightdb.detect.arrays import Array
from sightdb.detect.calibration import proposal_thresholds, score_at_rate
from sightdb.detect.dpm.detector import search
from sightdb.detect.dpm.proposers.interface import Proposer, Scene
from sightdb.detect.dpm.pyramid import build_pyramid
from sightdb.indexer.engines.dpm.proposers import load_proposers
from sightdb.indexer.evaluation.matching import PictureDetections
from sightdb.indexer.media.pictures import read_picture
from sightdb.indexer.scoring.job import create_job
from sightdb.starter.__main__ import MIDS

REAL = [*MIDS]
RANKED_FALSE_ALARMS = 0.7
"""For each class and photo: deep enough for nearly all of a class's AP, and the same for every class."""


class Segment(NamedTuple):
    proposer: Proposer
    thresholds: Array
    searched: Array
    """The lower ones that a `Scorer` would search for."""
    class_ids: Array

    @property
    def classes(self) -> int:
        return int((self.thresholds < np.inf).sum())

    @property
    def filters(self) -> int:
        """Of the classes that are turned on, mirrors counted."""
        table = self.proposer.models.components
        return int((table["parts"] * table["sides"])[self.thresholds[table["model"]] < np.inf].sum())


def store_parser(description: str | None) -> argparse.ArgumentParser:
    options = parser(description, models=False)
    options.add_argument("home", type=Path, help="a store that benchmarks.large_store built")
    return options


def segments(
    library: Library,
    settings: Settings,
    classes: Sequence[str] | None,
    false_alarms: float | None = RANKED_FALSE_ALARMS,
) -> list[Segment]:
    """With no rate of false alarms, each class is searched down to its floor."""
    job = create_job(library._database, settings, classes, None)
    proposers, pinned, _ = load_proposers(library._database, job.versions, job.settings)
    thresholds = score_at_rate(job.versions, false_alarms) if false_alarms else job.thresholds
    columns = [
        np.append(own, np.float32(np.inf))
        for own in (thresholds, proposal_thresholds(job.versions, thresholds))
    ]
    ends = np.cumsum([proposer.models.size for proposer in proposers])
    return [
        *map(
            Segment, proposers, *(np.split(own[pinned], ends) for own in (*columns, job.versions["class_id"]))
        )
    ]


def scene_of(path: Path) -> tuple[float, Scene]:
    """With the CPU seconds of its pyramid. VOC's photos are not shrunk."""
    seconds, pyramid = timed(build_pyramid, read_picture(path, Settings().max_pixels).pixels, 5)
    return seconds, Scene(pyramid)


def look(scene: Scene, own: Sequence[Segment]) -> tuple[list[float], PictureDetections]:
    """The CPU seconds of each segment, and the detections by class id. The first pays for what all share."""
    seconds, found = zip(*(timed(search, scene, one.proposer, one.searched) for one in own), strict=True)
    found = [
        some[some["score"] >= one.thresholds[some["model"]]] for one, some in zip(own, found, strict=True)
    ]
    keys = np.concatenate([one.class_ids[some["model"]] for one, some in zip(own, found, strict=True)])
    every = np.concatenate(found)
    return [*seconds], PictureDetections(
        (scene.pyramid.width, scene.pyramid.height), keys, every["score"], every["box"]
    )


def record(home: Path, name: str, result: Any) -> None:
    """Keep a result beside the store, for the plots."""
    (home / f"{name}.json").write_text(json.dumps(result, indent=1))
