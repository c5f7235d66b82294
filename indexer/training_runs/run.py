"""A training run: register classes as they are learned, and record how it went."""

import hashlib
import itertools
import logging
import os
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from sightdb.detect.recipe import Recipe
from sightdb.engine_registry import DEFAULT_ENGINE
from sightdb.errors import SightdbError
from sightdb.indexer.engines import engine_class
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.training_runs.importer import warn_of_flags
from sightdb.indexer.training_runs.training_set import TrainingSet
from sightdb.results import Progress, TrainingReport
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import registry, runs
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.schema import training_run

log = logging.getLogger(__name__)

_NOTES = 10


def train(
    database: Database,
    courses: Sequence[TrainingSet],
    recipe: Recipe,
    replace: bool,
    workers: Workers,
    progress: Progress,
) -> TrainingReport:
    """A class that cannot be trained is reported, and keeps any version that it had."""
    names = [subject.name for course in courses for subject in course.classes]
    recipe = engine_class(recipe.engine).bulk_defaults.apply_to(recipe, len(names))
    lessons = {
        subject.name: hashlib.sha256(digest + repr((subject.label, *subject.words)).encode()).digest()
        for course in courses
        for digest in [course.digest(recipe)]
        for subject in course.classes
    }
    with database.transaction() as connection:
        done = runs.already_trained(connection, lessons)
        registry.check_names(connection, [name for name in names if name not in done], replace)
    if done:
        log.info("Resuming: %d of %d classes were finished by an earlier run.", len(done), len(names))
    left = [
        course._replace(classes=own)
        for course in courses
        if (own := [s for s in course.classes if s.name not in done])
    ]

    engine = engine_class(recipe.engine).for_recipe(recipe)
    if engine.checkpoint:
        with database.transaction() as connection:
            registry.relocate(connection, engine.checkpoint)
    failed, noted = dict[str, str](), 0
    with runs.recorded(database, training_run, _facts(courses, recipe)) as run:
        origin: dict[str, Any] = {
            "training_run_id": run.id,
            "engine": recipe.engine or DEFAULT_ENGINE,
            "checkpoint": engine.checkpoint,
        }
        for batch in engine.train(database, left, recipe, workers.here(), run.with_heartbeat(progress)):
            for note in batch.notes[: max(0, _NOTES - noted)]:
                log.warning("Training %s", note)
            failed, noted = failed | batch.failed, noted + len(batch.notes)
            if batch.models:
                with database.transaction() as connection:
                    own_models = [
                        new._replace(training_digest=lessons[new.name], **origin) for new in batch.models
                    ]
                    registry.register(connection, own_models, replace)
        if noted > _NOTES:
            log.warning("Training skipped %d more boxes or pictures.", noted - _NOTES)
        causes = "; ".join(
            f"cannot train {name!r}: {cause}" for name, cause in itertools.islice(failed.items(), 3)
        )
        if len(failed) == len(names):
            raise SightdbError(causes)
        run.note("failed" if failed else "done", causes or None)
    with database.transaction() as connection:
        trained = catalog.describe(
            connection, catalog.class_ids(connection, [name for name in names if name not in failed])
        )
    warn_of_flags(trained)
    return TrainingReport(run.id, trained, failed)


def _facts(courses: Sequence[TrainingSet], recipe: Recipe) -> dict[str, Any]:
    return {
        "recipe": asdict(recipe),
        "dataset": os.path.commonpath([own.source for own in courses if own.training] or [courses[0].source]),
        "split": courses[0].split if len(courses) == 1 else None,
        "classes": sum(len(course.classes) for course in courses),
        "pictures": sum(len(course.training) + len(course.held_out) for course in courses),
        "objects": sum(subject.objects for course in courses for subject in course.classes),
    }
