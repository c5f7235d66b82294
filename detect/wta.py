"""The `wta` proposer: Dean et al. 2013."""

import functools
from dataclasses import dataclass

import numpy as np

from sightdb.detect.buckets import Buckets, match
from sightdb.detect.geometry import CHANNELS, PART_CELLS, QUADS, Array
from sightdb.detect.hashing import contestants
from sightdb.detect.jit import kernel
from sightdb.detect.model import Models
from sightdb.detect.peaks import Funnel, find_peaks
from sightdb.detect.pyramid import Pyramid, cell_at
from sightdb.detect.settings import WtaSettings
from sightdb.detect.votes import WINDOW, best_voted, empty_ballot, group_by_part

_MARGIN_CELLS = 2  # Windows further into the padding would hash mostly zeros.
_BLOCK_WINDOWS = 4096 + 64  # Not a power of two, whose rows would compete for the same cache sets.
_COUNTER_BYTES = 1 << 23


@dataclass(frozen=True)
class WtaProposer:
    """Hashes pick the (window, part) pairs that get an exact product, and those vote."""

    models: Models
    buckets: Buckets
    settings: WtaSettings
    reach_cells: int = 1

    def propose(self, pyramid: Pyramid, thresholds: Array) -> Array:
        components, settings = self.models.components, self.settings
        wanted = np.repeat(thresholds[components["model"]] < np.inf, 2 * components["parts"])
        windows = _windows(pyramid, settings.step)
        block = min(_BLOCK_WINDOWS, _COUNTER_BYTES // max(1, len(wanted)) // 128 * 128 + 64)
        values = np.empty((PART_CELLS * PART_CELLS * CHANNELS, block), np.uint8)
        offsets = contestants(settings.k, settings.w, settings.m) * block
        pairs = [np.empty((0, 2), np.uint32)]
        for first in range(0, len(windows) if wanted.any() else 0, block):
            some = windows[first : first + block]
            _side_by_side(pyramid, some, values)
            pairs.append(match(self.buckets, values.ravel(), offsets, len(some), wanted, settings.matches))
            pairs[-1][:, 0] += first
        shortlist = group_by_part(np.concatenate(pairs), windows, len(wanted))
        vote = functools.partial(best_voted, pyramid, self.models, shortlist, empty_ballot(pyramid))
        return find_peaks(pyramid, self.models, vote, thresholds, Funnel(3000, 600, settings.peaks, 600, 0.6))


def _windows(pyramid: Pyramid, step: int) -> Array:
    """The windows that are hashed, on every level that parts lie on.

    `step` thins out the finest octave, which has three quarters of the windows but not of the objects.
    """
    found = [np.empty(0, WINDOW)]
    for index, level in enumerate(pyramid.levels[: -pyramid.per_octave]):
        ys, xs = (
            np.arange(
                1 - _MARGIN_CELLS,
                level[side] + _MARGIN_CELLS - PART_CELLS + 2,
                step if index < pyramid.per_octave else 1,
            )
            for side in ("rows", "cols")
        )
        grid = np.empty((len(ys), len(xs)), WINDOW)
        grid["level"], grid["y"], grid["x"] = index, ys[:, None], xs
        found.append(grid.ravel())
    return np.concatenate(found)


@kernel
def _side_by_side(pyramid: Pyramid, windows: Array, values: Array) -> None:
    """Put coordinate c of window i at `values[c, i]`."""
    count = len(windows)
    corners, gathered = np.empty(count, np.uint32), np.empty(count, np.uint32)
    for y in range(PART_CELLS):
        for i in range(count):
            corners[i] = cell_at(pyramid.levels[windows[i].level], windows[i].y + y, windows[i].x)
        for quad in range(QUADS):
            for x in range(PART_CELLS):
                plane = pyramid.quads[quad, x:]
                for i in range(count):
                    gathered[i] = plane[corners[i]]
                for byte in range(4):
                    row = values[(y * PART_CELLS + x) * CHANNELS + 4 * quad + byte]
                    for i in range(count):
                        row[i] = np.uint32(gathered[i] >> np.uint32(8 * byte))
