"""What either effort gives for a class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.model import Component, Models
from sightdb.detect.dpm.quantise import quantise
from sightdb.detect.dpm.training.box_regression import fit_box_regression
from sightdb.detect.dpm.training.latent import ComponentAlignment
from sightdb.indexer.engines.dpm.examples import PreparedExamples
from sightdb.results import Crop


class TrainedModel(NamedTuple):
    trial: Models | None
    """Before the held-out examples were added, if there were any."""
    final: Models
    scores: Array
    """The final model's, on the views of the first grid."""
    crops: list[Crop]
    """Best fitting first."""
    notes: list[str]


def finished(model: Sequence[Component], aligned: Sequence[ComponentAlignment], grids: int) -> Models:
    """Add box refinement to a model, from where it aligned with examples on so many grids."""
    return quantise(
        [[fit_box_regression(component, own, grids) for component, own in zip(model, aligned, strict=True)]]
    )


def learned(trial: Models | None, final: Models, scores: Array, material: PreparedExamples) -> TrainedModel:
    crops = [material.crops[index] for index in np.argsort(-scores[: len(material.crops)], kind="stable")]
    return TrainedModel(trial, final, scores, crops, material.notes)
