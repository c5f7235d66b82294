"""Implements `--effort quick`: trains one class from its own pictures, without mining negatives."""

import itertools

from sightdb.detect.dpm.training.latent import align
from sightdb.detect.dpm.training.quick import fit_to_mean, initial_model
from sightdb.detect.recipe import Recipe
from sightdb.indexer.engines.dpm.examples import NothingToLearnError, prepare
from sightdb.indexer.engines.dpm.trained_model import TrainedModel, finalise, with_ranked_crops
from sightdb.indexer.engines.interface import Map
from sightdb.indexer.training_runs.training_set import ClassExamples


def learn_quickly(
    examples: ClassExamples, boxed: bool, recipe: Recipe, each: Map = map
) -> TrainedModel | str:
    """Return the class's trained model, or the reason why it has none."""
    try:
        prepared = prepare(examples, boxed, recipe, each)
    except NothingToLearnError as error:
        return str(error)
    grids, trial = len(prepared.training), None
    views = [*itertools.chain(*prepared.training)]
    model, alignment = initial_model(prepared.outlines, views, recipe.parts, recipe.root)
    if prepared.held_out[0]:
        trial = finalise(model, alignment.components, grids)
        by_grid = map(list.__add__, prepared.training, prepared.held_out)
        alignment = align(model, itertools.chain(*by_grid), free=False)
        model = [*map(fit_to_mean, model, alignment.components)]
    scores = alignment.scores[: len(prepared.training[0]) + len(prepared.held_out[0])]
    return with_ranked_crops(trial, finalise(model, alignment.components, grids), scores, prepared)
