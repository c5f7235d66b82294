"""The `wta` proposer, after Dean et al. 2013: each band in which a window and a part agree is a vote.

What is hashed differs from the paper. A window is the 3x3 sketch cells that a part covers, and its
coordinates are the atoms' responses there. A part's are those atoms' correlations with its component's
template. The last bit of a key is the colour of the sketch's chessboard, so that only even places get votes.

Votes are counted in a tally: one row length for all levels and sides, and an entry for every second cell.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import int64
from numpy.lib.stride_tricks import sliding_window_view

from sightdb.detect.arrays import AnyDtype, Float32s, Int32s, Ints, Records, UInt32s
from sightdb.detect.dpm.cells import HYPOTHESIS, OVERHANG_CELLS, PART_CELLS
from sightdb.detect.dpm.model import MAX_ROOT_CELLS, Models
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.proposers.sketch.cascade import CascadeBudget, Search, run_cascade, untried_cells
from sightdb.detect.dpm.proposers.sketch.features import atom_filters, responses, sketch_picture
from sightdb.detect.dpm.proposers.sketch.shortlist import (
    Shortlists,
    VoteRow,
    best_places,
    level_penalty,
    new_shortlists,
    offer,
    restart,
)
from sightdb.detect.dpm.proposers.sketch.sparse_code import correlations
from sightdb.detect.dpm.proposers.sketch.templates import Templates, whitened_template
from sightdb.detect.dpm.proposers.wta.buckets import LEFT_OUT, Buckets, join
from sightdb.detect.dpm.proposers.wta.hashing import hash_band, permutation_heads
from sightdb.detect.dpm.pyramid import root_places
from sightdb.detect.dpm.statistics import ATOM_CELLS, statistics
from sightdb.detect.kernels.jit import inner_kernel, kernel
from sightdb.detect.kernels.simd import VECTOR_BYTES, prefetch
from sightdb.detect.settings import WtaSettings
from sightdb.errors import SightdbError

PLACES = 300
"""How many places the template scores at a budget of 1: these votes are rougher than those of `sketch`."""

_WINDOW_CELLS = PART_CELLS // 2
_SHIFTS = _WINDOW_CELLS + 1 - ATOM_CELLS
_STEPS, _CORRELATION_STEPS = 24, 300
_MAX_LOAD = 4.0  # As a multiple of a bucket's fair share of the windows.
_MAX_KEYS = 1 << 28  # Each takes 8 bytes, and a window's coordinates as many as 128 do.
_VOTES_PER_STD, _MEAN_VOTE = 8.0, -40
_VOTE_MARGIN = 1.2
"""How far below the gate a place's vote may lie, in standard deviations."""


class HashedWindows(NamedTuple):
    """A picture's windows, in hash tables."""

    buckets: Buckets
    """Their members are indices into the tally."""
    first_rows: Ints
    """(2 sides, levels), and then where the tally ends."""
    stride: int
    max_windows: int


@dataclass(frozen=True)
class WtaProposer:
    """Proposes places by the hash collisions of parts and windows, and then by the cascade."""

    models: Models
    templates: Templates
    buckets: Buckets
    """Their members are parts, as from `hash_parts`."""
    settings: WtaSettings
    budget: CascadeBudget
    calibration: Records | None = None
    """Each model's CALIBRATION record, from which its gate follows."""
    reach_cells: int = 1

    def propose(self, scene: Scene, thresholds: Float32s) -> Records:
        search = Search.of(scene, self.models, self.templates, thresholds, self.budget, self.calibration)
        if not (len(search.chosen) and len(search.sketch.grids)):
            return np.empty(0, HYPOTHESIS)
        hashed = scene.once(hash_windows, self.settings)
        firsts, corners = voter_layout(self.models)
        spans = np.empty((len(corners), min(self.settings.entries, self.settings.m), 2), np.uint32)
        counts = np.empty(len(corners), np.int32)
        join(self.buckets, hashed.buckets, hashed.max_windows, spans, counts)
        size = (hashed.first_rows[-1] + 2 * OVERHANG_CELLS) * hashed.stride // 2 + VECTOR_BYTES
        most_matches = np.diff(firsts).max() * spans.shape[1]
        tally = np.empty(size, np.uint8 if most_matches < 256 else np.uint16)  # Bytes fit the L1 cache.
        return search.run(_propose, hashed, Voters(firsts, corners, spans, counts), tally)


class Voters(NamedTuple):
    """The parts that vote, and the buckets of windows that each collides with."""

    firsts: Ints
    corners: Ints
    """As from `voter_layout`."""
    spans: UInt32s
    counts: Int32s
    """As from `join`."""


def voter_layout(models: Models) -> tuple[Ints, Ints]:
    """Return the (components + 1,) bounds of each component's voters, and their (n, 2) root cells (y, x).

    Voters are a component's parts. A component with none has one at its middle.
    """
    table = models.components
    bare = table[table["parts"] == 0]
    middles = (np.stack([bare["rows"], bare["cols"]], axis=1) - _WINDOW_CELLS).clip(0) // 2
    corners = np.insert(models.parts["anchor"] // 2, bare["first_part"], middles, axis=0)
    return np.append(0, np.cumsum(table["parts"].clip(1))), corners


def hash_parts(models: Models, settings: WtaSettings) -> Buckets:
    """Enter each voter in the buckets of the `settings.entries` bands where its winners are highest."""
    (firsts, corners), atoms = voter_layout(models), statistics().atoms
    values = np.empty((len(corners), _SHIFTS, _SHIFTS, len(atoms)), np.uint8)
    for component, first, end in zip(models.components, firsts, firsts[1:], strict=False):
        by_atom = correlations(whitened_template(models, component).covariances, atoms)
        ys, xs = corners[first:end].T
        windows = sliding_window_view(by_atom, values.shape[1:])[ys, xs, 0]
        values[first:end] = (128 + _CORRELATION_STEPS * windows).clip(0, 255)
    keys, strengths = np.empty((2, settings.m, len(corners)), np.uint32)
    columns = values.reshape(len(corners), -1).T.ravel()
    for band, places in enumerate(permutation_heads(values[0].size, settings.k, settings.w, settings.m)):
        hash_band(columns, places * len(corners), keys[band], strengths[band])
    keys = 2 * keys + (corners.sum(axis=1) % 2).astype(np.uint32)
    strongest_first = np.argsort(~strengths.T.astype(np.uint16), axis=1, kind="stable")
    np.put_along_axis(keys.T, strongest_first[:, settings.entries :], LEFT_OUT, axis=1)
    return Buckets.of(keys, 2 * settings.k**settings.w, np.arange(len(corners)))


def hash_windows(scene: Scene, settings: WtaSettings) -> HashedWindows:
    """Hash every window of a scene that holds a feature."""
    sketch, atoms = scene.once(sketch_picture), statistics().atoms
    if 2 * (sketch.grids["rows"] * sketch.grids["cols"]).sum() * (settings.m + 128) > _MAX_KEYS:
        raise SightdbError(
            "that picture would take over 2 GB to hash; lower --max-pixels, --levels or wta's m"
        )
    planes = responses(sketch, atom_filters(_STEPS, 255), ATOM_CELLS)
    heights = np.tile((sketch.grids["rows"] + OVERHANG_CELLS + 1) // 2 * 2, 2)
    first_rows = MAX_ROOT_CELLS + np.append(0, np.cumsum(heights))
    stride = int(sketch.grids["stride"][0])
    values, cells = [], []
    for first_row, (side, level) in zip(first_rows, np.ndindex(2, len(sketch.grids)), strict=False):
        first, level_stride, rows, cols = sketch.grids[level].item()
        inset = OVERHANG_CELLS - 1
        y, x = np.ogrid[inset : inset + rows, inset : inset + cols]
        cells.append(((first_row + y) * stride + x).ravel())
        flat = planes[side, :, first : first + (rows + 2 * OVERHANG_CELLS) * level_stride]
        grid = flat.reshape(len(atoms), -1, level_stride)[:, inset:, inset:]
        shifted = sliding_window_view(grid, (rows, cols), axis=(1, 2))
        values.append(shifted[:, :_SHIFTS, :_SHIFTS].transpose(1, 2, 0, 3, 4).reshape(-1, rows * cols))
    tally_cells, columns = np.concatenate(cells), np.concatenate(values, axis=1)
    keys = np.empty((settings.m, len(tally_cells)), np.uint32)
    strengths = np.empty(len(tally_cells), np.uint32)
    for band_keys, places in zip(
        keys, permutation_heads(len(columns), settings.k, settings.w, settings.m), strict=True
    ):
        hash_band(columns.ravel(), places * len(tally_cells), band_keys, strengths)
    keys *= 2
    keys += (tally_cells % 2).astype(np.uint32)
    key_count = 2 * settings.k**settings.w
    max_windows = int(_MAX_LOAD * (len(tally_cells) / key_count + 8))
    return HashedWindows(Buckets.of(keys, key_count, tally_cells // 2), first_rows, stride, max_windows)


@kernel
def _propose(search: Search, hashed: HashedWindows, voters: Voters, tally: AnyDtype, found: Records) -> int:
    sketch, count = search.sketch, 0
    lists = new_shortlists(int64(1), search.budget.places)
    tried = untried_cells(sketch)
    for c in search.chosen:
        mean = count_matches(hashed, voters, c, tally) / (sketch.cells.shape[1] / 2)
        _offer_tally(search, c, hashed, tally, mean, lists)
        places = best_places(lists, int64(0))
        places = places[: _to_sketch_cells(sketch.grids, hashed.stride, places)]
        count += run_cascade(search, c, places, tried, found[count:])
    return count


@inner_kernel
def count_matches(hashed: HashedWindows, voters: Voters, c: int, tally: AnyDtype) -> int:
    """Fill the tally for component c, and return the number of matches."""
    members, total = hashed.buckets.members, 0
    for i in range(len(tally)):
        tally[i] = 0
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


@inner_kernel
def _offer_tally(
    search: Search, c: int, hashed: HashedWindows, tally: AnyDtype, mean: float, lists: Shortlists
) -> None:
    """Fill list 0 from the tally, on a scale that does not depend on the hash's settings."""
    component, grids = search.models.components[c], search.sketch.grids
    gain = max(int(256 * 1.5 * _VOTES_PER_STD / (1.5 * np.sqrt(mean) + 0.1 * mean + 0.2)), 1)
    restart(lists, int64(0), (search.gates[component.model] - _VOTE_MARGIN) * _VOTES_PER_STD + _MEAN_VOTE)
    for index in range(len(grids) - 1, -1, -1):
        penalty = round(level_penalty(search.sketch, search.templates.table[c], index) * _VOTES_PER_STD)
        offset = -int(mean * gain) + 256 * (_MEAN_VOTE - penalty)
        count = (root_places(grids[index], component)[0] * hashed.stride + 1) // 2
        for side in range(component.sides):
            first = hashed.first_rows[side * len(grids) + index] * hashed.stride // 2
            offer(lists, int64(0), tally[first:], count, VoteRow(index, side, int64(0), gain, offset))


@inner_kernel
def _to_sketch_cells(grids: Records, stride: int, places: Records) -> int:
    """Move places from the tally's rows to their grid's, drop those past a row's end, and count the rest."""
    kept = 0
    for n in range(len(places)):
        grid = grids[places[n].grid]
        y, x = divmod(np.uint32(places[n].cell), np.uint32(stride))
        places[kept] = places[n]
        places[kept].cell = grid.first + y * grid.stride + x
        kept += x < grid.stride
    return kept
