"""Implements `class refine`: trains a new version of a class from its marks, in either engine."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.arrays import Floats
from sightdb.detect.interface import FlatModel
from sightdb.detect.metrics import FALSE_POSITIVE, TRUE_POSITIVE, average_precision
from sightdb.errors import SightdbError
from sightdb.indexer.engines import engine_class
from sightdb.indexer.engines.interface import Refiner
from sightdb.indexer.sweep import snapshots
from sightdb.results import ClassInfo, Progress, Refinement
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import registry, revising, runs, stored
from sightdb.store.postgres import locks
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.schema import training_run
from sightdb.store.results.snapshots import MarkWithoutPixels, marked_frames, snapshot_ids

log = logging.getLogger(__name__)

_FOLDS = 4


class _Sample(NamedTuple):
    fold: int
    is_right: bool
    features: Any


def refine(database: Database, name: str, progress: Progress) -> Refinement:
    """Retrain a class on its marks, starting from its unrefined version so that no mark counts twice.

    The new version is dropped if it ranks held-out marks worse than the unrefined one, or all marks worse
    than the active one.
    """
    with database.transaction() as connection:
        (class_id,) = catalog.class_ids(connection, [name])
        lineage = stored.lineage(connection, class_id)
        unrefined = revising.unrefined(connection, class_id, lineage[-1])
        (active,) = catalog.describe(connection, [class_id])
        (active_version,) = stored.stored_models(connection, [class_id], examples=False)
    without_pixels = snapshots.complete(database, class_id=class_id)
    _check_marks_without_pixels(without_pixels, active, is_refined=len(lineage) > 1)
    engine = engine_class(unrefined.engine)(unrefined.checkpoint)
    refiner = engine.refiner(unrefined)
    with database.read_snapshot() as connection:
        marked, samples = snapshot_ids(connection, class_id), list[_Sample]()
        for number, frame in enumerate(marked_frames(connection, class_id, marked)):
            progress(number, len(marked))
            for is_right, features in zip(frame.are_right, refiner.features(frame), strict=True):
                if features is not None:
                    samples.append(_Sample(number % _FOLDS, is_right, features))
    if not (right := sum(sample.is_right for sample in samples)):
        raise SightdbError(
            f"{unrefined.name!r} has no usable mark that is right; mark some in `sightdb serve`"
        )

    first, current = (engine.model_type.from_buffers(*old.model) for old in (unrefined, active_version))
    held_out, scores = _cross_validate(refiner, samples)
    before = _ap(held_out, _scores(refiner, first, held_out)) if held_out else None
    after = _ap(held_out, scores) if held_out else None
    outcome = Refinement(
        active, right, len(samples) - right, len(held_out), before, after,
        sum(sample.is_right for sample in held_out), accepted=False,
    )  # fmt: skip
    model = _learn(refiner, samples)
    new_ap, active_ap = (_ap(samples, _scores(refiner, version, samples)) for version in (model, current))
    if new_ap < active_ap or (after or 0) < (before or 0):
        return outcome
    counts = {"classes": 1, "pictures": len(marked), "objects": right}
    facts = {"recipe": {"effort": "refine"}, "dataset": "marks", **counts}
    with runs.recorded(database, training_run, facts) as run:
        new = unrefined._replace(
            model=model, calibration=refiner.calibration(model), mid=None, evaluations=(), recall=None
        )
        with database.transaction() as connection:
            locks.stop_writers(connection)
            if stored.lineage(connection, catalog.class_ids(connection, [name])[0]) != lineage:
                raise SightdbError(f"{name!r} was replaced meanwhile; refine it again")
            new = new._replace(training_run_id=run.id, refined_from=lineage[0])
            registry.register(connection, [new], True)
            (info,) = catalog.describe(connection, [class_id])
        run.note("done")
    return replace(outcome, info=info, accepted=True)


def _cross_validate(refiner: Refiner, samples: Sequence[_Sample]) -> tuple[list[_Sample], Floats]:
    """Return marks with their scores from models that were refined without their frames.

    There are none unless both right and wrong marks can be held out.
    """
    held_out, scores = list[_Sample](), list[float]()
    for fold in range(_FOLDS if not all(sample.is_right for sample in samples) else 0):
        tested = [sample for sample in samples if sample.fold == fold]
        training = [sample for sample in samples if sample.fold != fold]
        if tested and any(sample.is_right for sample in training):
            held_out += tested
            scores += _scores(refiner, _learn(refiner, training), tested).tolist()
    has_both_kinds = len({sample.is_right for sample in held_out}) == 2
    return held_out if has_both_kinds else [], np.array(scores)


def _learn(refiner: Refiner, samples: Sequence[_Sample]) -> FlatModel:
    right = [sample.features for sample in samples if sample.is_right]
    return refiner.learn(right, [sample.features for sample in samples if not sample.is_right])


def _scores(refiner: Refiner, model: FlatModel, samples: Sequence[_Sample]) -> Floats:
    return refiner.scores(model, [sample.features for sample in samples])


def _ap(samples: Sequence[_Sample], scores: Floats) -> float:
    outcomes = np.array([TRUE_POSITIVE if sample.is_right else FALSE_POSITIVE for sample in samples])
    return average_precision(scores, outcomes, int((outcomes == TRUE_POSITIVE).sum()))[1]


def _check_marks_without_pixels(
    marks: Sequence[MarkWithoutPixels], active: ClassInfo, is_refined: bool
) -> None:
    """A mark has no pixels if its file has never been readable since it was made, or since the upgrade."""
    if not marks:
        return
    files = ", ".join(sorted({mark.path or "a pruned file" for mark in marks})[:3])
    cause = (
        f"{len(marks)} marks of {active.name!r} are on files that are away or have changed, such as {files}"
    )
    if is_refined and any(mark.marked_at < active.created_at for mark in marks):
        raise SightdbError(
            f"{cause}, and a new version would forget them; bring the files back, or first use --undo"
        )
    log.warning("Refining without some marks: %s.", cause)
