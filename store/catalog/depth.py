"""A class's depth: the search budget that it gets, and the lowest confidence that is stored of it.

Both are settled when the class is registered, and each of its versions keeps them. Nothing here depends on
what else the store holds.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Records
from sightdb.detect.calibration import confidence, score_at_rate
from sightdb.detect.recipe import Recipe
from sightdb.results import SHOWN_CONFIDENCE

BULK_CLASSES = 1000
"""When this many classes are registered together, each is assumed to be rare, and is searched cheaply."""
_HUGE_CLASSES = 10_000


class Depth(NamedTuple):
    """A budget and a storage threshold. A field that is None keeps the class's value, or takes THOROUGH's."""

    budget: float | None = None
    """Multiplies the number of candidate locations that a proposer tries."""
    floor: float | None = None
    """The lowest confidence that a sweep stores."""
    false_alarms: float | None = None
    """If no floor is set, it is where background images give this many false positives per frame."""

    def with_defaults(self, fallback: Depth) -> Depth:
        """Return this depth, with its unset fields taken from `fallback`."""
        stored = fallback if self.floor is None and self.false_alarms is None else self
        return stored._replace(budget=self.budget or fallback.budget)

    def floor_for(self, calibration: Records) -> float:
        """Return the floor for a CALIBRATION record. It is never above what a search shows by default."""
        if self.false_alarms is None:
            assert self.floor is not None
            return self.floor
        record = np.reshape(calibration, 1)
        return min(float(confidence(record, score_at_rate(record, self.false_alarms))[0]), SHOWN_CONFIDENCE)


THOROUGH_BUDGET = 5.0
THOROUGH = Depth(THOROUGH_BUDGET, false_alarms=2)
"""A rate of false alarms, unlike a confidence, keeps a weak class's ranking as well as a strong one's."""


class BulkDefaults(NamedTuple):
    """An engine's defaults for classes that are registered by the thousand."""

    depth: Depth
    prior: float | None = None
    huge_floor: float | None = None
    """The floor for ten times as many, whose rows would otherwise outweigh the rest of a frame."""

    def depth_for(self, class_count: int) -> Depth:
        """Return the default depth when this many classes are registered together."""
        if self.huge_floor and class_count >= _HUGE_CLASSES:
            return self.depth._replace(floor=self.huge_floor)
        return self.depth if class_count >= BULK_CLASSES else Depth()

    def apply_to(self, recipe: Recipe, class_count: int) -> Recipe:
        """Return the recipe with its unset budget, floor and prior filled in for this many classes."""
        depth = Depth(recipe.budget, recipe.floor).with_defaults(self.depth_for(class_count))
        prior = recipe.prior or (self.prior if class_count >= BULK_CLASSES else None)
        return replace(recipe, budget=depth.budget, floor=depth.floor, prior=prior)
