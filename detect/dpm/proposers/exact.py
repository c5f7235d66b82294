"""The `exact` proposer: every filter at every window."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import int64

from sightdb.detect.arrays import Float32s, Int32s, Ints, Records
from sightdb.detect.dpm.cells import FIRST_PLACE, HYPOTHESIS, MOVES, OVERHANG_CELLS, PART_CELLS, SHIFT_CELLS
from sightdb.detect.dpm.filters import anchor_and_costs, part_filters, root_filter
from sightdb.detect.dpm.model import Models
from sightdb.detect.dpm.proposers.fold import Folded, fold_level, folded_products, unfold
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.pyramid import Pyramid, bias, root_places
from sightdb.detect.dpm.suppress import suppress
from sightdb.detect.kernels.channels import CHANNELS
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.products import uniform_product

_MODELS_AT_ONCE = 32  # Bounds the memory for places that pass a low threshold.
_PART_MARGIN = PART_CELLS - 1  # A window further into the padding holds no feature.
_INSET = 1 - _PART_MARGIN - (2 * FIRST_PLACE - SHIFT_CELLS)
"""From the first place that a part can take to the first window that holds a feature."""


@dataclass(frozen=True)
class ExactProposer:
    """Scores densely. Its estimates are the true scores, so it proposes only what survives suppression."""

    models: Models
    reach_cells: int = 0

    def propose(self, scene: Scene, thresholds: Float32s) -> Records:
        pyramid, model_ids = scene.pyramid, self.models.components["model"]
        enabled = np.flatnonzero(thresholds < np.inf)
        survivors = [np.empty(0, HYPOTHESIS)]
        for first in range(0, len(enabled), _MODELS_AT_ONCE):
            components = np.flatnonzero(np.isin(model_ids, enabled[first : first + _MODELS_AT_ONCE]))
            passed = [np.empty(0, HYPOTHESIS)]
            widths = self.models.components["cols"][components]
            for level in range(pyramid.per_octave, len(pyramid.levels)):
                coarse = fold_level(pyramid, level, OVERHANG_CELLS, widths)
                fine = fold_level(pyramid, level - pyramid.per_octave, _PART_MARGIN, np.array([PART_CELLS]))
                passed.append(_scan(pyramid, level, (coarse, fine), self.models, components, thresholds))
            survivors.append(suppress(pyramid, self.models, np.concatenate(passed)))
        return np.concatenate(survivors)


@kernel
def _scan(
    pyramid: Pyramid,
    index: int,
    folded: tuple[Folded, Folded],
    models: Models,
    chosen: Ints,
    thresholds: Float32s,
) -> Records:
    """Return a HYPOTHESIS for each place on one root level where a chosen component reaches its threshold."""
    level, fine = pyramid.levels[index], pyramid.levels[index - pyramid.per_octave]
    # Score maps share one row length, so that moving a part is arithmetic on flat arrays.
    stride = _extent(level.cols, fine.cols)
    lines = _extent(level.rows, fine.rows) + 1
    phases = np.empty((2, 2, lines * stride), np.float32)
    columns = np.empty((2, lines * stride), np.float32)
    scores = np.empty(lines * stride, np.float32)
    costs = np.empty((2, MOVES), np.float32)
    passed, count = np.empty(0, HYPOTHESIS), 0
    for c in chosen:
        component = models.components[c]
        rows, cols = root_places(level, component)
        if rows == 0:
            continue
        root = root_filter(models, component, int64(0))
        parts = part_filters(models, component, int64(0))
        root_halves = folded_products(folded[0], root, component.cols, rows)
        part_halves = folded_products(folded[1], parts, PART_CELLS, fine.rows + _PART_MARGIN)
        for side in range(component.sides):
            scores[:] = bias(component, index, pyramid.per_octave)
            _root_scores(root_halves, side, component, level, stride, scores)
            for p in range(component.parts):
                part = models.parts[component.first_part + p]
                phases[:] = part.scale * np.float32(uniform_product(parts[p, CHANNELS - 1 :: CHANNELS]))
                _part_scores(part_halves, p, side, part.scale, fine, stride, phases)
                anchor_y, anchor_x = anchor_and_costs(part, component, side, costs)
                _add_best_moves(phases, anchor_y, anchor_x, costs, stride, columns, scores[: rows * stride])
            if count + rows * cols > len(passed):
                passed = np.concatenate((passed[:count], np.empty(count + 2 * rows * cols, HYPOTHESIS)))
            threshold = thresholds[component.model]
            for y in range(rows):
                line = scores[y * stride :]
                for x in range(cols):
                    if line[x] >= threshold:
                        place = passed[count]
                        place.component, place.side, place.level = c, side, index
                        place.y, place.x, place.score = FIRST_PLACE + y, FIRST_PLACE + x, line[x]
                        count += 1
    return passed[:count]


@kernel
def _extent(coarse_cells: int, fine_cells: int) -> int:
    """Room along one axis for every move of every part, and for every window of the finer level."""
    return max(coarse_cells + 2 * OVERHANG_CELLS + SHIFT_CELLS, (fine_cells + _PART_MARGIN + _INSET + 1) // 2)


@kernel
def _root_scores(
    halves: Int32s, side: int, component: Any, level: Any, stride: int, scores: Float32s
) -> None:
    """Add one side's root responses to a score map."""
    rows, cols = root_places(level, component)
    line = np.empty(cols, np.float32)
    for y in range(rows):
        unfold(halves, int64(0), side, y * (level.cols + OVERHANG_CELLS), component.root_scale, line)
        target = scores[y * stride :]
        for x in range(cols):
            target[x] += line[x]


@kernel
def _part_scores(
    halves: Int32s, part: int, side: int, scale: float, fine: Any, stride: int, phases: Float32s
) -> None:
    """Write one side's responses to `phases[row parity, column parity]`, each at the roots' resolution."""
    line = np.empty(fine.cols + _PART_MARGIN, np.float32)
    for y in range(fine.rows + _PART_MARGIN):
        unfold(halves, part, side, y * len(line), scale, line)
        for first in range(2):
            row, column = y + _INSET, first + _INSET
            target = phases[row % 2, column % 2, row // 2 * stride + column // 2 :]
            source = line[first:]
            for x in range((len(line) - first + 1) // 2):
                target[x] = source[2 * x]


@kernel
def _add_best_moves(
    phases: Float32s,
    anchor_y: int,
    anchor_x: int,
    costs: Float32s,
    stride: int,
    columns: Float32s,
    scores: Float32s,
) -> None:
    """The bounded distance transform, down the columns and then along the rows, only where roots need it."""
    size, even, odd = len(scores), anchor_y % 2, 1 - anchor_y % 2
    for parity in range(2):
        columns[parity, : size + stride] = 0
        first = phases[even, parity, anchor_y // 2 * stride :]
        second = phases[odd, parity, (anchor_y + 1) // 2 * stride :]
        _add_best(first, second, stride, costs[0], columns[parity, :size])
    first = columns[anchor_x % 2, anchor_x // 2 :]
    second = columns[1 - anchor_x % 2, (anchor_x + 1) // 2 :]
    _add_best(first, second, int64(1), costs[1], scores)


@kernel
def _add_best(even: Float32s, odd: Float32s, step: int, costs: Float32s, out: Float32s) -> None:
    """Add the best of nine moves, whose responses alternate between two arrays, `step` apart in each."""
    m0 = even
    m2 = even[step:]
    m4 = even[2 * step :]
    m6 = even[3 * step :]
    m8 = even[4 * step :]
    m1, m3, m5, m7 = odd, odd[step:], odd[2 * step :], odd[3 * step :]
    c0, c1, c2, c3, c4, c5, c6, c7, c8 = costs
    for i in range(len(out)):
        before = (m0[i] - c0, m1[i] - c1, m2[i] - c2, m3[i] - c3)
        after = (m5[i] - c5, m6[i] - c6, m7[i] - c7, m8[i] - c8)
        best = m4[i] - c4
        for value in before + after:
            best = value if value > best else best
        out[i] += best
