"""Calibrates trained part models on background, and measures them on their held-out pictures."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from sightdb.detect.arrays import Records
from sightdb.detect.dpm import background
from sightdb.detect.dpm.model import Models
from sightdb.detect.recipe import PRIOR, Recipe
from sightdb.detect.settings import Settings
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.engines.dpm.engine import DpmEngine
from sightdb.indexer.engines.dpm.trained_model import TrainedModel
from sightdb.indexer.engines.interface import Map
from sightdb.indexer.evaluation.matching import EVALUATED_FALSE_ALARMS, PictureDetections, rank, score_file
from sightdb.indexer.scoring.scorer import Scorer
from sightdb.indexer.training_runs.held_out import fit_to_held_out, new_model
from sightdb.indexer.training_runs.training_set import ClassExamples, TrainingSet
from sightdb.store.catalog.registry import NewModel

_MAX_POSITIVES = {"quick": 100, "full": 2000}
"""The most held-out pictures that show a class which it is measured on."""
_MAX_NEGATIVES = 200
_PICTURES_PER_TASK = 8


def held_out_chunks(
    training_set: TrainingSet, classes: Sequence[ClassExamples], recipe: Recipe
) -> list[list[Labelled]]:
    """Return the pictures that measure these classes, a list to a task: those with them, and some without."""
    limit = _MAX_POSITIVES[recipe.effort]
    paths = {entry.path for examples in classes for entry in examples.held_out[:limit]}
    if paths:
        others = [entry.path for entry in training_set.held_out if entry.path not in paths]
        paths.update(others[:_MAX_NEGATIVES])
    pictures = [entry for entry in training_set.held_out if entry.path in paths]
    return [
        pictures[first : first + _PICTURES_PER_TASK] for first in range(0, len(pictures), _PICTURES_PER_TASK)
    ]


class CalibratedModel(NamedTuple):
    """One part model with its calibration."""

    model: Models
    calibration: Records
    """A CALIBRATION record from background alone, for the default prior."""


def calibrated(models: Sequence[Models]) -> list[CalibratedModel]:
    """Calibrate models on background. Many at once cost far less than one by one."""
    if not models:
        return []
    return [*map(CalibratedModel, models, background.calibrate(Models.concatenate(models), PRIOR))]


def measure(
    training_set: TrainingSet,
    results: Sequence[tuple[ClassExamples, TrainedModel, Records]],
    recipe: Recipe,
    each: Map,
) -> list[NewModel]:
    """Return models ready to register, measured on held-out pictures. Each comes with its CALIBRATION."""
    tried = {key: trained.trial for key, (_, trained, _) in enumerate(results) if trained.trial}
    trials = dict(zip(tried, calibrated([*tried.values()]), strict=True))
    chunks = held_out_chunks(training_set, [results[key][0] for key in trials], recipe)
    outcomes = itertools.chain(*each(functools.partial(_score_chunk, trials, recipe), chunks))
    labels = {key: results[key][0].label for key in trials}
    # An unreadable picture is reported with the examples, if it has any.
    rankings = rank([*itertools.chain(*chunks)], [*outcomes], labels, training_set.boxed)
    method = background.METHOD
    models = [
        new_model(
            training_set, examples, trained.final, calibration, recipe, method, trained.scores, trained.crops
        )
        for examples, trained, calibration in results
    ]
    for key, ranking in rankings.items():
        models[key] = fit_to_held_out(models[key], training_set, trials[key].calibration, ranking, recipe)
    return models


def _score_chunk(
    trials: dict[int, CalibratedModel], recipe: Recipe, chunk: list[Labelled]
) -> list[PictureDetections | str]:
    settings = Settings(max_pixels=recipe.max_pixels, budget=recipe.budget)
    scorer = Scorer.of_models(DpmEngine(), trials, settings, EVALUATED_FALSE_ALARMS)
    return [score_file(scorer, entry.path) for entry in chunk]
