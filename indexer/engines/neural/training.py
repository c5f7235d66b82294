"""Makes neural classes: from words by the thousand, and from pictures one by one."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.geometry import iou
from sightdb.detect.neural import learning
from sightdb.detect.neural.classifiers import Classifier, Classifiers
from sightdb.detect.neural.learning import Background
from sightdb.detect.neural.windows import Windows, compact, fitting, most_object_like
from sightdb.detect.neural.words import PROMPT
from sightdb.detect.recipe import Recipe
from sightdb.detect.settings import Settings
from sightdb.errors import UnreadableFileError
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.engines.interface import TrainedBatch
from sightdb.indexer.engines.neural.engine import NeuralEngine
from sightdb.indexer.evaluation.matching import EVALUATED_FALSE_ALARMS, PictureDetections, rank
from sightdb.indexer.media.pictures import as_crop, read_picture
from sightdb.indexer.scoring.scorer import FrameInput, Scorer
from sightdb.indexer.training_runs.held_out import fit_to_held_out, new_model
from sightdb.indexer.training_runs.training_set import ClassExamples, TrainingSet
from sightdb.results import Crop, Progress
from sightdb.store.catalog.registry import NewModel

_NAMES_A_BATCH = 1000
_MOST_TAUGHT, _MOST_HELD_OUT, _MOST_OTHERS = 40, 20, 20
"""Pictures. Each costs a pass of the backbone, and a filter gains little after the first dozen."""
_MOST_REMEMBERED = 400  # Classes of one dataset share pictures, whose windows take a megabyte each.
_LEAST_OVERLAP, _BACKGROUND_OVERLAP = 0.3, 0.2
_CROP_PX, _CROP_MARGIN = 160, 0.2


class _Looked(NamedTuple):
    size: tuple[int, int]
    windows: Windows
    order: Array
    """Those that a sweep keeps."""


def train(
    engine: NeuralEngine, courses: Sequence[TrainingSet], recipe: Recipe, progress: Progress
) -> Iterator[TrainedBatch]:
    total = sum(len(course.classes) for course in courses)
    progress(done := 0, total)
    teacher = _Teacher(engine, recipe)
    named = iter([course for course in courses if not course.training])
    for batch in itertools.chain(
        map(teacher.by_words, iter(lambda: [*itertools.islice(named, _NAMES_A_BATCH)], [])),
        (batch for course in courses if course.training for batch in teacher.by_pictures(course)),
    ):
        yield batch
        progress(done := done + len(batch.models) + len(batch.failed), total)


class _Teacher:
    def __init__(self, engine: NeuralEngine, recipe: Recipe) -> None:
        self._engine, self._backbone, self._recipe = engine, engine.backbone, recipe
        self._shipped, self._notes = Background.shipped(engine.checkpoint.digest), list[str]()
        self._looked: dict[object, _Looked | None] = {}

    def by_words(self, courses: Sequence[TrainingSet]) -> TrainedBatch:
        """Each course has one class."""
        models = Classifiers.of(self._said([course.classes[0].words for course in courses])).singles()
        pairs = zip(courses, models, strict=True)
        return TrainedBatch(
            [self._new(one, one.classes[0], model, np.empty(0), []) for one, model in pairs], {}, []
        )

    def by_pictures(self, course: TrainingSet) -> Iterator[TrainedBatch]:
        """A batch for each class."""
        for subject in course.classes:
            self._notes = []
            new = self._teach(course, subject)
            cause = f"it has no usable example; {''.join(self._notes[:1])}"
            yield TrainedBatch([new] if new else [], {} if new else {subject.name: cause}, self._notes)

    def _said(self, words: Sequence[Sequence[str]]) -> list[Classifier]:
        queries = self._backbone.queries([PROMPT.format(text) for own in words for text in own])
        return [*map(learning.from_words, np.split(queries, np.cumsum([*map(len, words)])[:-1]))]

    def _new(
        self,
        course: TrainingSet,
        subject: ClassExamples,
        model: Classifiers,
        scores: Array,
        crops: list[Crop],
    ) -> NewModel:
        return new_model(course, subject, model, learning.USUAL, self._recipe, learning.METHOD, scores, crops)

    def _teach(self, course: TrainingSet, subject: ClassExamples) -> NewModel | None:
        taught, held_out = (
            [(entry, looked) for entry in entries if (looked := self._look(entry))]
            for entries in (subject.training[:_MOST_TAUGHT], subject.held_out[:_MOST_HELD_OUT])
        )
        if not (pictures := taught + held_out):
            return None
        words = self._said([subject.words])[0] if subject.words else None
        background = self._background(pictures, course.boxed)
        chosen = (
            [self._boxed(*own) for own in pictures]
            if course.boxed
            else self._unboxed(pictures, background, words)
        )
        examples = [
            learning.vectors(looked.windows)[own] for (_, looked), own in zip(pictures, chosen, strict=True)
        ]
        if not len(every := np.concatenate(examples)):
            return None
        final = learning.from_examples(every, background, words)
        scores = every @ np.append(final.weights, final.shift_weight) + final.bias
        crops = [
            crop
            for (entry, looked), own in zip(pictures, chosen, strict=True)
            for crop in self._crops(entry, looked, own)
        ]
        new = self._new(
            course, subject, Classifiers.of([final]), scores, [crops[i] for i in np.argsort(-scores)]
        )
        if not (held_out and len(early := every[: sum(map(len, chosen[: len(taught)]))])):
            return new
        trial = Classifiers.of([learning.from_examples(early, self._background(taught, course.boxed), words)])
        return self._measured(new, course, subject, trial)

    def _look(self, entry: Labelled) -> _Looked | None:
        if entry.path not in self._looked:
            try:
                picture = read_picture(entry.path, self._recipe.max_pixels)
            except UnreadableFileError as error:
                self._notes.append(f"skipped {error}")
                return None
            (windows,) = self._backbone.windows([picture.pixels])
            self._looked[entry.path] = _Looked(
                picture.size, windows, most_object_like(windows, self._backbone.things)
            )
        looked = self._looked[entry.path] = self._looked.pop(entry.path)
        if len(self._looked) > _MOST_REMEMBERED:
            del self._looked[next(iter(self._looked))]
        return looked

    def _overlaps(self, entry: Labelled, looked: _Looked) -> Array:
        return iou(entry.boxes(looked.size), looked.windows.boxes * (looked.size * 2))

    def _background(self, pictures: list[tuple[Labelled, _Looked]], boxed: bool) -> Background:
        every = [learning.vectors(looked.windows) for _, looked in pictures]
        general = self._shipped or Background.of(np.concatenate(every))
        apart = [
            own[looked.order][self._overlaps(entry, looked).max(axis=0)[looked.order] < _BACKGROUND_OVERLAP]
            for own, (entry, looked) in zip(every, pictures, strict=True)
        ]
        others = np.concatenate(apart)
        return general.with_own(others, len(pictures)) if boxed and len(others) > 1 else general

    def _boxed(self, entry: Labelled, looked: _Looked) -> list[int]:
        """For each box, the window that fits it best."""
        shares = fitting(self._overlaps(entry, looked), looked.order)
        for box in entry.boxes(looked.size)[shares.max(axis=1) < _LEAST_OVERLAP]:
            self._notes.append(
                f"skipped the box {box.round().astype(int).tolist()} in {entry.path}: no window fits it"
            )
        return [int(own.argmax()) for own in shares if own.max() >= _LEAST_OVERLAP]

    def _unboxed(
        self, pictures: list[tuple[Labelled, _Looked]], background: Background, words: Classifier | None
    ) -> list[list[int]]:
        kept = [Windows(*(own[looked.order] for own in looked.windows)) for _, looked in pictures]
        found = learning.common_object(kept, background, words)
        return [[int(looked.order[index])] for (_, looked), index in zip(pictures, found, strict=True)]

    def _crops(self, entry: Labelled, looked: _Looked, chosen: list[int]) -> Iterator[Crop]:
        pixels = read_picture(entry.path, self._recipe.max_pixels).pixels
        for box in looked.windows.boxes[chosen] * np.tile(pixels.shape[1::-1], 2):
            side = max(1.0, *(box[2:] - box[:2]))
            yield as_crop(pixels, box, _CROP_MARGIN * side, _CROP_PX / side)

    def _measured(
        self, new: NewModel, course: TrainingSet, subject: ClassExamples, trial: Classifiers
    ) -> NewModel:
        own, showing = (
            {entry.path for entry in some} for some in (subject.held_out[:_MOST_HELD_OUT], subject.held_out)
        )
        others = [entry for entry in course.held_out if entry.path not in showing][:_MOST_OTHERS]
        scorer = Scorer.of_models(
            self._engine, {0: (trial, learning.USUAL)}, Settings(), EVALUATED_FALSE_ALARMS
        )
        entries, seen = [], []
        for entry in (*(entry for entry in course.held_out if entry.path in own), *others):
            if looked := self._look(entry):
                frame = FrameInput(looked.size, kept={0: compact(looked.windows, looked.order).tobytes()})
                entries.append(entry)
                seen.append(PictureDetections.of(looked.size, scorer.score_all([frame])[0]))
        for ranking in rank(entries, seen, {0: subject.label}, course.boxed).values():
            return fit_to_held_out(new, course, learning.USUAL, ranking, self._recipe)
        return new
