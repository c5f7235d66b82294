"""The `wta` proposer, after Dean et al. 2013: each band in which a window and a part agree is a vote.

What is hashed differs from the paper. A window is the 3x3 sketch cells that a part covers, and its
coordinates are the atoms' responses there. A part's are those atoms' correlations with its component's
template. The last bit of a key is the colour of the sketch's chessboard, so that only even places get votes.

Votes are counted in a tally: one row length for all levels and sides, and an entry for every second cell.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import int64
from numpy.lib.stride_tricks import sliding_window_view

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.cells import HYPOTHESIS, OVERHANG_CELLS, PART_CELLS
from sightdb.detect.dpm.model import MAX_ROOT_CELLS, Models
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.proposers.sketch.cascade import CascadeBudget, Search, narrow
from sightdb.detect.dpm.proposers.sketch.features import Probes, responses, sketch_picture
from sightdb.detect.dpm.proposers.sketch.shortlist import start_vote_map
from sightdb.detect.dpm.proposers.sketch.sparse_code import correlations
from sightdb.detect.dpm.proposers.sketch.templates import Templates, whitened_template
from sightdb.detect.dpm.proposers.wta.buckets import LEFT_OUT, Buckets, join
from sightdb.detect.dpm.proposers.wta.hashing import contestants, hash_band
from sightdb.detect.dpm.pyramid import root_places
from sightdb.detect.dpm.statistics import ATOM_CELLS, statistics
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.simd import VECTOR_BYTES, prefetch
from sightdb.detect.settings import WtaSettings
from sightdb.errors import SightdbError

PLACES = 300
"""That the template scores at a budget of 1: these votes are rougher than those of `sketch`."""

_WINDOW_CELLS = PART_CELLS // 2
_SHIFTS = _WINDOW_CELLS + 1 - ATOM_CELLS
_STEPS, _CORRELATION_STEPS = 24, 300
_MOST_CROWDED = 4.0  # As a multiple of a bucket's fair share of the windows.
_MOST_KEYS = 1 << 28  # Each takes 8 bytes, and a window's coordinates as many as 128 do.
_VOTES_A_DEVIATION = 8.0


class Hashed(NamedTuple):
    """A picture's windows."""

    buckets: Buckets
    """Of entries of the tally."""
    first_rows: Array
    """(2 sides, levels), and then where the tally ends."""
    stride: int
    most_windows: int


@dataclass(frozen=True)
class WtaProposer:
    models: Models
    templates: Templates
    buckets: Buckets
    """Of parts, as from `hash_parts`."""
    settings: WtaSettings
    budget: CascadeBudget
    reach_cells: int = 1

    def propose(self, scene: Scene, thresholds: Array) -> Array:
        search = Search.of(scene, self.models, self.templates, thresholds, self.budget)
        if not (len(search.chosen) and len(search.sketch.grids)):
            return np.empty(0, HYPOTHESIS)
        hashed = scene.once(hash_windows, self.settings)
        firsts, corners = voters(self.models)
        spans = np.empty((len(corners), min(self.settings.entries, self.settings.m), 2), np.uint32)
        counts = np.empty(len(corners), np.int32)
        join(self.buckets, hashed.buckets, hashed.most_windows, spans, counts)
        return search.run(_propose, hashed, Voters(firsts, corners, spans, counts))


class Voters(NamedTuple):
    firsts: Array
    corners: Array
    """As from `voters`."""
    spans: Array
    counts: Array
    """As from `join`."""


def voters(models: Models) -> tuple[Array, Array]:
    """Where each component's voters begin and the last end, and the root cell (y, x) at which each lies.

    They are its parts. A component with none has one at its middle.
    """
    table = models.components
    bare = table[table["parts"] == 0]
    middles = (np.stack([bare["rows"], bare["cols"]], axis=1) - _WINDOW_CELLS).clip(0) // 2
    corners = np.insert(models.parts["anchor"] // 2, bare["first_part"], middles, axis=0)
    return np.append(0, np.cumsum(table["parts"].clip(1))), corners


def hash_parts(models: Models, settings: WtaSettings) -> Buckets:
    (firsts, corners), atoms = voters(models), statistics().atoms
    values = np.empty((len(corners), _SHIFTS, _SHIFTS, len(atoms)), np.uint8)
    for component, first, end in zip(models.components, firsts, firsts[1:], strict=False):
        own = correlations(whitened_template(models, component).covariances, atoms)
        windows = sliding_window_view(own, values.shape[1:])[corners[first:end, 0], corners[first:end, 1], 0]
        values[first:end] = (128 + _CORRELATION_STEPS * windows).clip(0, 255)
    keys, strengths = np.empty((2, settings.m, len(corners)), np.uint32)
    columns = values.reshape(len(corners), -1).T.ravel()
    for band, places in enumerate(contestants(values[0].size, settings.k, settings.w, settings.m)):
        hash_band(columns, places * len(corners), keys[band], strengths[band])
    keys = 2 * keys + (corners.sum(axis=1) % 2).astype(np.uint32)
    strongest_first = np.argsort(~strengths.T.astype(np.uint16), axis=1, kind="stable")
    np.put_along_axis(keys.T, strongest_first[:, settings.entries :], LEFT_OUT, axis=1)
    return Buckets.of(keys, 2 * settings.k**settings.w, np.arange(len(corners)))


def hash_windows(scene: Scene, settings: WtaSettings) -> Hashed:
    """Every window that holds a feature."""
    sketch, atoms = scene.once(sketch_picture), statistics().atoms
    if 2 * (sketch.grids["rows"] * sketch.grids["cols"]).sum() * (settings.m + 128) > _MOST_KEYS:
        raise SightdbError(
            "that picture would take over 2 GB to hash; lower --max-pixels, --levels or wta's m"
        )
    planes = responses(sketch, Probes.for_sketches(atoms * _STEPS, 255), ATOM_CELLS)
    heights = np.tile((sketch.grids["rows"] + OVERHANG_CELLS + 1) // 2 * 2, 2)
    first_rows = MAX_ROOT_CELLS + np.append(0, np.cumsum(heights))
    stride = int(sketch.grids["stride"][0])
    values, cells = [], []
    for first_row, (side, level) in zip(first_rows, np.ndindex(2, len(sketch.grids)), strict=False):
        first, own_stride, rows, cols = sketch.grids[level].item()
        y, x = np.ogrid[
            OVERHANG_CELLS - 1 : OVERHANG_CELLS + rows - 1, OVERHANG_CELLS - 1 : OVERHANG_CELLS + cols - 1
        ]
        cells.append(((first_row + y) * stride + x).ravel())
        grid = planes[side, :, first : first + (rows + 2 * OVERHANG_CELLS) * own_stride].reshape(
            len(atoms), -1, own_stride
        )
        shifted = sliding_window_view(
            grid[:, OVERHANG_CELLS - 1 :, OVERHANG_CELLS - 1 :], (rows, cols), axis=(1, 2)
        )
        values.append(shifted[:, :_SHIFTS, :_SHIFTS].transpose(1, 2, 0, 3, 4).reshape(-1, rows * cols))
    where, columns = np.concatenate(cells), np.concatenate(values, axis=1)
    keys = np.empty((settings.m, len(where)), np.uint32)
    strengths = np.empty(len(where), np.uint32)
    for own, places in zip(keys, contestants(len(columns), settings.k, settings.w, settings.m), strict=True):
        hash_band(columns.ravel(), places * len(where), own, strengths)
    keys *= 2
    keys += (where % 2).astype(np.uint32)
    key_count = 2 * settings.k**settings.w
    most_windows = int(_MOST_CROWDED * (len(where) / key_count + 8))
    return Hashed(Buckets.of(keys, key_count, where // 2), first_rows, stride, most_windows)


@kernel
def _propose(search: Search, hashed: Hashed, voters: Voters, found: Array) -> int:
    sketch, count = search.sketch, 0
    votes = np.empty((2, sketch.cells.shape[1] // 2 + len(sketch.grids) * VECTOR_BYTES), np.int8)
    tally = np.empty((hashed.first_rows[-1] + 2 * OVERHANG_CELLS) * hashed.stride // 2, np.uint16)
    for c in search.chosen:
        component = search.models.components[c]
        spans = start_vote_map(sketch, component, search.templates.table[c], _VOTES_A_DEVIATION, votes)
        mean = count_matches(hashed, voters, c, tally) / (sketch.cells.shape[1] / 2)
        _enter(sketch.grids, component, hashed, tally, mean, spans, votes)
        count += narrow(search, c, spans, votes, found[count:])
    return count


@kernel
def count_matches(hashed: Hashed, voters: Voters, c: int, tally: Array) -> int:
    """Fill the tally for component c, and return the number of matches."""
    members, total = hashed.buckets.members, 0
    tally[:] = 0
    for voter in range(voters.firsts[c], voters.firsts[c + 1]):
        back = np.uint32((voters.corners[voter, 0] * hashed.stride + voters.corners[voter, 1]) // 2)
        spans, count = voters.spans[voter], voters.counts[voter]
        for n in range(count):
            for ahead in range(spans[min(n + 4, count - 1), 0], spans[min(n + 4, count - 1), 0] + 64, 16):
                prefetch(members, ahead)
            for entry in range(spans[n, 0], spans[n, 1]):
                tally[np.uint32(members[entry] - back)] += 1
            total += int64(spans[n, 1] - spans[n, 0])
    return total


@kernel
def _enter(
    grids: Array, component: Any, hashed: Hashed, tally: Array, mean: float, spans: Array, votes: Array
) -> None:
    """Add the tally to a ballot, on a scale that does not depend on the hash's settings."""
    gain = np.int32(256 * 1.5 * _VOTES_A_DEVIATION / (1.5 * np.sqrt(mean) + 0.1 * mean + 0.2))
    floor = np.int32(mean * gain + 256 * 40)
    for side in range(component.sides):
        own = votes[side]
        for index, grid in enumerate(grids):
            first_row = hashed.first_rows[side * len(grids) + index]
            handicap = np.int32(own[spans[index].begin])
            for y in range(root_places(grid, component)[0]):
                source = np.uint64(((first_row + y) * hashed.stride + 1) // 2)
                target = np.uint64(spans[index].begin + (y * grid.stride + 1) // 2)
                for i in range(np.uint64((grid.stride + 1 - y % 2) // 2)):
                    vote = np.int32(np.int32(np.int32(tally[source + i] * gain) - floor) >> 8) + handicap
                    own[target + i] = min(max(np.int32(vote), np.int32(-127)), np.int32(127))
