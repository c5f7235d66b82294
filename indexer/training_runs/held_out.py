"""Fits a class's confidence to how its trial model, trained without the held-out pictures, did on them."""

from collections.abc import Sequence

import numpy as np

from sightdb.detect.arrays import Floats, Records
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

_MIN_TO_FLAG = 8


def new_model(
    training_set: TrainingSet,
    examples: ClassExamples,
    model: FlatModel,
    calibration: Records,
    recipe: Recipe,
    method: str,
    example_scores: Floats,
    crops: Sequence[Crop],
) -> NewModel:
    """Wrap a trained model for registration, moving its CALIBRATION record to the recipe's prior."""
    pictures = len(training_set.training) + len(training_set.held_out)
    in_dataset = examples.objects / pictures if examples.objects else PRIOR
    prior = in_dataset if recipe.prior == "dataset" else recipe.prior or PRIOR
    log_odds = calibration["log_odds"] + np.log(prior / PRIOR)
    calibration = _with_odds(calibration, log_odds, calibration["slope"])
    return NewModel(
        examples.name, model, calibration, method, prior, training_set.source,
        mid=examples.mid, flag=diagnose(calibration, example_scores), examples=crops,
        depth=Depth(recipe.budget, recipe.floor),
    )  # fmt: skip


def fit_to_held_out(
    new: NewModel, training_set: TrainingSet, trial: Records, ranking: Ranking, recipe: Recipe
) -> NewModel:
    """Return the model with the odds, recall, flag and evaluation that the held-out pictures give.

    `trial` is the trial model's CALIBRATION record. Rarity means the same for the trial and the final model,
    so odds that fit one serve the other.
    """
    scores, outcomes = ranking.matches["score"], ranking.matches["outcome"]
    is_hit, odds = outcomes == TRUE_POSITIVE, new.calibration[["log_odds", "slope"]].item()
    # Where every picture shows the class and has no box, no detection can be wrong.
    can_be_wrong = training_set.boxed or ranking.objects < ranking.pictures
    if can_be_wrong:
        counted = outcomes != IGNORED
        commonness = ranking.objects / ranking.pictures / new.prior
        rarities = rarity(trial, scores[counted])
        odds = fit_odds(new.calibration, rarities, is_hit[counted], ranking.pictures, commonness)
    confidences = confidence(_with_odds(trial, *odds), scores)
    new = new._replace(recall=float((confidences[is_hit] >= SHOWN_CONFIDENCE).sum() / ranking.objects))
    if ranking.objects >= _MIN_TO_FLAG:
        missed = np.full(ranking.objects - is_hit.sum(), -np.inf)
        # With no boxes, any detection in a picture counts, so background alone gives most pictures one.
        chance = 1 if training_set.boxed else 0.1
        new = new._replace(flag=diagnose(trial, np.concatenate([scores[is_hit], missed]), chance))
    if not can_be_wrong:
        return new
    evaluation = EvalResult(
        training_set.source,
        f"held out of {training_set.split}",
        ranking.pictures,
        "boxes" if training_set.boxed else "pictures",
        Settings(max_pixels=recipe.max_pixels).identity(),
        ranking.score(confidences),
    )
    method = f"{new.method}, and {ranking.objects} held-out objects"
    calibration = _with_odds(new.calibration, *odds)
    return new._replace(calibration=calibration, method=method, evaluations=[evaluation])


def _with_odds(calibration: Records, log_odds: float, slope: float | Records) -> Records:
    tail = calibration["tail_score"], calibration["tail_scale"]
    return np.array((*tail, log_odds, slope), calibration.dtype)
