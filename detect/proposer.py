"""What every proposer does: name the few places that are worth the verifier's time."""

from typing import Protocol

import numpy as np

from sightdb.detect.geometry import Array
from sightdb.detect.model import Models
from sightdb.detect.pyramid import Pyramid

HYPOTHESIS = np.dtype(
    [("component", "i4"), ("side", "i4"), ("level", "i4"), ("y", "i4"), ("x", "i4"), ("score", "f4")]
)
"""A root's place. Side 1 is the mirror image. Until it is verified, the score is the proposer's estimate."""


class Proposer(Protocol):
    """Searches one fixed set of models."""

    @property
    def models(self) -> Models: ...

    @property
    def reach_cells(self) -> int:
        """How far from a hypothesis the verifier should look: 0 or 1."""

    def propose(self, pyramid: Pyramid, thresholds: Array) -> Array:
        """Hypotheses that may reach their model's float32 threshold. An infinite one turns a model off."""
