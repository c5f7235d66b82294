"""The `sketch` proposer: at every second place, a component's vote is the sum of its sparse code's atoms."""

import functools
from dataclasses import dataclass

import numpy as np

from sightdb.detect.arrays import Float32s, Int8s, Ints, Records, UInt8s
from sightdb.detect.dpm.model import Models
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.proposers.sketch.cascade import CascadeBudget, Search, run_cascade
from sightdb.detect.dpm.proposers.sketch.features import ByteFilters, responses, sketch_picture
from sightdb.detect.dpm.proposers.sketch.shortlist import SPAN, start_vote_map
from sightdb.detect.dpm.proposers.sketch.sparse_code import CODE_LENGTH, atom_gram_matrix, encode
from sightdb.detect.dpm.proposers.sketch.templates import Templates, round_templates, whitened_template
from sightdb.detect.dpm.statistics import ATOM_CELLS, statistics
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.simd import NIBBLE_BATCH, VECTOR_BYTES, add_nibbles

_BATCH = 32  # Components that vote at once. Their vote maps and a level's responses fit the L2 cache.
_STEPS = 2.4  # For one standard deviation of an atom's response, which has four bits.
_VOTES_PER_STD = 16.0
"""What a place gains for each standard deviation of its template's score, on average."""


@dataclass(frozen=True)
class SketchProposer:
    """Proposes places by the sparse codes of the models' templates, and then by the cascade."""

    models: Models
    templates: Templates
    codes: UInt8s
    """(components, 3, CODE_LENGTH): the templates' sparse codes, from `encode`."""
    budget: CascadeBudget
    reach_cells: int = 1

    @classmethod
    def of(cls, models: Models, budget: CascadeBudget) -> SketchProposer:
        """Derive the templates and codes that the proposer needs from the models."""
        return cls(models, *sketch_models(models), budget)

    def propose(self, scene: Scene, thresholds: Float32s) -> Records:
        search = Search.of(scene, self.models, self.templates, thresholds, self.budget)
        return search.run(_propose, scene.once(atom_planes), self.codes)


def sketch_models(models: Models) -> tuple[Templates, UInt8s]:
    """Return each component's template, and the templates' sparse codes: (components, 3, CODE_LENGTH)."""
    whitened = [whitened_template(models, row) for row in models.components]
    atoms = statistics().atoms
    codes = np.array([encode(template.covariances, atoms, _gram_matrix()) for template in whitened])
    return round_templates(models, whitened), codes


@functools.cache
def _gram_matrix() -> Ints:
    return atom_gram_matrix(statistics().atoms, statistics().sketch_covariance)


def atom_planes(scene: Scene) -> UInt8s:
    """Return the atoms' responses, (atoms, even or odd cell, n / 2). Side 1 has a byte's high four bits."""
    filters = ByteFilters.for_sketches(statistics().atoms * _STEPS, 15)
    return _pack(responses(scene.once(sketch_picture), filters, ATOM_CELLS))


@kernel
def _pack(sides: UInt8s) -> UInt8s:
    planes = np.empty((sides.shape[1], 2, sides.shape[2] // 2), np.uint8)
    for atom in range(len(planes)):
        low = sides[0, atom]
        high = sides[1, atom]
        even = planes[atom, 0]
        odd = planes[atom, 1]
        for i in range(len(even)):
            even[i] = low[2 * i] | high[2 * i] << 4
            odd[i] = low[2 * i + 1] | high[2 * i + 1] << 4
    return planes


@kernel
def _propose(search: Search, planes: UInt8s, codes: UInt8s, found: Records) -> int:
    (sketch, models, templates), count = search[1:4], 0
    votes = np.empty((_BATCH, 2, planes.shape[2] + len(sketch.grids) * VECTOR_BYTES), np.int8)
    spans = np.empty((_BATCH, len(sketch.grids)), SPAN)
    for first in range(0, len(search.chosen), _BATCH):
        chosen = search.chosen[first : first + _BATCH]
        for i, c in enumerate(chosen):
            component, template = models.components[c], templates.table[c]
            level_spans = start_vote_map(sketch, component, template, _VOTES_PER_STD, votes[i])
            for index in range(len(level_spans)):
                spans[i, index] = level_spans[index]
        accumulate_votes(sketch.grids, spans, planes, codes, chosen, votes)
        for i, c in enumerate(chosen):
            count += run_cascade(search, c, spans[i], votes[i], found[count:])
    return count


@kernel
def accumulate_votes(
    grids: Records, spans: Records, planes: UInt8s, codes: UInt8s, chosen: Ints, votes: Int8s
) -> None:
    """Add the code of the i-th chosen component to the vote map `votes[i]`, laid out by `spans[i]`.

    All of them take their turn at one level, while its responses are in the cache.
    """
    pairs = planes.reshape(planes.size)
    length = planes.shape[2]
    starts = np.empty(CODE_LENGTH, np.int64)
    for index in range(len(grids)):
        for i in range(len(chosen)):
            span, vote_map, code = spans[i, index], votes[i], codes[chosen[i]]
            atoms, ys, xs = code[0], code[1], code[2]
            first = np.int32(grids[index].first - 2 * span.begin)
            stride = np.int32(grids[index].stride)
            for t in range(CODE_LENGTH):
                offset = np.int32(first + ys[t] * stride + xs[t])
                starts[t] = np.int32(2 * atoms[t] + (offset & 1)) * np.int64(length) + (offset >> 1)
            for batch in range(0, CODE_LENGTH, NIBBLE_BATCH):
                for place in range(span.begin, span.end, VECTOR_BYTES):
                    add_nibbles(pairs, starts, batch, place, vote_map)
