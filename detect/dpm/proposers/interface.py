"""What every proposer does: name the few places that are worth the verifier's time."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, Protocol

from sightdb.detect.arrays import Float32s, Pixels, Records
from sightdb.detect.dpm.model import Models
from sightdb.detect.dpm.pyramid import Pyramid


class Scene:
    """A picture's pyramid, and what proposers derive from it. All segments and threads share one."""

    def __init__(self, pyramid: Pyramid, pixels: Pixels | None = None) -> None:
        self.pyramid, self.pixels = pyramid, pixels
        self._derived: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def once[Derived](self, derive: Callable[..., Derived], *arguments: Hashable) -> Derived:
        """Return `derive(scene, *arguments)`, which is computed at the first call and then cached."""
        with self._lock:
            if (derive, arguments) not in self._derived:
                self._derived[derive, arguments] = derive(self, *arguments)
            derived: Derived = self._derived[derive, arguments]
        return derived


class Proposer(Protocol):
    """Searches one fixed set of models."""

    @property
    def models(self) -> Models: ...

    @property
    def reach_cells(self) -> int:
        """How far from a hypothesis the verifier should look: 0 or 1."""

    def propose(self, scene: Scene, thresholds: Float32s) -> Records:
        """Return HYPOTHESIS records that may reach their model's threshold. Infinity turns a model off."""
