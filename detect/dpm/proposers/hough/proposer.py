"""The `hough` proposer: the forest's peaks say where, and for which class, the cascade should search."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import int64

from sightdb.detect.arrays import Float32s, Int8s, Ints, Pixels, Records
from sightdb.detect.dpm.cells import FIRST_PLACE, HYPOTHESIS
from sightdb.detect.dpm.model import Models
from sightdb.detect.dpm.proposers.hough.forest import Forest
from sightdb.detect.dpm.proposers.hough.voting import vote
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.proposers.sketch.cascade import (
    CascadeBudget,
    Search,
    run_cascade,
    top_k_per_group,
    untried_cells,
)
from sightdb.detect.dpm.proposers.sketch.proposer import SketchProposer
from sightdb.detect.dpm.proposers.sketch.shortlist import (
    MAX_VOTE,
    NO_VOTE,
    VoteRow,
    best_places,
    new_shortlists,
    offer,
    restart,
    vote_count,
)
from sightdb.detect.dpm.pyramid import root_places
from sightdb.detect.interface import DETECTION
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.simd import VECTOR_BYTES
from sightdb.detect.nms import BY_COVERAGE, nms

_HYPOTHESES, _PLACES = 17, 1600
"""For each class and for each component, at a budget of 1."""
_SIZE_RATIO, _REACH = 1.5, 0.33
"""A root is near if its side is within this ratio of a box's, and its centre within this share of it."""


@dataclass(frozen=True, eq=False)
class ForestVoter:
    """A forest and how it is used. All segments share one, and so one vote a picture."""

    forest: Forest
    prune: bool
    budget: float

    def best_peaks(self, pixels: Pixels) -> Records:
        """Return the strongest peaks of each class as PEAK records, sorted by class and best first."""
        peaks = vote(self.forest, pixels, self.prune).peaks
        return peaks[top_k_per_group(peaks["vote"], peaks["label"], max(1, int(_HYPOTHESES * self.budget)))]


def _hypotheses(scene: Scene, voter: ForestVoter) -> Records:
    assert scene.pixels is not None
    return voter.best_peaks(scene.pixels)


@dataclass(frozen=True)
class HoughProposer:
    """Proposes places near the forest's peaks, each for its peak's class only."""

    voter: ForestVoter
    labels: Ints
    """Each model's class in the forest, or -1."""
    fallback: SketchProposer
    """Searches for the models that the forest does not know."""
    reach_cells: int = 1

    @property
    def models(self) -> Models:
        return self.fallback.models

    def propose(self, scene: Scene, thresholds: Float32s) -> Records:
        known = np.where(self.labels >= 0, thresholds, np.float32(np.inf))
        unknown = np.where(self.labels < 0, thresholds, np.float32(np.inf))
        found = [np.empty(0, HYPOTHESIS)]
        if (unknown < np.inf).any():
            found.append(self.fallback.propose(scene, unknown))
        if (known < np.inf).any():
            budget = CascadeBudget.of(self.voter.budget, _PLACES)
            search = Search.of(scene, self.models, self.fallback.templates, known, budget, None)
            found.append(search.run(_propose, scene.once(_hypotheses, self.voter), self.labels))
        return np.concatenate(found)

    def unverified(self, scene: Scene) -> Records:
        """Return the forest's own boxes as DETECTION records. A score of 1 is its class's usual best vote."""
        peaks = scene.once(_hypotheses, self.voter)
        peaks = peaks[nms(peaks["label"].copy(), peaks["box"].copy(), BY_COVERAGE)]
        models, index = np.nonzero(self.labels[:, None] == peaks["label"])
        found = np.empty(len(index), DETECTION)
        found["model"], found["box"] = models, peaks["box"][index]
        found["score"] = (peaks["vote"] / self.voter.forest.typical_votes[peaks["label"]])[index]
        return found


@kernel
def _propose(search: Search, peaks: Records, labels: Ints, found: Records) -> int:
    sketch, count, only = search.sketch, 0, int64(0)
    votes = np.empty((2, sketch.cells.shape[1] // 2 + VECTOR_BYTES), np.int8)
    lists, tried = new_shortlists(int64(1), search.budget.places), untried_cells(sketch)
    for c in search.chosen:
        component = search.models.components[c]
        boxes = [peak.box for peak in peaks if peak.label == labels[component.model]]
        restart(lists, only, -np.inf)
        for index in range(len(sketch.grids) - 1, -1, -1):
            grid, cell_px = sketch.grids[index], search.pyramid.levels[index + sketch.per_octave].cell_px
            places = vote_count(grid, component)
            votes[:, :places] = NO_VOTE
            for rank, box in enumerate(boxes):
                _mark(grid, component, box, cell_px, max(MAX_VOTE - rank, 0), votes)
            for side in range(component.sides):
                offer(lists, only, votes[side], places, VoteRow(index, side, grid.first, 256, 0))
        count += run_cascade(search, c, best_places(lists, only), tried, found[count:])
    return count


@kernel
def _mark(grid: Any, component: Any, box: Float32s, cell_px: float, strength: int, votes: Int8s) -> None:
    """Give the places of one level that are near a box at least that vote."""
    height, width = (box[3] - box[1]) / cell_px, (box[2] - box[0]) / cell_px
    if not _SIZE_RATIO**-2 <= height * width / (component.rows * component.cols) <= _SIZE_RATIO**2:
        return
    rows, cols = root_places(grid, component)
    top = (box[1] + box[3]) / 2 / cell_px - component.rows / 2 - FIRST_PLACE
    left = (box[0] + box[2]) / 2 / cell_px - component.cols / 2 - FIRST_PLACE
    for y in range(max(round(top - _REACH * height), 0), min(round(top + _REACH * height) + 1, rows)):
        for x in range(max(round(left - _REACH * width), 0), min(round(left + _REACH * width) + 1, cols)):
            for side in range(component.sides):
                cell = y * grid.stride + (cols - 1 - x if side else x)
                if cell % 2 == 0:
                    votes[side, cell // 2] = max(votes[side, cell // 2], strength)
