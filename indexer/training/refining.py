"""`class refine`: a new version of a class from its marks, in either engine."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from sightdb.detect import background
from sightdb.detect.geometry import Array, overlaps
from sightdb.detect.model import Models
from sightdb.detect.neural import filters, learning
from sightdb.detect.neural.windows import fitting, most_object_like
from sightdb.detect.precision import RIGHT, WRONG, average_precision
from sightdb.detect.quantise import as_floats, quantise
from sightdb.detect.training import refining
from sightdb.detect.training.examples import cut, view
from sightdb.detect.training.latent import align
from sightdb.detect.training.layout import Outline
from sightdb.errors import SightdbError
from sightdb.indexer import checkpoints, snapshots
from sightdb.results import ClassInfo, Progress, Refinement
from sightdb.store import catalog, locks, registry, revising, runs, stored
from sightdb.store.database import Database
from sightdb.store.registry import NewModel
from sightdb.store.schema import training_run
from sightdb.store.snapshots import Bare, MarkedFrame, marked_frames, snapshot_ids

log = logging.getLogger(__name__)

_HELD_OUT_EVERY = 4
_EXAMPLES_IN_WORDS, _EXAMPLES_IN_A_PACK = 10, 1000
"""What a class with no examples of its own counts as."""


class _Sample(NamedTuple):
    is_held_out: bool
    is_right: bool
    seen: Any


class _Pupil(Protocol):
    def see(self, frame: MarkedFrame) -> list[Any]:
        """What it learns from, for each box, or None if it cannot see that one."""

    def scores(self, model: Models, seen: Sequence[Any]) -> Array: ...

    def learn(self, right: Sequence[Any], wrong: Sequence[Any]) -> Models: ...

    def calibration(self, model: Models) -> Array: ...


def refine(database: Database, name: str, progress: Progress) -> Refinement:
    """It always starts from the version that was never refined, so no mark counts twice."""
    with database.transaction() as connection:
        (class_id,) = catalog.class_ids(connection, [name])
        lineage = stored.lineage(connection, class_id)
        first = revising.unrefined(connection, class_id, lineage[-1])
        (active,) = catalog.describe(connection, [class_id])
    _check_unseen(snapshots.complete(database, class_id=class_id), active, is_refined=len(lineage) > 1)
    pupil: _Pupil = _Neural(first) if first.checkpoint else _Parts(first)
    with database.moment() as connection:
        marked, samples = snapshot_ids(connection, class_id), list[_Sample]()
        for number, frame in enumerate(marked_frames(connection, class_id, marked)):
            progress(number, len(marked))
            pairs = zip(frame.are_right, pupil.see(frame), strict=True)
            samples += [
                _Sample(number % _HELD_OUT_EVERY == 1, *pair) for pair in pairs if pair[1] is not None
            ]
    if not (right := sum(own.is_right for own in samples)):
        raise SightdbError(f"{first.name!r} has no usable mark that is right; mark some in `sightdb serve`")

    def learn(some: list[_Sample]) -> Models:
        return pupil.learn(
            *([own.seen for own in some if own.is_right == verdict] for verdict in (True, False))
        )

    def ap(model: Models) -> float:
        verdicts = np.array([RIGHT if own.is_right else WRONG for own in held_out])
        scores = pupil.scores(model, [own.seen for own in held_out])
        return average_precision(scores, verdicts, int((verdicts == RIGHT).sum()))[1]

    taught, held_out = ([own for own in samples if own.is_held_out == held] for held in (False, True))
    can_tell = len({own.is_right for own in held_out}) == 2 and any(own.is_right for own in taught)
    before, after = (ap(first.model), ap(learn(taught))) if can_tell else (None, None)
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
            model=model, calibration=pupil.calibration(model), mid=None, grades=(), recall=None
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


def _check_unseen(marks: Sequence[Bare], active: ClassInfo, is_refined: bool) -> None:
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


class _Parts:
    def __init__(self, first: NewModel) -> None:
        self._first = first
        self._components = as_floats(first.model)
        self._rng = np.random.default_rng(0)
        self._outlines = [Outline(own.shape_cells, own.edges_cells) for own in self._components]

    def see(self, frame: MarkedFrame) -> list[Any]:
        examples = (cut(snapshots.from_jpeg(crop.jpeg), np.array(crop.box)) for crop in frame.crops)
        return [view(example, self._outlines, self._rng) for example in examples]

    def scores(self, model: Models, seen: Sequence[Any]) -> Array:
        return align(as_floats(model), seen, free=True).scores

    def learn(self, right: Sequence[Any], wrong: Sequence[Any]) -> Models:
        examples = len(self._first.examples) or _EXAMPLES_IN_A_PACK
        tail_scale = float(self._first.calibration["tail_scale"])
        return quantise([refining.refined(self._components, tail_scale, examples, right, wrong)])

    def calibration(self, model: Models) -> Array:
        """A new tail, with the odds that the class had."""
        own = background.calibrate(model, self._first.prior)
        own[["log_odds", "slope"]] = self._first.calibration[["log_odds", "slope"]].item()
        return own.reshape(())


class _Neural:
    def __init__(self, first: NewModel) -> None:
        assert first.checkpoint
        self._first, self._backbone = first, checkpoints.load(first.checkpoint)
        self._background = learning.Background.shipped(first.checkpoint.digest)
        self._every = list[Array]()

    def see(self, frame: MarkedFrame) -> list[Any]:
        (windows,) = self._backbone.windows([snapshots.from_jpeg(frame.jpeg)])
        shares = overlaps(np.array(frame.boxes), windows.boxes * (frame.size * 2))
        vectors = learning.vectors(windows)
        self._every += [] if self._background else [vectors]
        best = fitting(shares, most_object_like(windows, self._backbone.things)).argmax(axis=1)
        return [vectors[own] if shares[row, own] >= 0.3 else None for row, own in enumerate(best)]

    def scores(self, model: Models, seen: Sequence[Any]) -> Array:
        own = filters.as_filter(model)
        scores: Array = np.array(seen) @ np.append(own.weights, own.shift_weight)
        return scores

    def learn(self, right: Sequence[Any], wrong: Sequence[Any]) -> Models:
        general = self._background or learning.Background.of(np.concatenate(self._every))
        share = len(right) / (len(right) + (len(self._first.examples) or _EXAMPLES_IN_WORDS))
        old = filters.as_filter(self._first.model)
        return filters.as_models([learning.refined(old, share, np.array(right), np.array(wrong), general)])[0]

    def calibration(self, model: Models) -> Array:
        return self._first.calibration
