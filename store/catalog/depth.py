"""How deeply a class is searched, and how much of what is found is stored.

Both are settled when the class is registered, and each of its versions keeps them. Nothing here depends on
what else the store holds.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.calibration import confidence, score_at_rate
from sightdb.detect.recipe import Recipe
from sightdb.results import SHOWN_CONFIDENCE

BULK_CLASSES = 1000
"""Classes that are registered together with so many are taken to be rare, and are searched cheaply."""


class Depth(NamedTuple):
    """A field that is None is left as the class has it, or else as in THOROUGH."""

    budget: float | None = None
    """Multiplies the places that a proposer looks at."""
    floor: float | None = None
    """The lowest confidence that a sweep stores."""
    false_alarms: float | None = None
    """If no floor is set, it lies where background gives so many detections in a frame."""

    def with_defaults(self, fallback: "Depth") -> "Depth":
        """Return this depth, with what it leaves open taken from `fallback`."""
        stored = fallback if self.floor is None and self.false_alarms is None else self
        return stored._replace(budget=self.budget or fallback.budget)

    def floor_for(self, calibration: Array) -> float:
        """Return a model's lowest stored confidence. It is never above what a search shows by default."""
        if self.false_alarms is None:
            assert self.floor is not None
            return self.floor
        record = np.reshape(calibration, 1)
        return min(float(confidence(record, score_at_rate(record, self.false_alarms))[0]), SHOWN_CONFIDENCE)


THOROUGH_BUDGET = 5.0
THOROUGH = Depth(THOROUGH_BUDGET, false_alarms=2)
"""A rate of false alarms, unlike a confidence, keeps a weak class's ranking as well as a strong one's."""


class BulkDefaults(NamedTuple):
    """What an engine gives the classes that are registered by the thousand."""

    depth: Depth
    prior: float | None = None

    def depth_for(self, classes: int) -> Depth:
        return self.depth if classes >= BULK_CLASSES else Depth()

    def apply_to(self, recipe: Recipe, classes: int) -> Recipe:
        """Return the recipe with the budget, floor and prior that it leaves open set for so many classes."""
        depth = Depth(recipe.budget, recipe.floor).with_defaults(self.depth_for(classes))
        prior = recipe.prior or (self.prior if classes >= BULK_CLASSES else None)
        return replace(recipe, budget=depth.budget, floor=depth.floor, prior=prior)
