"""Makes neural classes: from words by the thousand, and from pictures one by one."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Floats, Ints
from sightdb.detect.geometry import iou
from sightdb.detect.interface import Description
from sightdb.detect.neural import learning
from sightdb.detect.neural.classifiers import Classifier, Classifiers
from sightdb.detect.neural.learning import Background
from sightdb.detect.neural.windows import Windows, compact, match_windows, most_object_like
from sightdb.detect.recipe import Recipe
from sightdb.detect.settings import Settings
from sightdb.errors import UnreadableFileError
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.engines.interface import TrainedBatch
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.engines.neural.engine import NeuralEngine
from sightdb.indexer.engines.neural.from_words import word_models
from sightdb.indexer.evaluation.matching import EVALUATED_FALSE_ALARMS, PictureDetections, rank
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.media.pictures import as_crop, read_picture
from sightdb.indexer.scoring.scorer import FrameInput, Scorer
from sightdb.indexer.training_runs.held_out import fit_to_held_out, new_model
from sightdb.indexer.training_runs.training_set import ClassExamples, TrainingSet
from sightdb.results import Crop, Progress
from sightdb.store.catalog.depth import THOROUGH_BUDGET
from sightdb.store.catalog.registry import Checkpoint, NewModel, relocate
from sightdb.store.postgres.database import Database

_MAX_TRAINING, _MAX_HELD_OUT, _MAX_NEGATIVES = 40, 20, 20
"""Pictures. Each costs a pass of the detector, and a classifier gains little after the first dozen."""
_MAX_CACHED = 400  # Classes of one dataset share pictures, whose windows take a megabyte each.
_BACKGROUND_IOU = 0.2
_CROP_PX, _CROP_MARGIN = 160, 0.2


class _Described(NamedTuple):
    """A labelled picture, with all of the detector's windows."""

    labelled: Labelled
    size: tuple[int, int]
    windows: Windows
    kept: Ints
    """The indices of the windows that a sweep keeps."""

    def ious(self) -> Floats:
        """Return the overlap of each labelled box with each window, shaped (boxes, windows)."""
        return iou(self.labelled.boxes(self.size), self.windows.boxes * (self.size * 2))


def train(
    database: Database,
    engine: NeuralEngine,
    sets: Sequence[TrainingSet],
    recipe: Recipe,
    workers: Workers,
    progress: Progress,
) -> Iterator[TrainedBatch]:
    """Yield the classes that have only words in large batches, and then each of the others on its own."""
    done, total = 0, sum(len(training_set.classes) for training_set in sets)
    progress(done, total)
    trainer = _Trainer(engine, recipe)
    named = [training_set for training_set in sets if not training_set.training]
    for batch in itertools.chain(
        _from_words(database, engine.checkpoint, named, recipe, workers) if named else (),
        *(trainer.from_pictures(training_set) for training_set in sets if training_set.training),
    ):
        yield batch
        done += len(batch.models) + len(batch.failed)
        progress(done, total)


def _from_words(
    database: Database, detector: Checkpoint, sets: Sequence[TrainingSet], recipe: Recipe, workers: Workers
) -> Iterator[TrainedBatch]:
    """Each training set has one class."""
    checkpoint = detector._replace(naming=checkpoints.identify_naming(recipe.naming))
    with database.transaction() as connection:
        relocate(connection, checkpoint)
    pending = iter(sets)
    in_bulk = (recipe.budget or THOROUGH_BUDGET) < THOROUGH_BUDGET
    for batch in word_models(
        checkpoint, [training_set.classes[0] for training_set in sets], in_bulk, workers
    ):
        models = [
            new_model(
                training_set,
                training_set.classes[0],
                new.model,
                new.calibration,
                recipe,
                new.method,
                np.empty(0),
                [],
            )._replace(checkpoint=checkpoint, tag_role=new.tag_role, tag=new.tag)
            for new, training_set in zip(batch, pending, strict=False)
        ]
        yield TrainedBatch(models, {}, [])


class _Trainer:
    def __init__(self, engine: NeuralEngine, recipe: Recipe) -> None:
        self._engine, self._backbone, self._recipe = engine, engine.backbone, recipe
        self._shipped, self._notes = Background.shipped(engine.checkpoint.digest), list[str]()
        self._detect = functools.lru_cache(_MAX_CACHED)(self._run_detector)

    def from_pictures(self, training_set: TrainingSet) -> Iterator[TrainedBatch]:
        for examples in training_set.classes:
            self._notes = []
            if model := self._train_class(training_set, examples):
                yield TrainedBatch([model], {}, self._notes)
            else:
                cause = f"it has no usable example; {''.join(self._notes[:1])}"
                yield TrainedBatch([], {examples.name: cause}, self._notes)

    def _train_class(self, training_set: TrainingSet, examples: ClassExamples) -> NewModel | None:
        training = self._describe(examples.training[:_MAX_TRAINING])
        held_out = self._describe(examples.held_out[:_MAX_HELD_OUT])
        if not (pictures := training + held_out):
            return None
        words = self._backbone.classifiers([examples.words])[0] if examples.words else None
        background = self._background(pictures, training_set.boxed)
        chosen = (
            [*map(self._windows_of_boxes, pictures)]
            if training_set.boxed
            else _common_windows(pictures, background, words)
        )
        pairs = [*zip(pictures, chosen, strict=True)]
        vectors = np.concatenate([learning.vectors(picture.windows)[indices] for picture, indices in pairs])
        if not len(vectors):
            return None

        final = learning.from_examples(vectors, background, words)
        scores = vectors @ final.vector + final.bias
        crops = [crop for picture, indices in pairs for crop in self._crops(picture, indices)]
        best_first = [crops[i] for i in np.argsort(-scores)]
        calibrated = learning.DEFAULT_CALIBRATION, self._recipe, learning.METHOD
        model = new_model(training_set, examples, Classifiers.of([final]), *calibrated, scores, best_first)
        training_vectors = vectors[: sum(map(len, chosen[: len(training)]))]
        if not (held_out and len(training_vectors)):
            return model
        trial = learning.from_examples(
            training_vectors, self._background(training, training_set.boxed), words
        )
        return self._fit_to_held_out(model, training_set, examples, Classifiers.of([trial]))

    def _run_detector(self, path: Path) -> tuple[tuple[int, int], Windows, Ints]:
        picture = read_picture(path, self._recipe.max_pixels)
        (windows,) = self._backbone.windows([picture.pixels])
        return picture.size, windows, most_object_like(windows, self._backbone.things)

    def _describe(self, pictures: Sequence[Labelled]) -> list[_Described]:
        described = []
        for labelled in pictures:
            try:
                described.append(_Described(labelled, *self._detect(labelled.path)))
            except UnreadableFileError as error:
                self._notes.append(f"skipped {error}")
        return described

    def _background(self, pictures: list[_Described], boxed: bool) -> Background:
        """With boxes, it includes the other objects in the class's pictures."""
        vectors = [learning.vectors(picture.windows) for picture in pictures]
        general = self._shipped or Background.of(np.concatenate(vectors))
        negatives = np.concatenate(
            [
                rows[picture.kept][picture.ious().max(axis=0)[picture.kept] < _BACKGROUND_IOU]
                for rows, picture in zip(vectors, pictures, strict=True)
            ]
        )
        return general.mixed_with(negatives, len(pictures)) if boxed and len(negatives) > 1 else general

    def _windows_of_boxes(self, picture: _Described) -> list[int]:
        indices = match_windows(picture.ious(), picture.kept)
        for box in picture.labelled.boxes(picture.size)[indices < 0]:
            edges = box.round().astype(int).tolist()
            self._notes.append(f"skipped the box {edges} in {picture.labelled.path}: no window fits it")
        return [*indices[indices >= 0].tolist()]

    def _crops(self, picture: _Described, indices: list[int]) -> Iterator[Crop]:
        pixels = read_picture(picture.labelled.path, self._recipe.max_pixels).pixels
        for box in picture.windows.boxes[indices] * np.tile(pixels.shape[1::-1], 2):
            side = max(1.0, *(box[2:] - box[:2]))
            yield as_crop(pixels, box, _CROP_MARGIN * side, _CROP_PX / side)

    def _fit_to_held_out(
        self, model: NewModel, training_set: TrainingSet, examples: ClassExamples, trial: Classifiers
    ) -> NewModel:
        showing = [labelled.path for labelled in examples.held_out]
        used_paths, all_paths = {*showing[:_MAX_HELD_OUT]}, {*showing}
        positives = [labelled for labelled in training_set.held_out if labelled.path in used_paths]
        negatives = [labelled for labelled in training_set.held_out if labelled.path not in all_paths]
        pictures, detections = self._describe(positives + negatives[:_MAX_NEGATIVES]), []
        scorer = Scorer.of_models(
            self._engine, {0: (trial, learning.DEFAULT_CALIBRATION)}, Settings(), EVALUATED_FALSE_ALARMS
        )
        for picture in pictures:
            frame = FrameInput(
                picture.size, kept={0: Description(compact(picture.windows, picture.kept).tobytes())}
            )
            detections.append(PictureDetections.of(picture.size, scorer.score_all([frame])[0]))
        truths = [picture.labelled for picture in pictures]
        for ranking in rank(truths, detections, {0: examples.label}, training_set.boxed).values():
            return fit_to_held_out(model, training_set, learning.DEFAULT_CALIBRATION, ranking, self._recipe)
        return model


def _common_windows(
    pictures: list[_Described], background: Background, words: Classifier | None
) -> list[list[int]]:
    """For pictures with no boxes, return each one's window of the object that they share."""
    kept = [Windows(*(array[picture.kept] for array in picture.windows)) for picture in pictures]
    found = learning.common_object(kept, background, words)
    return [[int(picture.kept[index])] for picture, index in zip(pictures, found, strict=True)]
