"""Measures each class's average precision on labelled pictures."""

import logging
from pathlib import Path
from textwrap import shorten

import numpy as np

from sightdb.detect.calibration import confidence
from sightdb.errors import SightdbError
from sightdb.indexer.datasets import Dataset
from sightdb.indexer.datasets.splits import canonical_split
from sightdb.indexer.evaluation.matching import EVALUATED_FALSE_ALARMS, PictureDetections, rank, score_file
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.scoring.job import Job
from sightdb.indexer.scoring.parallel import map_with_scorer
from sightdb.indexer.scoring.scorer import Scorer
from sightdb.results import Evaluation, Progress
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import runs
from sightdb.store.catalog.evaluations import EvalResult, record_evaluations
from sightdb.store.catalog.names import folded
from sightdb.store.postgres import locks
from sightdb.store.postgres.database import Database
from sightdb.text import as_text

log = logging.getLogger(__name__)


def evaluate(
    database: Database,
    job: Job,
    path: Path,
    dataset: Dataset,
    coco: bool,
    workers: Workers,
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
    job = Job.of(job.settings, versions, false_alarms=EVALUATED_FALSE_ALARMS)

    _log_split(database, versions["id"].tolist(), path, dataset)

    paths = [entry.path.absolute() for entry in dataset.pictures]
    found = dict[Path, PictureDetections | str]()
    progress(0, len(paths))
    for picture, outcome in map_with_scorer(database, job, workers, _score_file, paths, len(paths)):
        found[picture] = "reading it crashed the worker" if outcome is None else outcome
        progress(len(found), len(paths))
    for picture, cause in found.items():
        if isinstance(cause, str):
            log.warning("Left out %s: %s", picture, cause)
    rankings = rank(dataset.pictures, [found[picture] for picture in paths], labels, dataset.boxed, coco)
    if not rankings:
        raise SightdbError(f"no picture of these classes in {path} could be read")

    pictures_read = next(iter(rankings.values())).pictures
    level, scores, results = "boxes" if dataset.boxed else "pictures", {}, {}
    for version in versions[np.isin(versions["class_id"], [*rankings])]:
        ranking = rankings[version["class_id"]]
        score = ranking.score(confidence(version, ranking.matches["score"]), coco)
        scores[names[version["class_id"]]] = score
        results[int(version["id"])] = EvalResult(
            as_text(path.resolve()), dataset.split, pictures_read, level, job.identity, score
        )
    if not job.settings.hough.verify:  # It is the forest's AP, and not the models'.
        results.clear()
    with database.transaction() as connection:
        surviving = locks.lock_versions(connection, [*results])
        record_evaluations(connection, [(version_id, results[version_id]) for version_id in surviving])
    return Evaluation(dataset.split, pictures_read, level, dict(sorted(scores.items())))


def _log_split(database: Database, versions: list[int], path: Path, dataset: Dataset) -> None:
    log.info("Measuring on the split %r: %d pictures.", dataset.split, len(dataset.pictures))
    with database.transaction() as connection:
        trained = runs.splits_trained_on(connection, versions, as_text(path.resolve()))
    for split in trained:
        pair = {canonical_split(split), canonical_split(dataset.split)}
        if len(pair) == 1 or "all" in pair or ("trainval" in pair and pair & {"train", "val"}):
            log.warning(
                "Classes were trained on the split %r of the same pictures, so their AP is too high.", split
            )


def _labels(dataset: Dataset, names: dict[int, str], mids: dict[int, str | None]) -> dict[int, str]:
    """Return the folded label of each class that has objects: its name, or else its MID."""
    used = {folded(name) for entry in dataset.pictures for name in entry.plain_names}
    candidates = ((key, label) for key in names for label in (mids.get(key), folded(names[key])))
    labels = {key: label for key, label in candidates if label and label in used}
    if labels and (unmatched := sorted(used - {*labels.values()})):
        log.info("Labels that no searched class is named after: %s", shorten(", ".join(unmatched), 200))
    return labels


def _score_file(database: Database, scorer: Scorer, path: Path) -> PictureDetections | str:
    return score_file(scorer, path)
