"""Implements `--engine auto`: says when it is the default, and compares the engines by cross-validation."""

import itertools
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from sightdb.detect.calibration import rarity
from sightdb.detect.geometry import iou
from sightdb.detect.metrics import average_precision
from sightdb.detect.recipe import Recipe
from sightdb.detect.settings import Settings
from sightdb.engine_registry import AUTO, DEFAULT_ENGINE, ENGINE_FOR_WORDS
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.engines.interface import Engine
from sightdb.indexer.evaluation.matching import (
    EVALUATED_FALSE_ALARMS,
    PictureDetections,
    Ranking,
    rank,
    score_file,
)
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.scoring.scorer import Scorer
from sightdb.indexer.training_runs.training_set import ClassExamples, TrainingSet, grouped_copies
from sightdb.results import EngineChoice
from sightdb.store.catalog import registry
from sightdb.store.postgres.database import Database

_FOLDS = 3
_MAX_POSITIVES, _MAX_NEGATIVES = 14, 6
"""The pictures with and without the class that measure one fold."""
_AP_DEVIATION = 0.5
"""About the standard error of a difference in AP, times the root of the number of objects."""


class Trainer(NamedTuple):
    """An engine that is ready to train, and the recipe with that engine's defaults."""

    engine: Engine
    recipe: Recipe


def with_engine(connection: Connection, recipe: Recipe, has_pictures: bool = True) -> Recipe:
    """Return the recipe with the default engine, if it names none.

    That is AUTO where sweeps run the recipe's detector anyway. It then uses no naming model unless they run
    that too.
    """
    if not has_pictures and recipe.engine in (None, AUTO):
        return replace(recipe, engine=ENGINE_FOR_WORDS)
    if recipe.engine:
        return recipe
    names = recipe.checkpoint, os.path.abspath(recipe.checkpoint)
    running = [used for used in registry.active_checkpoints(connection) if used.name in names]
    if not running or recipe.has_part_model_options:
        return replace(recipe, engine=DEFAULT_ENGINE)
    if recipe.naming == Recipe.naming:
        naming = [used.naming.name for used in running if used.naming not in (None, registry.NO_NAMING)]
        recipe = replace(recipe, naming=naming[0] if naming else registry.NO_NAMING.name)
    return replace(recipe, engine=AUTO)


def choose(
    database: Database,
    trainers: Mapping[str, Trainer],
    training_set: TrainingSet,
    examples: ClassExamples,
    workers: Workers,
) -> EngineChoice:
    """Train each engine without a fold of a class's pictures, and measure all on that fold, in turn.

    It stops once one engine leads by two standard errors. The pretrained engine generalises better from a few
    examples, so it starts half of one ahead, and wins where nothing can be measured. Only it can use words.
    """
    rankings = {name: list[Ranking]() for name in trainers}
    choice = EngineChoice(ENGINE_FOR_WORDS, {}, 0)
    for fold in () if examples.words else _folds(training_set, examples):
        measured = {name: _measure(database, trainer, fold, workers) for name, trainer in trainers.items()}
        if not (found := [ranking for ranking in measured.values() if ranking]):
            continue
        for name, ranking in measured.items():
            rankings[name].append(ranking or found[0]._replace(matches=found[0].matches[:0]))
        aps = {name: _pooled_ap(folds) for name, folds in rankings.items()}
        objects = choice.objects + found[0].objects
        error = _AP_DEVIATION / objects**0.5
        merits = aps | {ENGINE_FOR_WORDS: aps[ENGINE_FOR_WORDS] + error / 2}
        best, second, *_ = sorted(merits, key=merits.__getitem__, reverse=True)
        choice = EngineChoice(best, aps, objects)
        if merits[best] - merits[second] > 2 * error:
            break
    return choice


def _folds(training_set: TrainingSet, examples: ClassExamples) -> Iterator[TrainingSet]:
    """Yield sets of the one class whose `held_out` pictures are a fold. There are none for one picture."""
    pictures, positives = training_set.training + training_set.held_out, examples.training + examples.held_out
    showing = {entry.path for entry in positives}
    with_class = grouped_copies(positives)
    without = grouped_copies([entry for entry in pictures if entry.path not in showing])
    can_be_wrong = training_set.boxed or without
    for fold in range(min(_FOLDS, len(with_class)) if can_be_wrong and with_class[1:] else 0):
        groups = with_class[fold::_FOLDS][:_MAX_POSITIVES] + without[fold::_FOLDS][:_MAX_NEGATIVES]
        left_out, tested = (
            {entry.path for entry in itertools.chain(*groups)},
            {group[0].path for group in groups},
        )
        training = [entry for entry in positives if entry.path not in left_out]
        yield training_set._replace(
            training=[entry for entry in pictures if entry.path not in left_out],
            held_out=[entry for entry in pictures if entry.path in tested],
            classes=[examples._replace(training=training, held_out=[])],
        )


def _measure(database: Database, trainer: Trainer, fold: TrainingSet, workers: Workers) -> Ranking | None:
    """Return an engine's matches in a fold, if it can learn the class.

    They are scored by their rarity, which compares across the folds' models.
    """
    engine, recipe = trainer
    batches = engine.train(database, [fold._replace(held_out=[])], recipe, workers, lambda done, total: None)
    for trial in [new for batch in batches for new in batch.models]:
        settings = Settings(max_pixels=recipe.max_pixels, budget=recipe.budget)
        scorer = Scorer.of_models(
            engine, {0: (trial.model, trial.calibration)}, settings, EVALUATED_FALSE_ALARMS
        )
        found = [score_file(scorer, entry.path) for entry in fold.held_out]
        if not fold.is_complete:
            found = [*map(_near_labels, fold.held_out, found)]
        for ranking in rank(fold.held_out, found, {0: fold.classes[0].label}, fold.boxed).values():
            ranking.matches["score"] = rarity(trial.calibration, ranking.matches["score"])
            return ranking
    return None


def _near_labels(entry: Labelled, found: PictureDetections | str) -> PictureDetections | str:
    """Drop the detections that touch none of a picture's boxes, since they may be objects with no label."""
    if isinstance(found, str) or not entry.names:
        return found
    is_near = iou(found.boxes, entry.boxes(found.size)).any(axis=1)
    return PictureDetections(found.size, found.keys[is_near], found.scores[is_near], found.boxes[is_near])


def _pooled_ap(rankings: list[Ranking]) -> float:
    matches = np.concatenate([ranking.matches for ranking in rankings])
    objects = sum(ranking.objects for ranking in rankings)
    return average_precision(matches["score"], matches["outcome"], objects)[1]
