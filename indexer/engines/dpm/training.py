"""How training is spread over workers, and cut into batches of classes that are committed together."""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from sightdb.detect.recipe import Recipe
from sightdb.indexer.engines.dpm import full
from sightdb.indexer.engines.dpm.cache import open_cache
from sightdb.indexer.engines.dpm.held_out import calibrated, grade, held_out_chunks
from sightdb.indexer.engines.dpm.quick import learn_quickly
from sightdb.indexer.engines.dpm.trained_model import TrainedModel
from sightdb.indexer.engines.interface import Map, TrainedBatch
from sightdb.indexer.execution.executor import Threads, Workers, counted_map
from sightdb.indexer.training_runs.training_set import TrainingSet
from sightdb.results import Progress

Item = TypeVar("Item")

_CLASSES_A_BATCH = 100  # With full effort, each takes up to half a gigabyte of cache.
_PICTURES_A_TASK = 32


def train(
    home: Path, courses: Sequence[TrainingSet], recipe: Recipe, workers: Workers, progress: Progress
) -> Iterator[TrainedBatch]:
    """Several courses have one class each."""
    groups = [own._replace(classes=some) for own in courses for some in _cut(own.classes, _CLASSES_A_BATCH)]
    if recipe.effort == "quick" and len(courses) > 1:
        pictures = sum(len(course.training) for course in courses) / len(courses)
        tasks = _cut(groups, max(1, min(int(_PICTURES_A_TASK / pictures), len(courses) // 8)))
        with counted_map(workers, len(tasks), progress) as each:
            yield from each(functools.partial(_one_by_one, recipe), tasks)
    elif recipe.effort == "quick" and sum(len(group.classes) for group in groups) == 1:
        with Threads(workers.number) as threads:  # Dask takes longer to start.
            yield _one_by_one(recipe, groups, threads.map)
    elif groups:
        with counted_map(workers, sum(_steps(group, recipe) for group in groups), progress) as each:
            for group in groups:
                yield from _together(home, group, recipe, each)


def _cut(items: list[Item], size: int) -> list[list[Item]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def _steps(course: TrainingSet, recipe: Recipe) -> int:
    learning = full.steps(course) if recipe.effort == "full" else len(course.classes)
    return learning + len(held_out_chunks(course, course.classes, recipe))


def _together(home: Path, course: TrainingSet, recipe: Recipe, each: Map) -> Iterator[TrainedBatch]:
    """Checkpoints stay until the caller has committed the batch and comes back for more."""
    if recipe.effort == "quick":
        learn = functools.partial(learn_quickly, boxed=course.boxed, recipe=recipe)
        yield _graded([course], [*each(learn, course.classes)], recipe, each)
    else:
        labels = repr([subject.label for subject in course.classes]).encode()
        with open_cache(home, hashlib.sha256(course.digest(recipe) + labels).digest()) as cache:
            yield _graded([course], full.learn_fully(course, recipe, cache, each), recipe, each)


def _one_by_one(recipe: Recipe, courses: Sequence[TrainingSet], each: Map = map) -> TrainedBatch:
    """Quick training of courses with one class each. `each` spreads a class's pictures."""
    return _graded(
        courses, [learn_quickly(own.classes[0], own.boxed, recipe, each) for own in courses], recipe, each
    )


def _graded(
    courses: Sequence[TrainingSet], results: Sequence[TrainedModel | str], recipe: Recipe, each: Map
) -> TrainedBatch:
    """Takes a result for each subject of each course."""
    finals = iter(calibrated([result.final for result in results if not isinstance(result, str)]))
    batch, waiting = TrainedBatch([], {}, []), iter(results)
    for course in courses:
        learned = []
        for subject, result in zip(course.classes, waiting, strict=False):
            if isinstance(result, str):
                batch.failed[subject.name] = result
            else:
                learned.append((subject, result, next(finals).calibration))
                batch.notes.extend(result.notes)
        batch.models.extend(grade(course, learned, recipe, each))
    return batch
