"""Runs training: registers classes as they are finished, and records how the run went."""

import hashlib
import itertools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace as with_changes

from sightdb.detect.recipe import Recipe
from sightdb.engine_registry import AUTO, DEFAULT_ENGINE, ENGINE_FOR_WORDS, ENGINES
from sightdb.errors import SightdbError
from sightdb.indexer.engines import engine_class
from sightdb.indexer.engines.interface import TrainedBatch
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.training_runs.choosing import Trainer, choose
from sightdb.indexer.training_runs.importer import warn_of_flags
from sightdb.indexer.training_runs.training_set import TrainingSet, run_facts
from sightdb.results import EngineChoice, Progress, TrainingReport
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import registry, runs
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.schema import training_run

log = logging.getLogger(__name__)

_MAX_WARNINGS = 10
_CHOSEN_AT_ONCE = 20  # Part models of one dataset share their sweeps, and an interruption loses the choices.


def train(
    database: Database,
    training_sets: Sequence[TrainingSet],
    recipe: Recipe,
    replace: bool,
    workers: Workers,
    progress: Progress,
    review: Callable[[TrainedBatch], TrainedBatch] = lambda batch: batch,
) -> TrainingReport:
    """Train and register classes. One that cannot be trained is reported, and keeps any version it had.

    `review` may change or refuse each batch before it is registered.
    """
    names = [examples.name for training_set in training_sets for examples in training_set.classes]
    recipes = {
        name: engine_class(name).bulk_defaults.apply_to(with_changes(recipe, engine=name), len(names))
        for name in (ENGINES if recipe.engine == AUTO else [recipe.engine or DEFAULT_ENGINE])
    }
    recipe = recipes.get(recipe.engine or DEFAULT_ENGINE, recipe)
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

    trainers = {
        name: Trainer(engine_class(name).for_recipe(filled), filled) for name, filled in recipes.items()
    }
    for checkpoint in filter(None, (trainer.engine.checkpoint for trainer in trainers.values())):
        with database.transaction() as connection:
            registry.relocate(connection, checkpoint)
    failed, choices, note_count = dict[str, str](), dict[str, EngineChoice](), 0
    with runs.recorded(database, training_run, run_facts(training_sets, recipe)) as run:
        if recipe.engine == AUTO:
            batches = _train_best(database, trainers, remaining, workers, progress, choices)
        else:
            (trainer,) = trainers.values()
            batches = _train_with(database, trainer, remaining, workers, progress)
        for batch in map(review, batches):
            for note in batch.notes[: max(0, _MAX_WARNINGS - note_count)]:
                log.warning("Training %s", note)
            failed, note_count = failed | batch.failed, note_count + len(batch.notes)
            models = [
                new._replace(training_digest=digests[new.name], training_run_id=run.id)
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
    return TrainingReport(run.id, trained, failed, withheld, choices)


def _train_best(
    database: Database,
    trainers: Mapping[str, Trainer],
    training_sets: Sequence[TrainingSet],
    workers: Workers,
    progress: Progress,
    choices: dict[str, EngineChoice],
) -> Iterator[TrainedBatch]:
    """Train each class with the engine that suits it, and note that in `choices` if there was a choice."""
    named = [training_set for training_set in training_sets if not training_set.training]
    if named:
        yield from _train_with(database, trainers[ENGINE_FOR_WORDS], named, workers, progress)
    pictured = [training_set for training_set in training_sets if training_set.training]
    total = sum(len(training_set.classes) for training_set in pictured)

    def tick(*_: float) -> None:
        progress(len(choices), total + 1)

    for training_set in pictured:
        for classes in itertools.batched(training_set.classes, _CHOSEN_AT_ONCE, strict=False):
            for examples in classes:
                tick()
                choices[examples.name] = choose(database, trainers, training_set, examples, workers)
            for name, trainer in trainers.items():
                if won := [examples for examples in classes if choices[examples.name].engine == name]:
                    yield from _train_with(
                        database, trainer, [training_set._replace(classes=won)], workers, tick
                    )


def _train_with(
    database: Database, trainer: Trainer, sets: Sequence[TrainingSet], workers: Workers, progress: Progress
) -> Iterator[TrainedBatch]:
    """Yield one engine's batches, with its name and checkpoint on each model."""
    engine, recipe = trainer
    assert recipe.engine
    for batch in engine.train(database, sets, recipe, workers, progress):
        models = [
            new._replace(engine=recipe.engine, checkpoint=new.checkpoint or engine.checkpoint)
            for new in batch.models
        ]
        yield batch._replace(models=models)
