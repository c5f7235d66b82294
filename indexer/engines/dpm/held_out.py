"""Calibrates trained part models on background, and measures them on their held-out pictures."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from sightdb.detect.arrays import Array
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

_MOST_PICTURES = {"quick": 100, "full": 2000}
"""For each class, of those that show it."""
_MOST_OTHERS = 200
_PICTURES_A_TASK = 8


def held_out_chunks(
    course: TrainingSet, subjects: Sequence[ClassExamples], recipe: Recipe
) -> list[list[Labelled]]:
    """The pictures on which these classes are measured: their own, and some more."""
    own = {entry.path for subject in subjects for entry in subject.held_out[: _MOST_PICTURES[recipe.effort]]}
    others = (
        {*[entry.path for entry in course.held_out if entry.path not in own][:_MOST_OTHERS]} if own else set()
    )
    pictures = [entry for entry in course.held_out if entry.path in own or entry.path in others]
    return [pictures[first : first + _PICTURES_A_TASK] for first in range(0, len(pictures), _PICTURES_A_TASK)]


class CalibratedModel(NamedTuple):
    model: Models
    calibration: Array
    """From background alone, for the default prior."""


def calibrated(models: Sequence[Models]) -> list[CalibratedModel]:
    """Many at once cost far less than one by one."""
    return (
        [*map(CalibratedModel, models, background.calibrate(Models.concatenate(models), PRIOR))]
        if models
        else []
    )


def grade(
    course: TrainingSet,
    results: Sequence[tuple[ClassExamples, TrainedModel, Array]],
    recipe: Recipe,
    each: Map,
) -> list[NewModel]:
    """Each result comes with its final model's calibration."""
    tried = {key: own.trial for key, (_, own, _) in enumerate(results) if own.trial}
    trials = dict(zip(tried, calibrated([*tried.values()]), strict=True))
    chunks = held_out_chunks(course, [results[key][0] for key in trials], recipe)
    swept = each(functools.partial(_score_chunk, trials, recipe), chunks)
    read = [
        (entry, seen)
        for chunk, found in zip(chunks, swept, strict=True)
        for entry, seen in zip(chunk, found, strict=True)
        if isinstance(
            seen, PictureDetections
        )  # An unreadable picture is reported with the examples, if it has any.
    ]
    labels = {key: results[key][0].label for key in trials}
    rankings = rank([entry for entry, _ in read], [seen for _, seen in read], labels, course.boxed)
    models = [
        new_model(
            course,
            subject,
            trained.final,
            calibration,
            recipe,
            background.METHOD,
            trained.scores,
            trained.crops,
        )
        for subject, trained, calibration in results
    ]
    for key, ranking in rankings.items():
        models[key] = fit_to_held_out(models[key], course, trials[key].calibration, ranking, recipe)
    return models


def _score_chunk(
    trials: dict[int, CalibratedModel], recipe: Recipe, chunk: list[Labelled]
) -> list[PictureDetections | str]:
    settings = Settings(max_pixels=recipe.max_pixels, budget=recipe.budget)
    scorer = Scorer.of_models(DpmEngine(), trials, settings, EVALUATED_FALSE_ALARMS)
    return [score_file(scorer, entry.path) for entry in chunk]
