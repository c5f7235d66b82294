"""How training is spread over workers, and cut into batches of classes that are committed together."""

import functools
import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sightdb.cores import available_cores
from sightdb.detect.training.recipe import Recipe
from sightdb.indexer.training import full
from sightdb.indexer.training.cache import open_cache
from sightdb.indexer.training.course import Course
from sightdb.indexer.training.grading import calibrated, grade, held_out_chunks
from sightdb.indexer.training.learned import Learned
from sightdb.indexer.training.material import Map
from sightdb.indexer.training.quick import learn_quickly
from sightdb.results import Progress
from sightdb.store.registry import NewModel

Item = TypeVar("Item")

_CLASSES_A_BATCH = 100  # With full effort, each takes up to half a gigabyte of cache.
_PICTURES_A_TASK = 32


class Batch(NamedTuple):
    models: list[NewModel]
    failed: dict[str, str]
    notes: list[str]


def batches(
    home: Path, courses: Sequence[Course], recipe: Recipe, workers: int | None, progress: Progress
) -> Iterator[Batch]:
    """Several courses have one class each."""
    groups = [own._replace(subjects=some) for own in courses for some in _cut(own.subjects, _CLASSES_A_BATCH)]
    if recipe.effort == "quick" and len(courses) > 1:
        pictures = sum(len(course.taught) for course in courses) / len(courses)
        tasks = _cut(groups, max(1, min(int(_PICTURES_A_TASK / pictures), len(courses) // 8)))
        with on_workers(workers, len(tasks), progress) as each:
            yield from each(functools.partial(_one_by_one, recipe), tasks)
    elif recipe.effort == "quick" and sum(len(group.subjects) for group in groups) == 1:
        with ThreadPoolExecutor(workers or available_cores()) as threads:  # Dask takes longer to start.
            yield _one_by_one(recipe, groups, threads.map)
    elif groups:
        with on_workers(workers, sum(_steps(group, recipe) for group in groups), progress) as each:
            for group in groups:
                yield from _together(home, group, recipe, each)


def _cut(items: list[Item], size: int) -> list[list[Item]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def _steps(course: Course, recipe: Recipe) -> int:
    learning = full.steps(course) if recipe.effort == "full" else len(course.subjects)
    return learning + len(held_out_chunks(course, course.subjects, recipe))


def _together(home: Path, course: Course, recipe: Recipe, each: Map) -> Iterator[Batch]:
    """Checkpoints stay until the caller has committed the batch and comes back for more."""
    if recipe.effort == "quick":
        learn = functools.partial(learn_quickly, boxed=course.boxed, recipe=recipe)
        yield _graded([course], [*each(learn, course.subjects)], recipe, each)
    else:
        labels = repr([subject.label for subject in course.subjects]).encode()
        with open_cache(home, hashlib.sha256(course.digest(recipe) + labels).digest()) as cache:
            yield _graded([course], full.learn_fully(course, recipe, cache, each), recipe, each)


def _one_by_one(recipe: Recipe, courses: Sequence[Course], each: Map = map) -> Batch:
    """Quick training of courses with one class each. `each` spreads a class's pictures."""
    return _graded(
        courses, [learn_quickly(own.subjects[0], own.boxed, recipe, each) for own in courses], recipe, each
    )


def _graded(courses: Sequence[Course], results: Sequence[Learned | str], recipe: Recipe, each: Map) -> Batch:
    """Takes a result for each subject of each course."""
    finals = iter(calibrated([result.final for result in results if not isinstance(result, str)]))
    batch, waiting = Batch([], {}, []), iter(results)
    for course in courses:
        learned = []
        for subject, result in zip(course.subjects, waiting, strict=False):
            if isinstance(result, str):
                batch.failed[subject.name] = result
            else:
                learned.append((subject, result, next(finals).calibration))
                batch.notes.extend(result.notes)
        batch.models.extend(grade(course, learned, recipe, each))
    return batch


@contextmanager
def on_workers(workers: int | None, total: int, progress: Progress) -> Iterator[Map]:
    """A `map` over Dask that counts each item as one of `total` steps."""
    from sightdb.indexer.cluster import local_pool

    counter = itertools.count(1)
    with local_pool(workers, total) as pool:

        def each(task: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
            for result in pool.in_order(task, items):
                progress(min(next(counter), total - 1), total)
                yield result

        progress(0, total)
        yield each
        progress(total, total)
