"""The cascade, which narrows a component's vote map down to the few peaks that are verified.

Dean et al. report the peaks of the vote as they are. Votes are rough, though, so the best places are narrowed
down by ever dearer estimates of their score: the template, there and at the four places beside, and then the
stages of `estimate.py`.

A component's search ends when enough places in a row fall short, and the sooner the further they do. So a
crowd gets more time than a blank wall. Nothing depends on any other component.
"""

import heapq
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from sightdb.detect.arrays import Bools, Float32s, Floats, Int8s, Ints, Records, UInt8s
from sightdb.detect.dpm.cells import FIRST_PLACE, HYPOTHESIS
from sightdb.detect.dpm.filters import oriented, part_filters, root_filter
from sightdb.detect.dpm.model import Models
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.proposers.sketch.estimate import PART_PLACE, place_parts, root_score, settle_root
from sightdb.detect.dpm.proposers.sketch.features import Sketch, sketch_picture
from sightdb.detect.dpm.proposers.sketch.shortlist import shortlist, template_scores
from sightdb.detect.dpm.proposers.sketch.templates import Templates
from sightdb.detect.dpm.pyramid import Pyramid, bias, root_places
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.products import window_product

_USUAL_CELLS = 24_000  # The sketch of a 500x375 photo has a little fewer.
_MARGINS = (0.15, 0.09, 0.06, 0.04, 0.02)
"""How far below the threshold each stage's estimate may lie, as a share of the template's slack."""
_USUAL_SHORTFALL, _MIN_MISS, _MIN_MISSES = 0.25, 0.1, 4


class CascadeBudget(NamedTuple):
    """What one component may spend on a photo. A larger picture gets more places and peaks."""

    places: int
    """How many the template scores."""
    patience: float
    """How many in a row may fall short by the usual amount."""
    max_peaks: int

    @classmethod
    def of(cls, budget: float, places: int = 120) -> CascadeBudget:
        """Scale the limits by `budget`. Those for 1 were chosen on held-out photos of VOC2007 trainval."""
        return cls(max(1, int(places * budget)), 2.0 * budget, int(40 * max(1, budget) ** 0.5))


class Search(NamedTuple):
    """What the kernels need to search some models in one picture."""

    pyramid: Pyramid
    sketch: Sketch
    models: Models
    templates: Templates
    thresholds: Float32s
    chosen: Ints
    """The components of the models that are turned on."""
    budget: CascadeBudget

    @classmethod
    def of(
        cls, scene: Scene, models: Models, templates: Templates, thresholds: Float32s, budget: CascadeBudget
    ) -> Search:
        """Set up the search of a scene, with the budget scaled to its size."""
        sketch = scene.once(sketch_picture)
        size = max(1.0, sketch.cells.shape[1] / _USUAL_CELLS)
        budget = budget._replace(
            places=int(size * budget.places),
            patience=size * budget.patience,
            max_peaks=int(size * budget.max_peaks),
        )
        chosen = np.flatnonzero(thresholds[models.components["model"]] < np.inf)
        return cls(scene.pyramid, sketch, models, templates, thresholds, chosen, budget)

    def run(self, find: Callable[..., int], *tables: Any) -> Records:
        """Return the HYPOTHESIS records that the kernel `find(search, *tables, found)` writes and counts."""
        found = np.empty(len(self.chosen) * self.budget.max_peaks, HYPOTHESIS)
        return found[: find(self, *tables, found)].copy()


@kernel
def run_cascade(search: Search, c: int, spans: Records, votes: Int8s, found: Records) -> int:
    """Fill `found` with HYPOTHESIS records of component c, from its vote map. Return their number."""
    (pyramid, sketch, models), budget = search[:3], search.budget
    component, template = models.components[c], search.templates.table[c]
    stored = search.templates.weights[template.first_cell :][: component.rows * component.cols]
    weights = oriented(stored, component.cols, int64(0))
    places = shortlist(sketch, component, spans, votes, budget.places)
    scores = template_scores(sketch, component, weights, places)
    # A key has the penalised score, negated, in its high half and the place's index in its low half.
    queue = [
        (int(spans[place.grid].penalty * template.unit) - scores[i] << 32) + i
        for i, place in enumerate(places)
    ]
    heapq.heapify(queue)
    roots = [root_filter(models, component, side)[0] for side in range(component.sides)]
    filters = [part_filters(models, component, side) for side in range(component.sides)]
    parts = models.parts[component.first_part : component.first_part + component.parts]
    threshold = search.thresholds[component.model]
    placed = np.empty(len(parts), PART_PLACE)
    cells = pyramid.cells
    tried, count, missed = np.zeros(sketch.cells.shape[:2], np.bool_), 0, 0.0
    while len(queue) and missed < budget.patience and count < budget.max_peaks:
        i = heapq.heappop(queue) & 0xFFFFFFFF
        side = int64(places[i].side)
        grid = sketch.grids[places[i].grid]
        peak = found[count]
        cell = _best_beside(sketch.cells[side], grid, component, weights, int64(places[i].cell), scores[i])
        if not (_is_new(tried[side], cell, grid.stride) and _locate(grid, component, side, cell, peak)):
            continue
        peak.component = c
        peak.side = side
        peak.level = places[i].grid + sketch.per_octave
        level, fine = pyramid.levels[peak.level], pyramid.levels[places[i].grid]
        base = bias(component, int64(peak.level), sketch.per_octave)
        rigid = base + root_score(cells, level, component, roots[side], int64(peak.y), int64(peak.x))
        for stage, margin in enumerate(_MARGINS):
            if stage < len(_MARGINS) - 1:
                moved = place_parts(cells, fine, component, parts, filters[side], peak, stage, placed)
                peak.score = rigid + moved
            else:
                peak.score = base + settle_root(cells, level, component, parts, roots[side], peak, placed)
            shortfall = (threshold - peak.score) / template.slack
            if shortfall > margin:
                miss = max((shortfall / _USUAL_SHORTFALL) ** 2, _MIN_MISS)
                missed += min(miss, budget.patience / _MIN_MISSES)
                break
        else:
            count, missed = count + 1, 0.0
    return count


@kernel
def _best_beside(cells: UInt8s, grid: Any, component: Any, weights: Int8s, cell: int, score: int) -> int:
    """Return the best of a cell and the four beside it, for which no vote was cast."""
    best = cell
    for step in (-grid.stride, -1, 1, grid.stride):
        other = max(cell + step, grid.first)
        product = window_product(cells, other, grid.stride, weights, component.rows, component.cols)
        best, score = (other, product) if product > score else (best, score)
    return best


@kernel
def _is_new(tried: Bools, cell: int, stride: int) -> bool:
    """Return whether no place within a cell of this one was tried. If so, it now counts as tried."""
    if tried[cell]:
        return False
    for row in (cell - stride, cell, cell + stride):
        for near in range(max(row - 1, 0), row + 2):
            tried[near] = True
    return True


@kernel
def _locate(grid: Any, component: Any, side: int, cell: int, peak: Any) -> Any:
    """Set the peak's y and x, and return whether a root may lie there."""
    rows, cols = root_places(grid, component)
    y, x = divmod(cell - grid.first, grid.stride)
    peak.y, peak.x = FIRST_PLACE + y, FIRST_PLACE + (cols - 1 - x if side else x)
    return y < rows and x < cols


def top_k_per_group(scores: Floats, groups: Ints, k: int) -> Bools:
    """Flag the k highest of (n,) scores within each group."""
    order = np.lexsort((-scores, groups))
    flags = np.empty(len(order), bool)
    flags[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order]) < k
    return flags
