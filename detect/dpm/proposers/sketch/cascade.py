"""The cascade, which narrows a component's vote map down to the few peaks that are verified.

Dean et al. report the peaks of the vote as they are. Votes are rough, though, so the best places are narrowed
down by ever dearer estimates of their score: the template, there and at the four places beside, and then the
stages of `estimate.py`.

A component's search ends when enough places in a row fall short, and the sooner the further they do. So a
crowd gets more time than a blank wall. It also leaves out every place below its gate: a score that background
rarely reaches nearly always comes with a good match of the template. Nothing depends on any other component.
"""

import heapq
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from sightdb.detect.arrays import Bools, Float32s, Floats, Int8s, Int32s, Ints, Records, UInt8s
from sightdb.detect.calibration import rarity
from sightdb.detect.dpm.cells import FIRST_PLACE, HYPOTHESIS
from sightdb.detect.dpm.filters import part_filters, root_filter
from sightdb.detect.dpm.model import Models
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.proposers.sketch.estimate import PART_PLACE, place_parts, root_score, settle_root
from sightdb.detect.dpm.proposers.sketch.features import Sketch, sketch_picture
from sightdb.detect.dpm.proposers.sketch.shortlist import level_penalty, template_scores
from sightdb.detect.dpm.proposers.sketch.templates import Templates
from sightdb.detect.dpm.pyramid import Pyramid, bias, root_places
from sightdb.detect.kernels.jit import inner_kernel, kernel
from sightdb.detect.kernels.products import window_product

_USUAL_CELLS = 24_000  # The sketch of a 500x375 photo has a little fewer.
_MARGINS = (0.15, 0.09, 0.06, 0.04, 0.02)
"""How far below the threshold each stage's estimate may lie, as a share of the template's slack."""
_USUAL_SHORTFALL, _MIN_MISS, _MIN_MISSES = 0.25, 0.1, 4
_GATE, _GATE_PER_RARITY, _MAX_GATE = 2.3, 0.27, 4.0
"""The gate at a budget of 1, in standard deviations of the template's score, by the threshold's rarity."""
_BESIDE_MARGIN = 0.3
"""How far below the gate a place's score may lie, since a cell beside it may be better."""


class CascadeBudget(NamedTuple):
    """What one component may spend on a photo. A larger picture gets more places and peaks."""

    places: int
    """How many the template scores."""
    patience: float
    """How many in a row may fall short by the usual amount."""
    max_peaks: int
    leniency: float = 0.0
    """What is taken from the gate."""

    @classmethod
    def of(cls, budget: float, places: int = 120) -> CascadeBudget:
        """Scale the limits by `budget`. Those for 1 were chosen on held-out photos of VOC2007 trainval."""
        patience, max_peaks = max(2.0 * budget, 6.0), int(40 * max(1, budget) ** 0.5)
        return cls(max(1, int(places * budget)), patience, max_peaks, budget - 1.0)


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
    gates: Float32s
    """For each model, the lowest penalised template score that is followed up, in standard deviations."""

    @classmethod
    def of(
        cls,
        scene: Scene,
        models: Models,
        templates: Templates,
        thresholds: Float32s,
        budget: CascadeBudget,
        calibration: Records | None,
    ) -> Search:
        """Set up the search of a scene, with the budget scaled to its size.

        `calibration` has a record for each model. Without it there are no gates.
        """
        sketch = scene.once(sketch_picture)
        size = max(1.0, sketch.cells.shape[1] / _USUAL_CELLS)
        budget = budget._replace(
            places=int(size * budget.places),
            patience=size * budget.patience,
            max_peaks=int(size * budget.max_peaks),
        )
        chosen = np.flatnonzero(thresholds[models.components["model"]] < np.inf)
        rarities = (
            np.full(len(thresholds), -np.inf) if calibration is None else rarity(calibration, thresholds)
        )
        gates = np.minimum(_GATE + _GATE_PER_RARITY * rarities, _MAX_GATE) - budget.leniency
        return cls(scene.pyramid, sketch, models, templates, thresholds, chosen, budget, gates.astype("f4"))

    def run(self, find: Callable[..., int], *tables: Any) -> Records:
        """Return the HYPOTHESIS records that the kernel `find(search, *tables, found)` writes and counts."""
        found = np.empty(len(self.chosen) * self.budget.max_peaks, HYPOTHESIS)
        return found[: find(self, *tables, found)].copy()


@kernel
def untried_cells(sketch: Sketch) -> Int32s:
    """Return the table in which `run_cascade` notes the component that last tried each side's cells."""
    return np.full(sketch.cells.shape[:2], -1, np.int32)


@kernel
def run_cascade(search: Search, c: int, places: Records, tried: Int32s, found: Records) -> int:
    """Fill `found` with HYPOTHESIS records of component c, from its shortlist. Return their number."""
    (pyramid, sketch, models), budget = search[:3], search.budget
    component, template = models.components[c], search.templates.table[c]
    weights = search.templates.weights[template.first_cell :].reshape(-1)
    scores = template_scores(sketch, component, weights, places)
    gate = template.mean + search.gates[component.model] * template.unit
    queue = _queue(sketch, template, places, scores, gate - _BESIDE_MARGIN * template.unit)
    if not queue:
        return 0
    roots = [np.empty((0, 0), np.int8)] * 2  # Each side's filters are fetched when they are first needed.
    filters = roots.copy()
    parts = models.parts[component.first_part : component.first_part + component.parts]
    threshold = search.thresholds[component.model]
    placed = np.empty(len(parts), PART_PLACE)
    cells, count, missed = pyramid.cells, 0, 0.0
    while len(queue) and missed < budget.patience and count < budget.max_peaks:
        i = heapq.heappop(queue) & 0xFFFFFFFF
        side, index = int64(places[i].side), int64(places[i].grid)
        grid, peak = sketch.grids[index], found[count]
        cell, score = _best_beside(
            sketch.cells[side], grid, component, weights, int64(places[i].cell), scores[i]
        )
        if score - level_penalty(sketch, template, index) * template.unit < gate:
            continue
        if not (_is_new(tried[side], c, cell, grid.stride) and _locate(grid, component, side, cell, peak)):
            continue
        if not len(roots[side]):
            roots[side] = root_filter(models, component, side)
            filters[side] = part_filters(models, component, side)
        peak.component = c
        peak.side = side
        peak.level = index + sketch.per_octave
        level, fine = pyramid.levels[peak.level], pyramid.levels[index]
        root, side_filters = roots[side][0], filters[side]
        base = bias(component, int64(peak.level), sketch.per_octave)
        rigid = base + root_score(cells, level, component, root, int64(peak.y), int64(peak.x))
        for stage, margin in enumerate(_MARGINS):
            if stage < len(_MARGINS) - 1:
                moved = place_parts(cells, fine, component, parts, side_filters, peak, stage, placed)
                peak.score = rigid + moved
            else:
                peak.score = base + settle_root(cells, level, component, parts, root, peak, placed)
            shortfall = (threshold - peak.score) / template.slack
            if shortfall > margin:
                miss = max((shortfall / _USUAL_SHORTFALL) ** 2, _MIN_MISS)
                missed += min(miss, budget.patience / _MIN_MISSES)
                break
        else:
            count, missed = count + 1, 0.0
    return count


@kernel
def _queue(sketch: Sketch, template: Any, places: Records, scores: Int32s, least: float) -> list[int]:
    """Return a heap of the places whose penalised score reaches `least`.

    A key has that score, negated, in its high half and the place's index in its low half.
    """
    keys = []
    for i, place in enumerate(places):
        score = scores[i] - int(level_penalty(sketch, template, int64(place.grid)) * template.unit)
        if score >= least:
            keys.append((-score << 32) + i)
    heapq.heapify(keys)
    return keys


@inner_kernel
def _best_beside(
    cells: UInt8s, grid: Any, component: Any, weights: Int8s, cell: int, score: int
) -> tuple[int, int]:
    """Return the best of a cell and the four beside it, for which no vote was cast, and its score."""
    others = max(cell - grid.stride, grid.first), max(cell - 1, grid.first), cell + 1, cell + grid.stride
    products = window_product(cells, others, grid.stride, weights, component.rows, component.cols)
    for i in range(len(others)):
        cell, score = (others[i], products[i]) if products[i] > score else (cell, score)
    return cell, score


@inner_kernel
def _is_new(tried: Int32s, c: int, cell: int, stride: int) -> bool:
    """Return whether component c has tried no place within a cell of this one. If so, it has now."""
    if tried[cell] == c:
        return False
    for row in (cell - stride, cell, cell + stride):
        for near in range(max(row - 1, 0), row + 2):
            tried[near] = c
    return True


@inner_kernel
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
