"""Measures trial models on the held-out pictures, and fits the final models' confidence to the result."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sightdb.detect import background
from sightdb.detect.calibration import confidence, fit_odds, rarity, score_at_rate
from sightdb.detect.geometry import Array
from sightdb.detect.model import Models
from sightdb.detect.peaks import Funnel
from sightdb.detect.precision import IGNORED, RIGHT
from sightdb.detect.settings import Settings
from sightdb.detect.sketch import SketchProposer
from sightdb.detect.training.recipe import PRIOR, Recipe
from sightdb.errors import UnreadableFileError
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.engines.interface import Sight
from sightdb.indexer.engines.parts import PartsEngine
from sightdb.indexer.judging import EVALUATED_FALSE_ALARMS, Ranking, Seen, rank
from sightdb.indexer.media.pictures import read_picture
from sightdb.indexer.training.course import Course, Subject
from sightdb.indexer.training.learned import Learned
from sightdb.indexer.training.material import Map
from sightdb.results import SHOWN_CONFIDENCE
from sightdb.store.bank import Snapshot
from sightdb.store.depth import THOROUGH_BUDGET, Depth
from sightdb.store.grades import Grade
from sightdb.store.registry import NewModel

_MOST_PICTURES = {"quick": 100, "full": 2000}
"""For each class, of those that show it."""
_MOST_OTHERS = 200
_FEWEST_TO_FLAG = 8
_PICTURES_A_TASK = 8


def held_out_chunks(course: Course, subjects: Sequence[Subject], recipe: Recipe) -> list[list[Labelled]]:
    """The pictures on which these classes are measured: their own, and some more."""
    own = {entry.path for subject in subjects for entry in subject.held_out[: _MOST_PICTURES[recipe.effort]]}
    others = (
        {*[entry.path for entry in course.held_out if entry.path not in own][:_MOST_OTHERS]} if own else set()
    )
    pictures = [entry for entry in course.held_out if entry.path in own or entry.path in others]
    return [pictures[first : first + _PICTURES_A_TASK] for first in range(0, len(pictures), _PICTURES_A_TASK)]


class Calibrated(NamedTuple):
    model: Models
    calibration: Array
    """From background alone, for the default prior."""


def calibrated(models: Sequence[Models]) -> list[Calibrated]:
    """Many at once cost far less than one by one."""
    return (
        [*map(Calibrated, models, background.calibrate(Models.concatenate(models), PRIOR))] if models else []
    )


def grade(
    course: Course, results: Sequence[tuple[Subject, Learned, Array]], recipe: Recipe, each: Map
) -> list[NewModel]:
    """Each result comes with its final model's calibration."""
    tried = {key: own.trial for key, (_, own, _) in enumerate(results) if own.trial}
    trials = dict(zip(tried, calibrated([*tried.values()]), strict=True))
    chunks = held_out_chunks(course, [results[key][0] for key in trials], recipe)
    swept = each(functools.partial(_sweep, trials, recipe), chunks)
    read = [
        (entry, seen)
        for chunk, found in zip(chunks, swept, strict=True)
        for entry, seen in zip(chunk, found, strict=True)
        if seen
    ]
    labels = {key: results[key][0].label for key in trials}
    rankings = rank([entry for entry, _ in read], [seen for _, seen in read], labels, course.boxed)
    models = [new_model(course, *result, recipe, background.METHOD) for result in results]
    for key, ranking in rankings.items():
        models[key] = measured(models[key], course, trials[key].calibration, ranking, recipe)
    return models


def _sweep(trials: dict[int, Calibrated], recipe: Recipe, chunk: list[Labelled]) -> list[Seen | None]:
    models = Models.concatenate([trial.model for trial in trials.values()])
    calibrations = np.array([trial.calibration for trial in trials.values()])
    thresholds = score_at_rate(calibrations, EVALUATED_FALSE_ALARMS)
    budget = recipe.budget or THOROUGH_BUDGET
    snapshot = Snapshot([SketchProposer.of(models, Funnel.of(budget))], np.arange(models.size), [budget])
    engine = PartsEngine(snapshot, calibrations, Settings(max_pixels=recipe.max_pixels))
    keys = np.array([*trials])
    swept = list[Seen | None]()
    for entry in chunk:
        try:
            picture = read_picture(entry.path, recipe.max_pixels)
        except UnreadableFileError:  # Reported with the examples, if it has any.
            swept.append(None)
            continue
        (found,) = engine.search([Sight(picture.size, picture)], thresholds, map)
        found = found[found["score"] >= thresholds[found["model"]]]
        swept.append(Seen(picture.size, keys[found["model"]], found["score"], found["box"]))
    return swept


def new_model(
    course: Course, subject: Subject, learned: Learned, calibration: Array, recipe: Recipe, method: str
) -> NewModel:
    in_dataset = subject.objects / (len(course.taught) + len(course.held_out)) if subject.objects else PRIOR
    prior = in_dataset if recipe.prior == "dataset" else recipe.prior or PRIOR
    calibration = _with_odds(
        calibration, calibration["log_odds"] + np.log(prior / PRIOR), calibration["slope"]
    )
    return NewModel(
        subject.name, learned.final, calibration, method, prior, course.source,
        mid=subject.mid, flag=background.flag(calibration, learned.scores), examples=learned.crops,
        depth=Depth(recipe.budget, recipe.floor),
    )  # fmt: skip


def measured(new: NewModel, course: Course, trial: Array, ranking: Ranking, recipe: Recipe) -> NewModel:
    """Rarity means the same for the trial and the final model, so odds that fit the one serve the other."""
    scores, verdicts = ranking.judged["score"], ranking.judged["verdict"]
    right, odds = verdicts == RIGHT, new.calibration[["log_odds", "slope"]].item()
    # Where every picture shows the class and has no box, no detection can be wrong.
    can_be_wrong = course.boxed or ranking.objects < ranking.pictures
    if can_be_wrong:
        counted = ranking.judged[verdicts != IGNORED]
        commonness = ranking.objects / ranking.pictures / new.prior
        rarities = rarity(trial, counted["score"])
        odds = fit_odds(new.calibration, rarities, counted["verdict"] == RIGHT, ranking.pictures, commonness)
    confidences = confidence(_with_odds(trial, *odds), scores)
    new = new._replace(recall=float((confidences[right] >= SHOWN_CONFIDENCE).sum() / ranking.objects))
    if ranking.objects >= _FEWEST_TO_FLAG:
        missed = np.full(ranking.objects - right.sum(), -np.inf)
        # With no boxes, any detection in a picture counts, so background alone gives most pictures one.
        chance = 1 if course.boxed else 0.1
        new = new._replace(flag=background.flag(trial, np.concatenate([scores[right], missed]), chance))
    if not can_be_wrong:
        return new
    own = Grade(
        course.source,
        f"held out of {course.split}",
        ranking.pictures,
        "boxes" if course.boxed else "pictures",
        Settings(max_pixels=recipe.max_pixels).identity(),
        ranking.score(confidences),
    )
    method = f"{new.method}, and {ranking.objects} held-out objects"
    return new._replace(calibration=_with_odds(new.calibration, *odds), method=method, grades=[own])


def _with_odds(calibration: Array, log_odds: float, slope: float | Array) -> Array:
    return np.array(
        (calibration["tail_score"], calibration["tail_scale"], log_odds, slope), calibration.dtype
    )
