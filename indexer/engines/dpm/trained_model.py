"""The result of training one part model, with either effort."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Floats
from sightdb.detect.dpm.model import Component, Models
from sightdb.detect.dpm.quantise import quantise
from sightdb.detect.dpm.training.box_regression import fit_box_regression
from sightdb.detect.dpm.training.latent import ComponentAlignment
from sightdb.indexer.engines.dpm.examples import PreparedExamples
from sightdb.results import Crop


class TrainedModel(NamedTuple):
    """A class's final model, and what is needed to measure and show it."""

    trial: Models | None
    """The model before the held-out examples were added, if there were any."""
    final: Models
    scores: Floats
    """The final model's score for each view of the first grid."""
    crops: list[Crop]
    """The examples, highest score first."""
    notes: list[str]


def finalise(model: Sequence[Component], aligned: Sequence[ComponentAlignment], grids: int) -> Models:
    """Fit box regression to a model's alignments with its examples on so many grids, and quantise it."""
    pairs = zip(model, aligned, strict=True)
    return quantise([[fit_box_regression(component, alignment, grids) for component, alignment in pairs]])


def with_ranked_crops(
    trial: Models | None, final: Models, scores: Floats, prepared: PreparedExamples
) -> TrainedModel:
    """Assemble a class's result, with its examples' crops sorted by score."""
    crops = [prepared.crops[index] for index in np.argsort(-scores[: len(prepared.crops)], kind="stable")]
    return TrainedModel(trial, final, scores, crops, prepared.notes)
