"""`--effort quick`: one class from its own pictures."""

import itertools

from sightdb.detect.dpm.training.latent import align
from sightdb.detect.dpm.training.quick import fit_to_mean, initial_model
from sightdb.detect.recipe import Recipe
from sightdb.indexer.engines.dpm.examples import NothingToLearnError, prepare
from sightdb.indexer.engines.dpm.trained_model import TrainedModel, finished, learned
from sightdb.indexer.engines.interface import Map
from sightdb.indexer.training_runs.training_set import ClassExamples


def learn_quickly(subject: ClassExamples, boxed: bool, recipe: Recipe, each: Map = map) -> TrainedModel | str:
    """The result, or why there is none."""
    try:
        material = prepare(subject, boxed, recipe, each)
    except NothingToLearnError as error:
        return str(error)
    grids, trial = len(material.training), None
    model, alignment = initial_model(
        material.outlines, [*itertools.chain(*material.training)], recipe.parts, recipe.root
    )
    if material.held_out[0]:
        trial = finished(model, alignment.components, grids)
        alignment = align(
            model, itertools.chain(*map(list.__add__, material.training, material.held_out)), free=False
        )
        model = [*map(fit_to_mean, model, alignment.components)]
    scores = alignment.scores[: len(material.training[0]) + len(material.held_out[0])]
    return learned(trial, finished(model, alignment.components, grids), scores, material)
