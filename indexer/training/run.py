"""A training run: learn, grade and register classes, a batch at a time, and record how it went."""

import functools
import hashlib
import itertools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, NamedTuple

from sightdb.detect.training.recipe import Recipe
from sightdb.errors import SightdbError
from sightdb.indexer.importer import warn_of_flags
from sightdb.indexer.training import full
from sightdb.indexer.training.cache import open_cache
from sightdb.indexer.training.course import Course, Subject
from sightdb.indexer.training.grading import grade, held_out_chunks
from sightdb.indexer.training.learned import Learned
from sightdb.indexer.training.material import Map
from sightdb.indexer.training.quick import learn_quickly
from sightdb.results import Progress, TrainingReport
from sightdb.store import catalog, runs
from sightdb.store.catalog import NewModel
from sightdb.store.database import Database

log = logging.getLogger(__name__)

_CLASSES_A_BATCH = 64
_COURSES_A_TASK = 32
_NOTES = 20


class Batch(NamedTuple):
    """Classes that are committed together."""

    models: list[NewModel]
    failed: dict[str, str]
    notes: list[str]


def train(
    database: Database,
    courses: Sequence[Course],
    recipe: Recipe,
    replace: bool,
    workers: int | None,
    progress: Progress,
) -> TrainingReport:
    """A class that cannot be trained is reported, and keeps any version that it had."""
    names = [subject.name for course in courses for subject in course.subjects]
    lessons = {
        subject.name: hashlib.sha256(digest + repr(subject.label).encode()).digest()
        for course in courses
        for digest in [course.digest(recipe)]
        for subject in course.subjects
    }
    with database.transaction() as connection:
        done = runs.already_learned(connection, lessons)
        catalog.check_names(connection, [name for name in names if name not in done], replace)
    if done:
        log.info("Resuming: %d of %d classes were finished by an earlier run.", len(done), len(names))
    left = [
        course._replace(subjects=own)
        for course in courses
        if (own := [s for s in course.subjects if s.name not in done])
    ]

    failed, noted = dict[str, str](), 0
    with runs.recorded_run(database, **_facts(courses, recipe)) as run_id:
        for batch in _batches(database, left, recipe, workers, runs.ticking(database, run_id, progress)):
            for note in batch.notes[: max(0, _NOTES - noted)]:
                log.warning("Training %s", note)
            failed, noted = failed | batch.failed, noted + len(batch.notes)
            if batch.models:
                with database.transaction() as connection:
                    own_models = [
                        new._replace(training_run_id=run_id, lesson=lessons[new.name]) for new in batch.models
                    ]
                    catalog.register(connection, own_models, replace)
        if noted > _NOTES:
            log.warning("Training skipped %d more boxes or pictures.", noted - _NOTES)
        causes = "; ".join(
            f"cannot train {name!r}: {cause}" for name, cause in itertools.islice(failed.items(), 3)
        )
        if len(failed) == len(names):
            raise SightdbError(causes)
        runs.note(database, run_id, "failed" if failed else "done", causes or None)
    with database.transaction() as connection:
        trained = catalog.describe(
            connection, catalog.class_ids(connection, [name for name in names if name not in failed])
        )
    warn_of_flags(trained)
    return TrainingReport(run_id, trained, failed)


def _facts(courses: Sequence[Course], recipe: Recipe) -> dict[str, Any]:
    return {
        "recipe": asdict(recipe),
        "dataset": os.path.commonpath([course.source for course in courses]),
        "split": courses[0].split if len(courses) == 1 else None,
        "classes": sum(len(course.subjects) for course in courses),
        "pictures": sum(len(course.taught) + len(course.held_out) for course in courses),
        "objects": sum(subject.objects for course in courses for subject in course.subjects),
    }


def _batches(
    database: Database, courses: Sequence[Course], recipe: Recipe, workers: int | None, progress: Progress
) -> Iterator[Batch]:
    if recipe.effort == "full":
        total = sum(
            full.steps(course) + len(held_out_chunks(course, course.subjects, recipe)) for course in courses
        )
        with _on_workers(workers, total, progress) as each:
            for course in courses:
                names = repr([subject.label for subject in course.subjects]).encode()
                with open_cache(
                    database.home, hashlib.sha256(course.digest(recipe) + names).digest()
                ) as cache:
                    yield _graded(
                        course, course.subjects, full.learn_fully(course, recipe, cache, each), recipe, each
                    )
    elif (
        sum(len(course.subjects) for course in courses) == 1
    ):  # Starting Dask would take longer than the work.
        with ThreadPoolExecutor(workers or os.cpu_count()) as threads:
            progress(0, 1)
            yield _teach_alone(recipe, courses, threads.map)
            progress(1, 1)
    elif len(courses) == 1:
        (course,), learn = courses, functools.partial(learn_quickly, boxed=courses[0].boxed, recipe=recipe)
        groups = _cut(course.subjects, _CLASSES_A_BATCH)
        total = sum(len(group) + len(held_out_chunks(course, group, recipe)) for group in groups)
        with _on_workers(workers, total, progress) as each:
            for group in groups:
                yield _graded(course, group, [*each(learn, group)], recipe, each)
    elif courses:
        pictures = sum(len(course.taught) for course in courses) / len(courses)
        tasks = _cut(courses, max(1, min(int(_COURSES_A_TASK / pictures), len(courses) // 8)))
        with _on_workers(workers, len(tasks), progress) as each:
            yield from each(functools.partial(_teach_alone, recipe), tasks)


def _cut(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def _teach_alone(recipe: Recipe, courses: Sequence[Course], each: Map = map) -> Batch:
    """Courses of one class each."""
    batches = [
        _graded(
            course,
            course.subjects,
            [learn_quickly(course.subjects[0], course.boxed, recipe, each)],
            recipe,
            each,
        )
        for course in courses
    ]
    return Batch(
        [new for batch in batches for new in batch.models],
        {name: cause for batch in batches for name, cause in batch.failed.items()},
        [note for batch in batches for note in batch.notes],
    )


def _graded(
    course: Course, subjects: Sequence[Subject], results: Sequence[Learned | str], recipe: Recipe, each: Map
) -> Batch:
    pairs = [*zip(subjects, results, strict=True)]
    learned = [(subject, result) for subject, result in pairs if not isinstance(result, str)]
    failed = {subject.name: result for subject, result in pairs if isinstance(result, str)}
    return Batch(
        grade(course, learned, recipe, each), failed, [note for _, result in learned for note in result.notes]
    )


@contextmanager
def _on_workers(workers: int | None, total: int, progress: Progress) -> Iterator[Map]:
    """A `map` over Dask that counts each item as one of `total` steps."""
    from sightdb.indexer.cluster import local_pool

    counter = itertools.count(1)
    with local_pool(workers, total) as pool:

        def each(task: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
            for result in pool.in_order(task, items):
                progress(min(next(counter), total), total)
                yield result

        progress(0, total)
        yield each
        progress(total, total)
