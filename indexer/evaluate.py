"""Measures each class's average precision on labelled pictures."""

import logging
from dataclasses import replace
from pathlib import Path
from textwrap import shorten

import numpy as np

from sightdb.detect.calibration import confidence, score_at_rate
from sightdb.detect.precision import PLAIN
from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.cluster import spread
from sightdb.indexer.datasets import Dataset
from sightdb.indexer.job import Job
from sightdb.indexer.judging import EVALUATED_FALSE_ALARMS, Seen, rank
from sightdb.indexer.pictures import read_picture
from sightdb.indexer.scorer import Scorer
from sightdb.results import Evaluation, Progress
from sightdb.store import catalog
from sightdb.store.database import Database
from sightdb.store.grades import Grade, record_grades
from sightdb.store.names import folded
from sightdb.text import as_text

log = logging.getLogger(__name__)


def evaluate(
    database: Database,
    job: Job,
    path: Path,
    dataset: Dataset,
    coco: bool,
    workers: int | None,
    progress: Progress,
) -> Evaluation:
    """Score the classes that the split has objects of, and store their APs."""
    if coco and not dataset.boxed:
        raise SightdbError(f"COCO AP needs boxes, and {path} has none")
    with database.transaction() as connection:
        names = catalog.class_names(connection, job.versions["class_id"])
        labels = _labels(dataset, names, catalog.mids(connection, [*names]))
    if not labels:
        raise SightdbError(
            f"the split {dataset.split!r} of {path} has no objects of these classes; check their names"
        )
    versions = job.versions[np.isin(job.versions["class_id"], [*labels])]
    job = replace(job, versions=versions, thresholds=score_at_rate(versions, EVALUATED_FALSE_ALARMS))

    found, paths = {}, [entry.path for entry in dataset.pictures]
    for picture, seen in spread(database, job, workers, _score_file, paths, progress):
        if seen is None:
            raise UnreadableFileError(picture, "reading it crashed the worker")
        found[picture] = seen
    rankings = rank(dataset.pictures, [found[picture] for picture in paths], labels, dataset.boxed, coco)

    level, scores, grades = "boxes" if dataset.boxed else "pictures", {}, {}
    for version in versions:
        ranking = rankings[version["class_id"]]
        score = scores[names[version["class_id"]]] = ranking.score(
            confidence(version, ranking.judged["score"]), coco
        )
        grades[int(version["id"])] = Grade(
            as_text(path.resolve()), dataset.split, len(paths), level, job.identity, score
        )
    with database.transaction() as connection:
        record_grades(
            connection, [(alive, grades[alive]) for alive in catalog.hold_versions(connection, [*grades])]
        )
    return Evaluation(dataset.split, len(paths), level, dict(sorted(scores.items())))


def _labels(dataset: Dataset, names: dict[int, str], mids: dict[int, str | None]) -> dict[int, str]:
    """The folded label of each class that has objects: its name, or else its MID."""
    used = {
        folded(name)
        for entry in dataset.pictures
        for name, kind in zip(entry.names, entry.kinds, strict=True)
        if kind == PLAIN
    }
    labels = {
        key: label
        for key in names
        for label in (mids.get(key), folded(names[key]))
        if label and label in used
    }
    if labels and (unmatched := sorted(used - {*labels.values()})):
        log.info("Labels that no searched class is named after: %s", shorten(", ".join(unmatched), 200))
    return labels


def _score_file(database: Database, scorer: Scorer, path: Path) -> Seen:
    picture = read_picture(path, scorer.job.settings.max_pixels)
    found = scorer.score(picture)
    return Seen(picture.size, found["class_id"], found["score"], found["box"])
