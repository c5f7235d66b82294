"""Integer products of filters and windows."""

import numpy as np
from numba import int64

from sightdb.detect.arrays import Int8s, Int32s, Ints, UInt32s
from sightdb.detect.kernels.channels import FEATURE_MAX
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.simd import PROCESSOR, VECTOR_BYTES, make_dot, make_tile

_WIDE_STRIPS, _WIDE_FILTERS = PROCESSOR.wide_tile
_TALL_STRIPS = PROCESSOR.tall_tile[0]
_wide, _tall, _single = make_tile(*PROCESSOR.wide_tile), make_tile(*PROCESSOR.tall_tile), make_tile(1, 1)
window_product = make_dot()


@kernel
def products(quads: UInt32s, starts: Ints, offsets: Ints, weights: Int8s, out: Int32s) -> None:
    """Multiply strips of LANES neighbouring windows by filters.

    Strip s begins at cell `starts[s]` of the uint32 planes `quads`, and a window's cells lie at `offsets`
    from its first. `weights` is int8 (filters, len(offsets) * CHANNELS). The product of filter f and window
    w of strip s goes to the int32 `out[f, s * LANES + w]`. All arrays are contiguous.
    """
    wide_filters = len(weights) // _WIDE_FILTERS * _WIDE_FILTERS
    wide_strips = len(starts) // _WIDE_STRIPS * _WIDE_STRIPS
    for strip in range(0, wide_strips, _WIDE_STRIPS):
        for first in range(0, wide_filters, _WIDE_FILTERS):
            _wide(quads, starts, offsets, weights, out, strip, first)
    for index in range(len(weights)):
        strip = wide_strips if index < wide_filters else 0
        while strip + _TALL_STRIPS <= len(starts):
            _tall(quads, starts, offsets, weights, out, strip, index)
            strip += _TALL_STRIPS
        for last in range(strip, len(starts)):
            _single(quads, starts, offsets, weights, out, last, index)


@kernel
def spaced(first: int, rows: int, stride: int, cols: int, step: int) -> Ints:
    """Return the flat indices of a rows x cols grid of cells: a window's offsets, or the starts of strips."""
    cells = np.empty(rows * cols, np.int64)
    for y in range(rows):
        for x in range(cols):
            cells[y * cols + x] = first + y * stride + x * step
    return cells


@kernel
def uniform_product(weights: Int8s) -> int:
    """Return the product of flat weights with features that all equal FEATURE_MAX."""
    total = 0
    for weight in weights:
        total += weight
    return FEATURE_MAX * total


@kernel
def aligned_bytes(count: int) -> Int8s:
    """Allocate `count` bytes at the start of a cache line: a vector that straddles two is slow to load."""
    spare = np.empty(count + VECTOR_BYTES, np.int8)
    skip = -int64(spare.ctypes.data) % VECTOR_BYTES
    return spare[skip : skip + count]
