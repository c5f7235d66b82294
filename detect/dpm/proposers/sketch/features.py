"""A picture's sketch: 32 bytes for each root cell, which stand for it and for the four finer cells under it.

Side 1 is the sketch of the mirrored picture, so that nothing which reads a sketch has to be mirrored. On
either side, the cell of a root level at (y, x) is at `first + (y - FIRST_PLACE) * stride + x - FIRST_PLACE`.
Neighbouring rows share their padding. `first` is even and `stride` odd, so even cells form a chessboard.
"""

import functools
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Float32s, Floats, Int8s, Ints, Records, UInt8s, UInt32s
from sightdb.detect.dpm.cells import OVERHANG_CELLS
from sightdb.detect.dpm.model import MAX_ROOT_CELLS
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.pyramid import Pyramid, cell_at
from sightdb.detect.dpm.statistics import statistics
from sightdb.detect.kernels.channels import CHANNELS, FEATURE_MAX, MIRRORED_CHANNEL, QUADS
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.products import aligned_bytes, products, spaced
from sightdb.detect.kernels.rounding import round_filters
from sightdb.detect.kernels.simd import LANES, VECTOR_BYTES

GRID = np.dtype([(name, "i8") for name in ("first", "stride", "rows", "cols")])

MIDDLE = (FEATURE_MAX + 1) // 2
_SPARE_CELLS = 2 * VECTOR_BYTES + 2 * MAX_ROOT_CELLS  # Kernels read whole vectors of places.


class Sketch(NamedTuple):
    """A picture's pyramid, reduced to one cell for each root cell."""

    cells: UInt8s
    """uint8 (2 sides, n, CHANNELS), from 0 to FEATURE_MAX."""
    grids: Records
    """A GRID record for each level of roots."""
    per_octave: int


class ByteFilters(NamedTuple):
    """Filters whose response is a byte: `gains` times the integer product, plus `offsets`, up to `top`."""

    weights: Int8s
    gains: Float32s
    offsets: Float32s
    top: int

    @classmethod
    def of(cls, filters: Floats, offsets: Floats, top: int) -> ByteFilters:
        """Round float (n, rows, cols, CHANNELS) filters."""
        weights, scales = round_filters(filters)
        return cls(weights.reshape(len(weights), -1), scales.astype("f4"), (offsets + 0.5).astype("f4"), top)


@functools.cache
def atom_filters(steps: float, top: int) -> ByteFilters:
    """Round the atoms, with `steps` for one standard deviation. The mean sketch gives half of `top`."""
    filters = statistics().atoms * steps / statistics().sketch_steps
    rounded = ByteFilters.of(filters, np.full(len(filters), top / 2), top)
    middle = MIDDLE * rounded.gains * rounded.weights.sum(axis=1)
    return rounded._replace(offsets=(rounded.offsets - middle).astype("f4"))


@functools.cache
def _basis_filters(side: int) -> ByteFilters:
    stats = statistics()
    filters = (stats.sketch_basis * stats.sketch_steps[:, None, None])[:, None]
    offsets = MIDDLE - stats.sketch_mean * stats.sketch_steps
    return ByteFilters.of(filters[..., MIRRORED_CHANNEL] if side else filters, offsets, FEATURE_MAX)


def sketch_picture(scene: Scene) -> Sketch:
    """Project a scene's pyramid onto the sketch basis."""
    grids, stacked = stack_cells(scene.pyramid)
    size = stacked.shape[2] // 2
    cells = aligned_bytes(2 * size * CHANNELS).view(np.uint8).reshape(2, size, CHANNELS)
    planes = np.empty((CHANNELS, size), np.uint8)
    window = np.array([[0, 0], [0, size]])  # A root cell, and its pooled finer cells.
    for side in range(2):
        _respond(stacked[side], grids, window, _basis_filters(side), planes)
        cells[side] = planes.T
    return Sketch(cells, grids, scene.pyramid.per_octave)


def responses(sketch: Sketch, filters: ByteFilters, side_cells: int) -> UInt8s:
    """Return the responses of square filters at every cell of a sketch, shaped (2 sides, filters, n)."""
    out = np.empty((2, len(filters.weights), sketch.cells.shape[1]), np.uint8)
    window = np.argwhere(np.ones((side_cells, side_cells))).copy()
    for cells, planes in zip(sketch.cells, out, strict=True):
        _respond(np.ascontiguousarray(cells.view(np.uint32).T), sketch.grids, window, filters, planes)
    return out


def stack_cells(pyramid: Pyramid) -> tuple[Records, UInt32s]:
    """Return GRID records, and (2 sides, QUADS, 2n) cells: the root cells, then half the finer ones' sums.

    On side 1 the cells have changed places, but their channels have not.
    """
    levels = pyramid.levels[pyramid.per_octave :]
    grids = np.empty(len(levels), GRID)
    grids[["rows", "cols"]] = levels[["rows", "cols"]]
    grids["stride"] = (levels["cols"] + OVERHANG_CELLS) | 1
    sizes = (grids["rows"] + 2 * OVERHANG_CELLS + 2) * grids["stride"] // 2 * 2
    grids["first"] = np.cumsum(sizes) - sizes
    stacked = np.zeros((2, QUADS, 2, sizes.sum() + _SPARE_CELLS), np.uint32)
    stacked[:, -1] = [[FEATURE_MAX << 24], [2 * FEATURE_MAX << 24]]
    _stack(pyramid, pyramid.cells.view(np.uint32), grids, stacked)
    return grids, stacked.reshape(2, QUADS, -1)


@kernel
def _stack(pyramid: Pyramid, quads: UInt32s, grids: Records, stacked: UInt32s) -> None:
    for index, grid in enumerate(grids):
        coarse, fine = pyramid.levels[index + pyramid.per_octave], pyramid.levels[index]
        for quad in range(QUADS):
            plane, out = quads[:, quad], stacked[:, quad]
            for y in range(1, grid.rows + 1):
                source = cell_at(coarse, y, 1)
                start = grid.first + (y + OVERHANG_CELLS - 1) * grid.stride + OVERHANG_CELLS
                upper = cell_at(fine, 2 * y, 2)
                lower = cell_at(fine, 2 * y + 1, 2)
                for x in range(grid.cols):
                    above, below, flipped = upper + 2 * x, lower + 2 * x, start + grid.cols - 1 - x
                    total = np.uint32(plane[above] + plane[above + 1] + plane[below] + plane[below + 1])
                    out[0, 0, start + x] = out[1, 0, flipped] = plane[source + x]
                    out[0, 1, start + x] = out[1, 1, flipped] = total >> np.uint32(1) & np.uint32(0x7F7F7F7F)


@kernel
def _respond(quads: UInt32s, grids: Records, window: Ints, filters: ByteFilters, planes: UInt8s) -> None:
    """Fill `planes`, skipping places that see only padding. `window` has the (y, x) of a filter's cells."""
    run, top, height = 16 * LANES, np.float32(filters.top), window[-1, 0] + 1
    sums = np.empty((len(planes), run), np.int32)
    products(quads, np.zeros(1, np.int64), np.ascontiguousarray(window[:, 1]), filters.weights, sums)
    for f in range(len(planes)):
        planes[f] = min(max(filters.gains[f] * np.float32(sums[f, 0]) + filters.offsets[f], 0), top)
    for grid in grids:
        offsets = window[:, 0] * grid.stride + window[:, 1]
        end = grid.first + (OVERHANG_CELLS + grid.rows) * grid.stride + OVERHANG_CELLS
        for first in range(grid.first + (OVERHANG_CELLS + 1 - height) * grid.stride, end, run):
            count = min(run, end - first)
            products(quads, spaced(first, 1, 0, -(-count // LANES), LANES), offsets, filters.weights, sums)
            for f in range(len(planes)):
                gain = filters.gains[f]
                offset = filters.offsets[f]
                source = sums[f]
                target = planes[f, first:]
                for i in range(count):
                    value = gain * np.float32(source[i]) + offset
                    value = value if value > 0 else np.float32(0)
                    target[i] = np.int32(value if value < top else top)
