"""The `sketch` proposer: a component's votes are the sum of its terms, at every second place."""

import functools
from dataclasses import dataclass

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.model import Models
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.proposers.sketch.cascade import CascadeBudget, Search, narrow
from sightdb.detect.dpm.proposers.sketch.features import Probes, responses, sketch_picture
from sightdb.detect.dpm.proposers.sketch.shortlist import SPAN, start_vote_map
from sightdb.detect.dpm.proposers.sketch.sparse_code import TERMS, atom_gram_matrix, spell
from sightdb.detect.dpm.proposers.sketch.templates import Templates, round_templates, whitened_template
from sightdb.detect.dpm.statistics import ATOM_CELLS, statistics
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.simd import NIBBLE_TERMS, VECTOR_BYTES, add_nibbles

_TOGETHER = 32  # Components that vote at once. Their ballots and a level's responses fit the second cache.
_STEPS = 2.4  # For one standard deviation of an atom's response, which has four bits.
_VOTES_A_DEVIATION = 16.0
"""What a place gains for each standard deviation of its template's score, on average."""


@dataclass(frozen=True)
class SketchProposer:
    models: Models
    templates: Templates
    codes: Array
    """uint8 (components, 3, TERMS), as from `spell`."""
    budget: CascadeBudget
    reach_cells: int = 1

    @classmethod
    def of(cls, models: Models, budget: CascadeBudget) -> "SketchProposer":
        return cls(models, *sketch_models(models), budget)

    def propose(self, scene: Scene, thresholds: Array) -> Array:
        search = Search.of(scene, self.models, self.templates, thresholds, self.budget)
        return search.run(_propose, scene.once(atom_planes), self.codes)


def sketch_models(models: Models) -> tuple[Templates, Array]:
    """Each component's template and terms."""
    tempered = [whitened_template(models, row) for row in models.components]
    atoms = statistics().atoms
    terms = np.array([spell(own.covariances, atoms, _overlaps()) for own in tempered])
    return round_templates(models, tempered), terms


@functools.cache
def _overlaps() -> Array:
    return atom_gram_matrix(statistics().atoms, statistics().sketch_covariance)


def atom_planes(scene: Scene) -> Array:
    """uint8 (atoms, even or odd cells, n / 2). Side 0 has the low four bits, and side 1 the high ones."""
    probes = Probes.for_sketches(statistics().atoms * _STEPS, 15)
    return _pack(responses(scene.once(sketch_picture), probes, ATOM_CELLS))


@kernel
def _pack(sides: Array) -> Array:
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
def _propose(search: Search, planes: Array, terms: Array, found: Array) -> int:
    (sketch, models, templates), count = search[1:4], 0
    votes = np.empty((_TOGETHER, 2, planes.shape[2] + len(sketch.grids) * VECTOR_BYTES), np.int8)
    spans = np.empty((_TOGETHER, len(sketch.grids)), SPAN)
    for first in range(0, len(search.chosen), _TOGETHER):
        chosen = search.chosen[first : first + _TOGETHER]
        for i, c in enumerate(chosen):
            own = start_vote_map(
                sketch, models.components[c], templates.table[c], _VOTES_A_DEVIATION, votes[i]
            )
            for index in range(len(own)):
                spans[i, index] = own[index]
        accumulate_votes(sketch.grids, spans, planes, terms, chosen, votes)
        for i, c in enumerate(chosen):
            count += narrow(search, c, spans[i], votes[i], found[count:])
    return count


@kernel
def accumulate_votes(
    grids: Array, spans: Array, planes: Array, terms: Array, chosen: Array, votes: Array
) -> None:
    """Add the terms of the i-th chosen component to the ballot `spans[i]` and `votes[i]`.

    All of them take their turn at one level, while its responses are in the cache.
    """
    pairs = planes.reshape(planes.size)
    length = planes.shape[2]
    starts = np.empty(TERMS, np.int64)
    for index in range(len(grids)):
        for i in range(len(chosen)):
            span, ballot, own = spans[i, index], votes[i], terms[chosen[i]]
            atoms, ys, xs = own[0], own[1], own[2]
            first = np.int32(grids[index].first - 2 * span.begin)
            stride = np.int32(grids[index].stride)
            for t in range(TERMS):
                offset = np.int32(first + ys[t] * stride + xs[t])
                starts[t] = np.int32(2 * atoms[t] + (offset & 1)) * np.int64(length) + (offset >> 1)
            for term in range(0, TERMS, NIBBLE_TERMS):
                for place in range(span.begin, span.end, VECTOR_BYTES):
                    add_nibbles(pairs, starts, term, place, ballot)
