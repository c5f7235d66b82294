"""The `sketch` proposer: at every second place, a component's vote is the sum of its sparse code's atoms."""

import functools
from dataclasses import dataclass

import numpy as np

from sightdb.detect.arrays import Float32s, Ints, Records, UInt8s
from sightdb.detect.dpm.model import Models
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.proposers.sketch.cascade import CascadeBudget, Search, run_cascade, untried_cells
from sightdb.detect.dpm.proposers.sketch.features import atom_filters, responses, sketch_picture
from sightdb.detect.dpm.proposers.sketch.shortlist import best_places, new_shortlists
from sightdb.detect.dpm.proposers.sketch.sparse_code import atom_gram_matrix, encode
from sightdb.detect.dpm.proposers.sketch.templates import Templates, round_templates, whitened_template
from sightdb.detect.dpm.proposers.sketch.votes import gather_votes, new_vote_map
from sightdb.detect.dpm.statistics import ATOM_CELLS, statistics
from sightdb.detect.kernels.jit import kernel

_BATCH = 256  # Components that vote at once, and share the cost of loading a level's responses.
_LISTED_PLACES = 1 << 18  # With very long shortlists, fewer do.
_STEPS = 2.4  # For one standard deviation of an atom's response, which has four bits.


@dataclass(frozen=True)
class SketchProposer:
    """Proposes places by the sparse codes of the models' templates, and then by the cascade."""

    models: Models
    templates: Templates
    codes: UInt8s
    """(components, 3, CODE_LENGTH): the templates' sparse codes, from `encode`."""
    budget: CascadeBudget
    calibration: Records | None = None
    """Each model's CALIBRATION record, from which its gate follows."""
    reach_cells: int = 1

    @classmethod
    def of(cls, models: Models, budget: CascadeBudget, calibration: Records | None = None) -> SketchProposer:
        """Derive the templates and codes that the proposer needs from the models."""
        return cls(models, *sketch_models(models), budget, calibration)

    def propose(self, scene: Scene, thresholds: Float32s) -> Records:
        search = Search.of(scene, self.models, self.templates, thresholds, self.budget, self.calibration)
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
    return _pack(responses(scene.once(sketch_picture), atom_filters(_STEPS, 15), ATOM_CELLS))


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
    count, batch = 0, min(_BATCH, 1 + _LISTED_PLACES // search.budget.places)
    lists, vote_map = new_shortlists(batch, search.budget.places), new_vote_map(planes)
    tried = untried_cells(search.sketch)
    for first in range(0, len(search.chosen), batch):
        chosen = search.chosen[first : first + batch]
        gather_votes(search, planes, codes, chosen, vote_map, lists)
        for i, c in enumerate(chosen):
            count += run_cascade(search, c, best_places(lists, i), tried, found[count:])
    return count
