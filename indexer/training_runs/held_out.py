"""Fits a trained model's confidence to how its trial version did on the held-out pictures."""

from collections.abc import Sequence

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.calibration import confidence, diagnose, fit_odds, rarity
from sightdb.detect.interface import FlatModel
from sightdb.detect.metrics import IGNORED, TRUE_POSITIVE
from sightdb.detect.recipe import PRIOR, Recipe
from sightdb.detect.settings import Settings
from sightdb.indexer.evaluation.matching import Ranking
from sightdb.indexer.training_runs.training_set import ClassExamples, TrainingSet
from sightdb.results import SHOWN_CONFIDENCE, Crop
from sightdb.store.catalog.depth import Depth
from sightdb.store.catalog.evaluations import EvalResult
from sightdb.store.catalog.registry import NewModel

_FEWEST_TO_FLAG = 8


def new_model(
    course: TrainingSet,
    subject: ClassExamples,
    model: FlatModel,
    calibration: Array,
    recipe: Recipe,
    method: str,
    example_scores: Array,
    crops: Sequence[Crop],
) -> NewModel:
    in_dataset = subject.objects / (len(course.training) + len(course.held_out)) if subject.objects else PRIOR
    prior = in_dataset if recipe.prior == "dataset" else recipe.prior or PRIOR
    calibration = _with_odds(
        calibration, calibration["log_odds"] + np.log(prior / PRIOR), calibration["slope"]
    )
    return NewModel(
        subject.name, model, calibration, method, prior, course.source,
        mid=subject.mid, flag=diagnose(calibration, example_scores), examples=crops,
        depth=Depth(recipe.budget, recipe.floor),
    )  # fmt: skip


def fit_to_held_out(
    new: NewModel, course: TrainingSet, trial: Array, ranking: Ranking, recipe: Recipe
) -> NewModel:
    """Rarity means the same for the trial and the final model, so odds that fit the one serve the other."""
    scores, verdicts = ranking.matches["score"], ranking.matches["outcome"]
    right, odds = verdicts == TRUE_POSITIVE, new.calibration[["log_odds", "slope"]].item()
    # Where every picture shows the class and has no box, no detection can be wrong.
    can_be_wrong = course.boxed or ranking.objects < ranking.pictures
    if can_be_wrong:
        counted = ranking.matches[verdicts != IGNORED]
        commonness = ranking.objects / ranking.pictures / new.prior
        rarities = rarity(trial, counted["score"])
        odds = fit_odds(
            new.calibration, rarities, counted["outcome"] == TRUE_POSITIVE, ranking.pictures, commonness
        )
    confidences = confidence(_with_odds(trial, *odds), scores)
    new = new._replace(recall=float((confidences[right] >= SHOWN_CONFIDENCE).sum() / ranking.objects))
    if ranking.objects >= _FEWEST_TO_FLAG:
        missed = np.full(ranking.objects - right.sum(), -np.inf)
        # With no boxes, any detection in a picture counts, so background alone gives most pictures one.
        chance = 1 if course.boxed else 0.1
        new = new._replace(flag=diagnose(trial, np.concatenate([scores[right], missed]), chance))
    if not can_be_wrong:
        return new
    own = EvalResult(
        course.source,
        f"held out of {course.split}",
        ranking.pictures,
        "boxes" if course.boxed else "pictures",
        Settings(max_pixels=recipe.max_pixels).identity(),
        ranking.score(confidences),
    )
    method = f"{new.method}, and {ranking.objects} held-out objects"
    return new._replace(calibration=_with_odds(new.calibration, *odds), method=method, evaluations=[own])


def _with_odds(calibration: Array, log_odds: float, slope: float | Array) -> Array:
    return np.array(
        (calibration["tail_score"], calibration["tail_scale"], log_odds, slope), calibration.dtype
    )
