"""Measures each class's average precision on labelled pictures."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import shorten

import numpy as np

from sightdb.detect.geometry import Array
from sightdb.detect.precision import average_precision, judge
from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.cluster import spread
from sightdb.indexer.job import Job
from sightdb.indexer.pictures import read_picture
from sightdb.indexer.scorer import Scorer
from sightdb.indexer.voc import Labelled, read_split
from sightdb.results import ClassScore, Evaluation, Progress
from sightdb.store import catalog, history
from sightdb.store.database import Database
from sightdb.store.names import folded
from sightdb.text import as_text

log = logging.getLogger(__name__)


def evaluate(
    database: Database, job: Job, dataset: Path, split: str | None, workers: int | None, progress: Progress
) -> Evaluation:
    """Score the classes that the split has objects of, and store their APs."""
    split, pictures = read_split(dataset, split)
    objects = count_objects(pictures)
    with database.transaction() as connection:
        names = catalog.class_names(connection, job.versions["class_id"])
    labelled = np.array([folded(names.get(class_id, "")) in objects for class_id in job.versions["class_id"]])
    if not labelled.any():
        raise SightdbError(
            f"the split {split!r} of {dataset} has no objects of these classes; check their names"
        )
    if unmatched := sorted(objects.keys() - map(folded, names.values())):
        log.info("Labels that no searched class is named after: %s", shorten(", ".join(unmatched), 200))
    job = replace(job, versions=job.versions[labelled], thresholds=job.thresholds[labelled])

    found = {}
    for path, records in spread(
        database, job, workers, _score_file, [entry.path for entry in pictures], progress
    ):
        if records is None:
            raise UnreadableFileError(path, "reading it crashed the worker")
        found[path] = records
    in_order = [found[entry.path] for entry in pictures]
    scores = score_classes(pictures, [(f["class_id"], f["score"], f["box"]) for f in in_order], names)

    by_version = {
        version: scores[class_id] for version, class_id in job.versions[["id", "class_id"]].tolist()
    }
    with database.transaction() as connection:
        run = {"dataset": as_text(dataset.resolve()), "split": split, "pictures": len(pictures)}
        history.record_ap(
            connection, by_version, settings_id=history.settings_id(connection, job.identity), **run
        )
    return Evaluation(
        split, len(pictures), dict(sorted((names[key], score) for key, score in scores.items()))
    )


def _score_file(database: Database, scorer: Scorer, path: Path) -> Array:
    return scorer.score(read_picture(path, scorer.job.settings.max_pixels))


def count_objects(pictures: Sequence[Labelled]) -> Counter[str]:
    """By folded name, leaving out difficult ones."""
    return Counter(
        folded(name)
        for entry in pictures
        for name, hard in zip(entry.names, entry.difficult, strict=True)
        if not hard
    )


def score_classes(
    pictures: Sequence[Labelled], detections: Sequence[tuple[Array, Array, Array]], names: dict[int, str]
) -> dict[int, ClassScore]:
    """Take each picture's (keys of `names`, scores, boxes), best first within a class.

    Classes with no objects in the pictures have no AP.
    """
    objects, keys = count_objects(pictures), {key: folded(name) for key, name in names.items()}
    judged = defaultdict[int, list[tuple[Array, Array]]](lambda: [(np.empty(0), np.empty(0))])
    for entry, (classes, scores, boxes) in zip(pictures, detections, strict=True):
        truths = np.array([folded(name) for name in entry.names], str)
        for key in np.unique(classes).tolist():
            own, true = classes == key, truths == keys[key]
            judged[key].append((scores[own], judge(boxes[own], entry.boxes[true], entry.difficult[true])))
    results = {}
    for key, name in keys.items():
        if objects[name]:
            scores, verdicts = map(np.concatenate, zip(*judged[key], strict=True))
            results[key] = ClassScore(*average_precision(scores, verdicts, objects[name]), objects[name])
    return results
