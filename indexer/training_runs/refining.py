"""Implements `class refine`: trains a new version of a class from its marks, in either engine."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.arrays import Floats, Int8s
from sightdb.detect.interface import FlatModel
from sightdb.detect.metrics import FALSE_POSITIVE, TRUE_POSITIVE, average_precision, precision_curve
from sightdb.errors import SightdbError
from sightdb.indexer.engines import engine_class
from sightdb.indexer.engines.interface import Refiner
from sightdb.indexer.sweep import snapshots
from sightdb.results import ClassInfo, Progress, Refinement
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import refinements, registry, revising, runs, stored
from sightdb.store.postgres import locks
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.schema import training_run
from sightdb.store.results.snapshots import MarkWithoutPixels, marked_frames, snapshot_ids

log = logging.getLogger(__name__)

_FOLDS = 4
_CONCLUSIVE_MARKS = 10
"""Of each kind. With fewer, one mark can move an AP by more than most refinements do."""


class _Sample(NamedTuple):
    mark_id: int
    fold: int
    is_right: bool
    is_learnt: bool
    """Whether the version in use was refined on it."""
    features: Any


class _Comparison(NamedTuple):
    """Marks, with scores from the version in use and from its successor as they are without those marks."""

    held_out: list[_Sample]
    before: Floats
    after: Floats


def refine(
    database: Database, name: str, progress: Progress, must_learn: Collection[int] | None = None
) -> Refinement:
    """Retrain a class on its marks, starting from its unrefined version so that no mark counts twice.

    The new version is dropped if it ranks held-out marks, or all marks, worse than the one in use. But it is
    always kept if `must_learn` is given, as the ids of marks of which some must be usable, if there are any.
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
    samples, frame_count = _read_samples(database, refiner, class_id, lineage[0], progress)
    if must_learn and not any(sample.mark_id in must_learn for sample in samples):
        raise SightdbError(
            f"{active.name!r} cannot learn from these boxes, which are too small or fit no object, "
            "or whose files cannot be read"
        )
    if not any(sample.is_right for sample in samples):
        raise SightdbError(f"{active.name!r} has no usable mark that is right; mark some in `sightdb serve`")

    first, current = (engine.model_type.from_buffers(*old.model) for old in (unrefined, active_version))
    outcome = _unaccepted(active, samples, _cross_validate(refiner, samples, first, current))
    model = _learn(refiner, samples)
    new_ap, active_ap = (_ap(samples, _scores(refiner, version, samples)) for version in (model, current))
    if must_learn is None and (new_ap < active_ap or (outcome.ap_after or 0) < (outcome.ap_before or 0)):
        with database.transaction() as connection:
            refinements.record(connection, class_id, outcome)
        return outcome
    counts = {"classes": 1, "pictures": frame_count, "objects": outcome.right}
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
            outcome = replace(outcome, info=catalog.describe(connection, [class_id])[0], accepted=True)
            refinements.record(connection, class_id, outcome)
        run.note("done")
    return outcome


def _read_samples(
    database: Database, refiner: Refiner, class_id: int, version_id: int, progress: Progress
) -> tuple[list[_Sample], int]:
    """Return a class's usable marks, and the number of its marked frames. `version_id` is the one in use."""
    samples = []
    with database.read_snapshot() as connection:
        marked, until = snapshot_ids(connection, class_id), refinements.learnt_until(connection, version_id)
        for number, frame in enumerate(marked_frames(connection, class_id, marked)):
            progress(number, len(marked))
            columns = frame.mark_ids, frame.are_right, frame.marked_at, refiner.features(frame)
            for mark_id, is_right, marked_at, features in zip(*columns, strict=True):
                if features is not None:
                    is_learnt = until is not None and marked_at < until
                    samples.append(_Sample(mark_id, number % _FOLDS, is_right, is_learnt, features))
    return samples, len(marked)


def _cross_validate(
    refiner: Refiner, samples: Sequence[_Sample], unrefined: FlatModel, in_use: FlatModel
) -> _Comparison | None:
    """Score each fold's marks with models that have not learnt them, if both kinds can be held out.

    The version in use would flatter itself on the marks that it was refined on. For those, it is made again
    from the same marks without that fold.
    """
    held_out, before, after = list[_Sample](), list[float](), list[float]()
    for fold in range(_FOLDS if not all(sample.is_right for sample in samples) else 0):
        tested = [sample for sample in samples if sample.fold == fold]
        training = [sample for sample in samples if sample.fold != fold]
        if not (tested and any(sample.is_right for sample in training)):
            continue
        held_out += tested
        after += _scores(refiner, _learn(refiner, training), tested).tolist()
        scores = _scores(refiner, in_use, tested)
        if any(are_learnt := [sample.is_learnt for sample in tested]):
            learnt = [sample for sample in training if sample.is_learnt]
            remade = _learn(refiner, learnt) if any(sample.is_right for sample in learnt) else unrefined
            scores = np.where(are_learnt, _scores(refiner, remade, tested), scores)
        before += scores.tolist()
    has_both_kinds = len({sample.is_right for sample in held_out}) == 2
    return _Comparison(held_out, np.array(before), np.array(after)) if has_both_kinds else None


def _unaccepted(active: ClassInfo, samples: Sequence[_Sample], compared: _Comparison | None) -> Refinement:
    held_out = compared.held_out if compared else []
    right, objects = (sum(sample.is_right for sample in group) for group in (samples, held_out))
    return Refinement(
        active,
        right,
        len(samples) - right,
        len(held_out),
        ap_before=_ap(held_out, compared.before) if compared else None,
        ap_after=_ap(held_out, compared.after) if compared else None,
        ap_objects=objects,
        accepted=False,
        compared_version=active.version,
        refined_at=datetime.now(UTC),
        is_conclusive=min(objects, len(held_out) - objects) >= _CONCLUSIVE_MARKS,
        precisions_before=_curve(held_out, compared.before) if compared else [],
        precisions_after=_curve(held_out, compared.after) if compared else [],
    )


def _learn(refiner: Refiner, samples: Sequence[_Sample]) -> FlatModel:
    right = [sample.features for sample in samples if sample.is_right]
    return refiner.learn(right, [sample.features for sample in samples if not sample.is_right])


def _scores(refiner: Refiner, model: FlatModel, samples: Sequence[_Sample]) -> Floats:
    return refiner.scores(model, [sample.features for sample in samples])


def _ap(samples: Sequence[_Sample], scores: Floats) -> float:
    return average_precision(scores, *_truth(samples))[1]


def _curve(samples: Sequence[_Sample], scores: Floats) -> list[float]:
    return [*precision_curve(scores, *_truth(samples))[0].tolist()]


def _truth(samples: Sequence[_Sample]) -> tuple[Int8s, int]:
    outcomes = np.array([TRUE_POSITIVE if sample.is_right else FALSE_POSITIVE for sample in samples])
    return outcomes, int((outcomes == TRUE_POSITIVE).sum())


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
