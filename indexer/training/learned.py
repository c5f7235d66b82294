"""What either effort gives for a class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sightdb.detect import background
from sightdb.detect.geometry import Array
from sightdb.detect.model import Component, Models
from sightdb.detect.quantise import quantise
from sightdb.detect.training.edges import with_edges
from sightdb.detect.training.latent import Aligned
from sightdb.detect.training.recipe import PRIOR
from sightdb.indexer.training.material import Material
from sightdb.results import Crop


class Calibrated(NamedTuple):
    model: Models
    calibration: Array
    """From background alone, for the default prior."""


class Learned(NamedTuple):
    trial: Calibrated | None
    """Before the held-out examples were added, if there were any."""
    final: Calibrated
    flag: str | None
    crops: list[Crop]
    """Best fitting first."""
    notes: list[str]


def calibrated(model: Sequence[Component], aligned: Sequence[Aligned], grids: int) -> Calibrated:
    """Add box refinement to a model, from where it aligned with examples on so many grids."""
    models = quantise(
        [[with_edges(component, own, grids) for component, own in zip(model, aligned, strict=True)]]
    )
    return Calibrated(models, background.calibrate(models, PRIOR)[0])


def learned(trial: Calibrated | None, final: Calibrated, scores: Array, material: Material) -> Learned:
    """`scores` are the final model's on the views of the first grid."""
    crops = [material.crops[index] for index in np.argsort(-scores[: len(material.crops)], kind="stable")]
    return Learned(trial, final, background.flag(final.calibration, scores), crops, material.notes)
