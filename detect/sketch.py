"""The `sketch` proposer: a component's votes are the sum of its terms, at every second place."""

import functools
from dataclasses import dataclass

import numpy as np

from sightdb.detect.geometry import Array
from sightdb.detect.jit import kernel
from sightdb.detect.model import Models
from sightdb.detect.peaks import Funnel, Search, narrow
from sightdb.detect.proposer import Scene
from sightdb.detect.shortlist import open_ballot
from sightdb.detect.sketches import Probes, responses, sketch_picture
from sightdb.detect.statistics import ATOM_CELLS, statistics
from sightdb.detect.templates import Templates, round_templates, tempered_template
from sightdb.detect.terms import TERMS, overlaps_of, spell
from sightdb.detect.vector import NIBBLE_TERMS, VECTOR_BYTES, add_nibbles

_STEPS = 2.4  # For one standard deviation of an atom's response, which has four bits.
_VOTES_A_DEVIATION = 16.0
"""What a place gains for each standard deviation of its template's score, on average."""


@dataclass(frozen=True)
class SketchProposer:
    models: Models
    templates: Templates
    terms: Array
    """uint8 (components, 3, TERMS), as from `spell`."""
    funnel: Funnel
    reach_cells: int = 1

    @classmethod
    def of(cls, models: Models, funnel: Funnel) -> "SketchProposer":
        return cls(models, *sketch_models(models), funnel)

    def propose(self, scene: Scene, thresholds: Array) -> Array:
        search = Search.of(scene, self.models, self.templates, thresholds, self.funnel)
        return search.run(_propose, scene.once(atom_planes), self.terms)


def sketch_models(models: Models) -> tuple[Templates, Array]:
    """Each component's template and terms."""
    tempered, atoms = [tempered_template(models, row) for row in models.components], statistics().atoms
    terms = np.array([spell(own.covariances, atoms, _overlaps()) for own in tempered])
    return round_templates(models, tempered), terms


@functools.cache
def _overlaps() -> Array:
    return overlaps_of(statistics().atoms, statistics().sketch_covariance)


def atom_planes(scene: Scene) -> Array:
    """uint8 (atoms, even or odd cells, n / 2). Side 0 has the low four bits, and side 1 the high ones."""
    probes = Probes.for_sketches(statistics().atoms * _STEPS, 15)
    return _pack(responses(scene.once(sketch_picture), probes, ATOM_CELLS))


@kernel
def _pack(sides: Array) -> Array:
    planes = np.empty((sides.shape[1], 2, sides.shape[2] // 2), np.uint8)
    for atom in range(len(planes)):
        low, high, even, odd = sides[0, atom], sides[1, atom], planes[atom, 0], planes[atom, 1]
        for i in range(len(even)):
            even[i], odd[i] = low[2 * i] | high[2 * i] << 4, low[2 * i + 1] | high[2 * i + 1] << 4
    return planes


@kernel
def _propose(search: Search, planes: Array, terms: Array, found: Array) -> int:
    votes, count = np.empty((2, planes.shape[2] + len(search.sketch.grids) * VECTOR_BYTES), np.int8), 0
    for c in search.chosen:
        spans = open_ballot(
            search.sketch, search.models.components[c], search.templates.table[c], _VOTES_A_DEVIATION, votes
        )
        vote(search.sketch.grids, spans, planes, terms[c], votes)
        count += narrow(search, c, spans, votes, found[count:])
    return count


@kernel
def vote(grids: Array, spans: Array, planes: Array, terms: Array, votes: Array) -> None:
    """Add the terms to the votes of a ballot."""
    pairs, length = planes.reshape(planes.size), planes.shape[2]
    atoms, ys, xs, starts = terms[0], terms[1], terms[2], np.empty(TERMS, np.int64)
    for index in range(len(grids)):
        first, stride = np.int32(grids[index].first - 2 * spans[index].begin), np.int32(grids[index].stride)
        for t in range(TERMS):
            offset = np.int32(first + ys[t] * stride + xs[t])
            starts[t] = np.int32(2 * atoms[t] + (offset & 1)) * np.int64(length) + (offset >> 1)
        for term in range(0, TERMS, NIBBLE_TERMS):
            for place in range(spans[index].begin, spans[index].end, VECTOR_BYTES):
                add_nibbles(pairs, starts, term, place, votes)
