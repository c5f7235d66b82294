"""Makes neural classes from example pictures, one by one."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Floats
from sightdb.detect.metrics import PLAIN
from sightdb.detect.neural import learning
from sightdb.detect.neural.classifiers import Classifier, Classifiers
from sightdb.detect.neural.examples import Example, FrameWindows, LabelledWindows
from sightdb.detect.recipe import Recipe
from sightdb.detect.settings import Settings
from sightdb.errors import UnreadableFileError
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.engines.interface import TrainedBatch
from sightdb.indexer.engines.neural.engine import NeuralEngine
from sightdb.indexer.evaluation.matching import EVALUATED_FALSE_ALARMS, rank, score_file
from sightdb.indexer.media.pictures import Picture, as_crop, read_picture
from sightdb.indexer.scoring.scorer import Scorer
from sightdb.indexer.training_runs.held_out import fit_to_held_out, new_model
from sightdb.indexer.training_runs.training_set import ClassExamples, TrainingSet
from sightdb.results import Crop
from sightdb.store.catalog.names import folded
from sightdb.store.catalog.registry import NewModel

_MAX_TRAINING, _MAX_HELD_OUT, _MAX_NEGATIVES = 40, 20, 20
"""Pictures. Each costs a pass of the models, and a classifier gains little after the first few dozen."""
_MAX_CACHED = 150  # Classes of one dataset share pictures, which take two megabytes each with their windows.
_MAX_CROPS, _CROP_PX, _CROP_MARGIN = 500, 160, 0.2


class _Described(NamedTuple):
    """A labelled picture, with all of the detector's windows."""

    labelled: Labelled
    picture: Picture
    windows: FrameWindows


class PictureTrainer:
    """Trains classes with one recipe, and remembers the pictures that they share."""

    def __init__(self, engine: NeuralEngine, recipe: Recipe) -> None:
        self._engine, self._recipe, self._notes = engine, recipe, list[str]()
        self._read = functools.lru_cache(_MAX_CACHED)(self._read_afresh)

    def train(self, training_set: TrainingSet) -> Iterator[TrainedBatch]:
        """Yield a batch for each class."""
        for examples in training_set.classes:
            self._notes = []
            if model := self._train_class(training_set, examples):
                yield TrainedBatch([model], {}, self._notes)
            else:
                cause = f"it has no usable example; {''.join(self._notes[:1])}"
                yield TrainedBatch([], {examples.name: cause}, self._notes)

    def _train_class(self, training_set: TrainingSet, examples: ClassExamples) -> NewModel | None:
        showing, lacking = _split(training_set.training, examples.training, _MAX_TRAINING)
        held_showing, held_lacking = _split(training_set.held_out, examples.held_out, _MAX_HELD_OUT)
        training, held_out = self._describe(showing), self._describe(held_showing)
        if not (pictures := training + held_out):
            return None
        words = self._engine.backbone.classifiers([examples.words])[0] if examples.words else None
        learner = self._engine.learner([described.windows for described in pictures])
        if training_set.boxed:
            labelled = [
                _with_labels(described, examples.label, training_set.is_complete) for described in pictures
            ]
        else:
            labelled = _with_common_object(pictures, learner.background, words)
        by_picture = [self._examples(*pair, learner.queries) for pair in zip(pictures, labelled, strict=True)]
        if not (found := [*itertools.chain(*by_picture)]):
            return None
        negatives = [_with_labels(described, examples.label, True) for described in self._describe(lacking)]

        final = learner.learn(found, labelled + negatives, words)
        classifier = final.in_floats()
        scores = np.array([example.vector for example in found]) @ classifier.vector + classifier.bias
        cuts = [
            (described.picture, example.truth)
            for described, shown in zip(pictures, by_picture, strict=True)
            for example in shown
        ]
        best_first = np.argsort(-scores)[:_MAX_CROPS]
        calibrated = learning.DEFAULT_CALIBRATION, self._recipe, learning.METHOD
        model = new_model(
            training_set, examples, final, *calibrated, scores, [_crop(*cuts[i]) for i in best_first]
        )
        unheld = [*itertools.chain(*by_picture[: len(training)])]
        if not (held_out and unheld):
            return model
        trial = learner.learn(unheld, labelled[: len(training)] + negatives, words)
        return self._fit_to_held_out(model, trial, training_set, examples.label, held_showing + held_lacking)

    def _read_afresh(self, path: Path) -> tuple[Picture, FrameWindows]:
        picture = read_picture(path, self._recipe.max_pixels)
        return picture, self._engine.frame_windows(picture)

    def _describe(self, pictures: Sequence[Labelled]) -> list[_Described]:
        described = []
        for labelled in pictures:
            try:
                described.append(_Described(labelled, *self._read(labelled.path)))
            except UnreadableFileError as error:
                self._notes.append(f"skipped {error}")
        return described

    def _examples(self, described: _Described, windows: LabelledWindows, queries: Floats) -> list[Example]:
        examples = windows.examples(queries)
        for truth, example in zip(windows.truths, examples, strict=True):
            if not example:
                edges = (truth * (described.picture.size * 2)).round().astype(int).tolist()
                self._notes.append(f"skipped the box {edges} in {described.labelled.path}: no window fits it")
        return [*filter(None, examples)]

    def _fit_to_held_out(
        self,
        model: NewModel,
        trial: Classifiers,
        training_set: TrainingSet,
        label: str,
        pictures: list[Labelled],
    ) -> NewModel:
        calibration, settings = learning.DEFAULT_CALIBRATION, Settings(max_pixels=self._recipe.max_pixels)
        scorer = Scorer.of_models(self._engine, {0: (trial, calibration)}, settings, EVALUATED_FALSE_ALARMS)
        detections = [score_file(scorer, entry.path) for entry in pictures]
        for ranking in rank(pictures, detections, {0: label}, training_set.boxed).values():
            return fit_to_held_out(model, training_set, calibration, ranking, self._recipe)
        return model


def _split(
    pictures: list[Labelled], showing: list[Labelled], most: int
) -> tuple[list[Labelled], list[Labelled]]:
    """Return the first few pictures that are among those `showing` a class, and the first few others."""
    paths = {entry.path for entry in showing}
    others = [entry for entry in pictures if entry.path not in paths]
    return [entry for entry in pictures if entry.path in paths][:most], others[:_MAX_NEGATIVES]


def _with_labels(described: _Described, label: str, is_complete: bool) -> LabelledWindows:
    labelled, size = described.labelled, described.picture.size
    boxes, is_plain = labelled.boxes(size) / (size * 2), labelled.kinds == PLAIN
    is_class = np.array([folded(name) == label for name in labelled.names], bool)
    return LabelledWindows(
        described.windows, boxes[is_class & is_plain], boxes[is_class & ~is_plain], is_complete
    )


def _with_common_object(
    pictures: list[_Described], background: learning.Background, words: Classifier | None
) -> list[LabelledWindows]:
    """Label pictures that have no boxes with the object that they share."""
    kept = [described.windows.kept_windows for described in pictures]
    return [
        LabelledWindows(described.windows, windows.boxes[[index]], np.empty((0, 4)), False)
        for described, windows, index in zip(
            pictures, kept, learning.common_object(kept, background, words), strict=True
        )
    ]


def _crop(picture: Picture, shares: Floats) -> Crop:
    box = shares.clip(0, 1) * np.tile(picture.pixels.shape[1::-1], 2)
    side = max(1.0, *(box[2:] - box[:2]))
    return as_crop(picture.pixels, box, _CROP_MARGIN * side, _CROP_PX / side)
