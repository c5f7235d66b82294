"""Refines a part model on marks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sightdb.detect.arrays import Floats, Records
from sightdb.detect.dpm import background
from sightdb.detect.dpm.model import Models
from sightdb.detect.dpm.quantise import as_floats, quantise
from sightdb.detect.dpm.training import refining
from sightdb.detect.dpm.training.examples import crop_example, make_view
from sightdb.detect.dpm.training.latent import align
from sightdb.detect.dpm.training.layout import Outline
from sightdb.indexer.media.pictures import from_jpeg
from sightdb.store.catalog.registry import NewModel
from sightdb.store.results.snapshots import MarkedFrame

_EXAMPLES_IN_A_PACK = 1000
"""What a class with no examples of its own counts as."""


class DpmRefiner:
    """Implements `Refiner` for part models. A marked box's features are its HOG view."""

    def __init__(self, unrefined: NewModel) -> None:
        self._unrefined = unrefined
        self._components = as_floats(Models.from_buffers(*unrefined.model))
        self._rng = np.random.default_rng(0)
        self._outlines = [
            Outline(component.shape_cells, component.edges_cells) for component in self._components
        ]

    def features(self, frame: MarkedFrame) -> list[Any]:
        examples = (crop_example(from_jpeg(crop.jpeg), np.array(crop.box)) for crop in frame.crops)
        return [make_view(example, self._outlines, self._rng) for example in examples]

    def scores(self, model: Models, features: Sequence[Any]) -> Floats:
        return align(as_floats(model), features, free=True).scores

    def learn(self, right: Sequence[Any], wrong: Sequence[Any]) -> Models:
        examples = len(self._unrefined.examples) or _EXAMPLES_IN_A_PACK
        tail_scale = float(self._unrefined.calibration["tail_scale"])
        return quantise([refining.refine_model(self._components, tail_scale, examples, right, wrong)])

    def calibration(self, model: Models) -> Records:
        """Fit the background's tail again, and keep the odds that the class had."""
        refitted = background.calibrate(model, self._unrefined.prior)
        refitted[["log_odds", "slope"]] = self._unrefined.calibration[["log_odds", "slope"]].item()
        return refitted.reshape(())
