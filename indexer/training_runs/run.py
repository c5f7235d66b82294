"""Runs training: registers classes as they are finished, and records how the run went."""

import hashlib
import logging
from collections.abc import Sequence
from typing import Any

from sightdb.detect.recipe import Recipe
from sightdb.engine_registry import DEFAULT_ENGINE
from sightdb.errors import SightdbError
from sightdb.indexer.engines import engine_class
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.training_runs.importer import warn_of_flags
from sightdb.indexer.training_runs.training_set import TrainingSet, run_facts
from sightdb.results import Progress, TrainingReport
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import registry, runs
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.schema import training_run

log = logging.getLogger(__name__)

_MAX_WARNINGS = 10


def train(
    database: Database,
    training_sets: Sequence[TrainingSet],
    recipe: Recipe,
    replace: bool,
    workers: Workers,
    progress: Progress,
) -> TrainingReport:
    """Train and register classes. One that cannot be trained is reported, and keeps any version it had."""
    names = [examples.name for training_set in training_sets for examples in training_set.classes]
    recipe = engine_class(recipe.engine).bulk_defaults.apply_to(recipe, len(names))
    digests = {}
    for training_set in training_sets:
        set_digest = training_set.digest(recipe)
        for examples in training_set.classes:
            class_key = repr((examples.label, examples.withheld, *examples.words)).encode()
            digests[examples.name] = hashlib.sha256(set_digest + class_key).digest()
    with database.transaction() as connection:
        done = runs.already_trained(connection, digests)
        registry.check_names(connection, [name for name in names if name not in done], replace)
    if done:
        log.info("Resuming: %d of %d classes were finished by an earlier run.", len(done), len(names))
    remaining = []
    for training_set in training_sets:
        if classes := [examples for examples in training_set.classes if examples.name not in done]:
            remaining.append(training_set._replace(classes=classes))

    engine = engine_class(recipe.engine).for_recipe(recipe)
    if engine.checkpoint:
        with database.transaction() as connection:
            registry.relocate(connection, engine.checkpoint)
    failed, note_count = dict[str, str](), 0
    with runs.recorded(database, training_run, run_facts(training_sets, recipe)) as run:
        origin: dict[str, Any] = {"training_run_id": run.id, "engine": recipe.engine or DEFAULT_ENGINE}
        for batch in engine.train(database, remaining, recipe, workers, run.with_heartbeat(progress)):
            for note in batch.notes[: max(0, _MAX_WARNINGS - note_count)]:
                log.warning("Training %s", note)
            failed, note_count = failed | batch.failed, note_count + len(batch.notes)
            models = [
                new._replace(
                    training_digest=digests[new.name],
                    checkpoint=new.checkpoint or engine.checkpoint,
                    **origin,
                )
                for new in batch.models
            ]
            if models:
                with database.transaction() as connection:
                    registry.register(connection, models, replace)
        if note_count > _MAX_WARNINGS:
            log.warning("Training skipped %d more boxes or pictures.", note_count - _MAX_WARNINGS)
        causes = "; ".join(f"cannot train {name!r}: {cause}" for name, cause in [*failed.items()][:3])
        if len(failed) == len(names):
            raise SightdbError(causes)
        run.note("failed" if failed else "done", causes or None)
    with database.transaction() as connection:
        trained = catalog.describe(
            connection, catalog.class_ids(connection, [name for name in names if name not in failed])
        )
    warn_of_flags(trained)
    withheld = {
        examples.name: examples.withheld
        for training_set in training_sets
        for examples in training_set.classes
        if examples.withheld
    }
    return TrainingReport(run.id, trained, failed, withheld)
