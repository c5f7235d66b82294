"""Makes neural classes: from words by the thousand, and from pictures one by one."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sightdb.detect.calibration import score_at_rate
from sightdb.detect.geometry import Array, overlaps
from sightdb.detect.model import Models
from sightdb.detect.neural import filters, learning
from sightdb.detect.neural.learning import Background
from sightdb.detect.neural.windows import Windows, compact, fitting, most_object_like
from sightdb.detect.neural.words import PROMPT
from sightdb.detect.training.examples import cut
from sightdb.detect.training.recipe import Recipe
from sightdb.errors import UnreadableFileError
from sightdb.indexer import checkpoints
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.judging import EVALUATED_FALSE_ALARMS, Seen, rank
from sightdb.indexer.media.pictures import read_picture
from sightdb.indexer.training import grading
from sightdb.indexer.training.batches import Batch
from sightdb.indexer.training.course import Course, Subject
from sightdb.indexer.training.learned import Learned
from sightdb.indexer.training.material import as_crop
from sightdb.results import Crop, Progress
from sightdb.store.registry import Checkpoint, NewModel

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


def neural_batches(
    courses: Sequence[Course], recipe: Recipe, checkpoint: Checkpoint, progress: Progress
) -> Iterator[Batch]:
    total = sum(len(course.subjects) for course in courses)
    progress(done := 0, total)
    teacher = _Teacher(checkpoint, recipe)
    named = iter([course for course in courses if not course.taught])
    for batch in itertools.chain(
        map(teacher.by_words, iter(lambda: [*itertools.islice(named, _NAMES_A_BATCH)], [])),
        (batch for course in courses if course.taught for batch in teacher.by_pictures(course)),
    ):
        yield batch._replace(models=[new._replace(checkpoint=checkpoint) for new in batch.models])
        progress(done := done + len(batch.models) + len(batch.failed), total)


class _Teacher:
    def __init__(self, checkpoint: Checkpoint, recipe: Recipe) -> None:
        self._backbone, self._recipe = checkpoints.load(checkpoint), recipe
        self._shipped, self._notes = Background.shipped(checkpoint.digest), list[str]()
        self._looked: dict[object, _Looked | None] = {}

    def by_words(self, courses: Sequence[Course]) -> Batch:
        """Each course has one class."""
        models = filters.as_models(self._said([course.subjects[0].words for course in courses]))
        learned = (Learned(None, model, np.empty(0), [], []) for model in models)
        return Batch(
            [self._new(own, own.subjects[0], result) for own, result in zip(courses, learned, strict=True)],
            {},
            [],
        )

    def by_pictures(self, course: Course) -> Iterator[Batch]:
        """A batch for each class."""
        for subject in course.subjects:
            self._notes = []
            new = self._teach(course, subject)
            cause = f"it has no usable example; {''.join(self._notes[:1])}"
            yield Batch([new] if new else [], {} if new else {subject.name: cause}, self._notes)

    def _said(self, words: Sequence[Sequence[str]]) -> list[filters.Filter]:
        queries = self._backbone.queries([PROMPT.format(text) for own in words for text in own])
        return [*map(learning.from_words, np.split(queries, np.cumsum([*map(len, words)])[:-1]))]

    def _new(self, course: Course, subject: Subject, learned: Learned) -> NewModel:
        return grading.new_model(course, subject, learned, learning.USUAL, self._recipe, learning.METHOD)

    def _teach(self, course: Course, subject: Subject) -> NewModel | None:
        taught, held_out = (
            [(entry, looked) for entry in entries if (looked := self._look(entry))]
            for entries in (subject.taught[:_MOST_TAUGHT], subject.held_out[:_MOST_HELD_OUT])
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
        learned = Learned(
            None, filters.as_models([final])[0], scores, [crops[i] for i in np.argsort(-scores)], []
        )
        new = self._new(course, subject, learned)
        if not (held_out and len(early := every[: sum(map(len, chosen[: len(taught)]))])):
            return new
        (trial,) = filters.as_models(
            [learning.from_examples(early, self._background(taught, course.boxed), words)]
        )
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
        return overlaps(entry.boxes(looked.size), looked.windows.boxes * (looked.size * 2))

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
        self, pictures: list[tuple[Labelled, _Looked]], background: Background, words: filters.Filter | None
    ) -> list[list[int]]:
        kept = [Windows(*(own[looked.order] for own in looked.windows)) for _, looked in pictures]
        found = learning.common_object(kept, background, words)
        return [[int(looked.order[index])] for (_, looked), index in zip(pictures, found, strict=True)]

    def _crops(self, entry: Labelled, looked: _Looked, chosen: list[int]) -> Iterator[Crop]:
        pixels = read_picture(entry.path, self._recipe.max_pixels).pixels
        for box in looked.windows.boxes[chosen] * np.tile(pixels.shape[1::-1], 2):
            side = max(1.0, *(box[2:] - box[:2]))
            yield as_crop(cut(pixels, box), _CROP_MARGIN * side, _CROP_PX / side)

    def _measured(self, new: NewModel, course: Course, subject: Subject, trial: Models) -> NewModel:
        own, showing = (
            {entry.path for entry in some} for some in (subject.held_out[:_MOST_HELD_OUT], subject.held_out)
        )
        others = [entry for entry in course.held_out if entry.path not in showing][:_MOST_OTHERS]
        segment = 0, trial, score_at_rate(learning.USUAL[None], EVALUATED_FALSE_ALARMS)
        entries, seen = [], []
        for entry in (*(entry for entry in course.held_out if entry.path in own), *others):
            if looked := self._look(entry):
                found = filters.search(compact(looked.windows, looked.order), looked.size, [segment])
                entries.append(entry)
                seen.append(Seen(looked.size, found["model"], found["score"], found["box"]))
        for ranking in rank(entries, seen, {0: subject.label}, course.boxed).values():
            return grading.measured(new, course, learning.USUAL, ranking, self._recipe)
        return new
