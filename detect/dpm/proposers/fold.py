"""Scores a filter and its mirror image for the price of one, by folding both down the middle.

Cut a window x and a filter w down the middle, and lay the mirrored right half over the left. With
s = (w + w') . (x + x') and d = (w - w') . (x - x') over those halves, the filter's product is (s + d) / 2
and its mirror image's is (s - d) / 2. That is exact in integers, at half the multiplications.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from sightdb.detect.arrays import Float32s, Int8s, Int32s, Ints, UInt32s
from sightdb.detect.dpm.filters import oriented
from sightdb.detect.dpm.model import MAX_ROOT_CELLS
from sightdb.detect.dpm.pyramid import Pyramid, crop
from sightdb.detect.kernels.channels import CHANNELS, FEATURE_MAX, MIRRORED_CHANNEL, QUADS
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.products import products, spaced, uniform_product
from sightdb.detect.kernels.simd import LANES

_LIFT = np.uint32(FEATURE_MAX * 0x01010101)  # Added to differences, which the kernel needs unsigned.


class Folded(NamedTuple):
    """The cells of `pyramid.crop`, each combined with mirrored cells to its right."""

    planes: UInt32s
    """uint32 (sums or differences, distance to the mirrored cell * quad, cell)"""
    stride: int


def fold_level(pyramid: Pyramid, level: int, margin_cells: int, widths: Ints) -> Folded:
    """Prepare a level for filters of the given widths that reach up to `margin_cells` into the padding."""
    cells = crop(pyramid, level, margin_cells, spare_cells=2 * (LANES + MAX_ROOT_CELLS))
    stride = cells.shape[1]
    cells = cells.reshape(-1, CHANNELS)
    plain = cells.view(np.uint32).T.copy()
    mirrored = cells.take(MIRRORED_CHANNEL, axis=1).view(np.uint32).T.copy()
    count, lifted = len(cells) - MAX_ROOT_CELLS, plain + _LIFT
    planes = np.empty((2, widths.max(), QUADS, count), np.uint32)
    for distance in {distance for width in np.unique(widths) for distance in range(width - 1, -1, -2)}:
        right = mirrored[:, distance : distance + count]
        np.add(plain[:, :count], right, out=planes[0, distance])
        np.subtract(lifted[:, :count], right, out=planes[1, distance])
    return Folded(planes.reshape(2, -1, count), stride)


@kernel
def folded_products(folded: Folded, filters: Int8s, cols: int, lines: int) -> Int32s:
    """Return s and d, shaped (2, filters, windows), of flat filters `cols` wide on `lines` rows."""
    count, size, half = len(filters), filters.shape[1], (cols + 1) // 2
    rows = size // (cols * CHANNELS)
    mirrored = oriented(filters.reshape(count * rows * cols, CHANNELS), cols, int64(1)).reshape(count, size)
    weights = np.empty((2, count, rows * half * CHANNELS), np.int8)
    for f in range(count):
        for y in range(rows):
            left = filters[f, y * cols * CHANNELS :]
            right = mirrored[f, y * cols * CHANNELS :]
            sums = weights[0, f, y * half * CHANNELS :]
            differences = weights[1, f, y * half * CHANNELS :]
            for i in range(cols // 2 * CHANNELS):
                sums[i], differences[i] = left[i] + right[i], left[i] - right[i]
            # A middle column is folded onto itself, so its weights count once.
            for i in range(cols // 2 * CHANNELS, half * CHANNELS):
                sums[i] = differences[i] = left[i]

    # Narrow filters have more places in a row than a row has cells; the last ones run on into the next.
    starts = spaced(0, 1, 0, lines * folded.stride // LANES + 2, LANES)
    plane = QUADS * folded.planes.shape[2]
    offsets = spaced((cols - 1) * plane, rows, folded.stride, half, 1 - 2 * plane)
    halves = np.empty((2, count, len(starts) * LANES), np.int32)
    for i in range(2):
        products(folded.planes[i], starts, offsets, weights[i], halves[i])
    for f in range(count):
        lift, lifted = np.int32(uniform_product(weights[1, f])), halves[1, f]
        for window in range(len(lifted)):
            lifted[window] -= lift
    return halves


@kernel
def unfold(halves: Int32s, index: int, side: int, first: int, scale: float, out: Float32s) -> None:
    """Fill `out` with the scores of filter `index`, or of its mirror image, from window `first` on."""
    s, d = halves[0, index, first:], halves[1, index, first:]
    sign, half = np.float32(1 - 2 * side), np.float32(0.5) * scale
    for i in range(len(out)):
        out[i] = half * (np.float32(s[i]) + sign * np.float32(d[i]))
