"""`class refine`: a new version of a class from its marks, in either engine."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.interface import FlatModel
from sightdb.detect.metrics import FALSE_POSITIVE, TRUE_POSITIVE, average_precision
from sightdb.errors import SightdbError
from sightdb.indexer.engines import engine_class
from sightdb.indexer.sweep import snapshots
from sightdb.results import ClassInfo, Progress, Refinement
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import registry, revising, runs, stored
from sightdb.store.postgres import locks
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.schema import training_run
from sightdb.store.results.snapshots import MarkWithoutPixels, marked_frames, snapshot_ids

log = logging.getLogger(__name__)

_HELD_OUT_EVERY = 4


class _Sample(NamedTuple):
    is_held_out: bool
    is_right: bool
    seen: Any


def refine(database: Database, name: str, progress: Progress) -> Refinement:
    """It always starts from the version that was never refined, so no mark counts twice."""
    with database.transaction() as connection:
        (class_id,) = catalog.class_ids(connection, [name])
        lineage = stored.lineage(connection, class_id)
        first = revising.unrefined(connection, class_id, lineage[-1])
        (active,) = catalog.describe(connection, [class_id])
    _check_unseen(snapshots.complete(database, class_id=class_id), active, is_refined=len(lineage) > 1)
    engine = engine_class(first.engine)(first.checkpoint)
    refiner = engine.refiner(first)
    with database.read_snapshot() as connection:
        marked, samples = snapshot_ids(connection, class_id), list[_Sample]()
        for number, frame in enumerate(marked_frames(connection, class_id, marked)):
            progress(number, len(marked))
            pairs = zip(frame.are_right, refiner.features(frame), strict=True)
            samples += [
                _Sample(number % _HELD_OUT_EVERY == 1, *pair) for pair in pairs if pair[1] is not None
            ]
    if not (right := sum(own.is_right for own in samples)):
        raise SightdbError(f"{first.name!r} has no usable mark that is right; mark some in `sightdb serve`")

    def learn(some: list[_Sample]) -> FlatModel:
        return refiner.learn(
            *([own.seen for own in some if own.is_right == verdict] for verdict in (True, False))
        )

    def ap(model: FlatModel) -> float:
        verdicts = np.array([TRUE_POSITIVE if own.is_right else FALSE_POSITIVE for own in held_out])
        scores = refiner.scores(model, [own.seen for own in held_out])
        return average_precision(scores, verdicts, int((verdicts == TRUE_POSITIVE).sum()))[1]

    taught, held_out = ([own for own in samples if own.is_held_out == held] for held in (False, True))
    can_tell = len({own.is_right for own in held_out}) == 2 and any(own.is_right for own in taught)
    before, after = (
        (ap(engine.model_type.from_buffers(*first.model)), ap(learn(taught))) if can_tell else (None, None)
    )
    facts = {
        "recipe": {"effort": "refine"},
        "dataset": "marks",
        "classes": 1,
        "pictures": len(marked),
        "objects": right,
    }
    with runs.recorded(database, training_run, facts) as run:
        model = learn(samples)
        new = first._replace(
            model=model, calibration=refiner.calibration(model), mid=None, evaluations=(), recall=None
        )
        with database.transaction() as connection:
            locks.stop_writers(connection)
            if stored.lineage(connection, catalog.class_ids(connection, [name])[0]) != lineage:
                raise SightdbError(f"{name!r} was replaced meanwhile; refine it again")
            registry.register(
                connection, [new._replace(training_run_id=run.id, refined_from=lineage[0])], True
            )
            (info,) = catalog.describe(connection, [class_id])
        run.note("done")
    return Refinement(info, right, len(samples) - right, len(held_out) * can_tell, before, after)


def _check_unseen(marks: Sequence[MarkWithoutPixels], active: ClassInfo, is_refined: bool) -> None:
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
