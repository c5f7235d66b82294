"""Compact codes of views, from which a search estimates their products with a text or an example.

A block of views has a few orthonormal directions of its own: that of a typical text, and the block's
principal components. A view's coordinates along them take a byte each. Of the residual only the signs are
kept, with RaBitQ's unbiased estimator and its error (Gao and Long 2024). Beside centring alone, as there,
the directions nearly halve the error for SigLIP's texts, which lie far from its pictures.
"""

from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Float32s, Floats, Int8s, Records, UInt8s, UInt16s, UInt64s
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.simd import count_ones
from sightdb.detect.neural.views import baselines

_DIRECTIONS = 24
_FITTED_VIEWS, _POWER_ITERATIONS = 2000, 3
_QUERY_STEP = 0.586  # In standard deviations: the best uniform quantiser of a Gaussian with eight levels.
_SIGN_ERROR = 0.63  # The estimator's standard deviation, over the view's `scale` and the query's norm.
_TILE = 1024


class Codes(NamedTuple):
    """A block of n views. Its bytes are these arrays in turn, each with one view a column."""

    signs: UInt64s
    """(words, n): a bit for each dimension of the residual, set where that is positive."""
    directions: Float32s
    """(_DIRECTIONS, 64 * words)"""
    steps: Float32s
    """For each direction, what one unit of a coordinate stands for."""
    scales: Float32s
    """The product of a residual with a query is about its scale times that of its signs."""
    baselines: Float32s
    frames: UInt16s
    """Each view's frame, counted from the block's first."""
    coordinates: Int8s
    """(_DIRECTIONS, n)"""

    def as_bytes(self) -> UInt8s:
        return np.concatenate([array.ravel().view(np.uint8) for array in self])

    @classmethod
    def from_bytes(cls, data: UInt8s, dimensions: int) -> Codes:
        """Return arrays that read the bytes in place."""
        words = -(-dimensions // 64)
        count = (len(data) - 4 * _DIRECTIONS * (64 * words + 1)) // (8 * words + 10 + _DIRECTIONS)
        shapes = [(words, count), (_DIRECTIONS, 64 * words), (_DIRECTIONS,), *[(count,)] * 3]
        arrays, start = [], 0
        for shape, kind in zip([*shapes, (_DIRECTIONS, count)], "QffffHb", strict=True):
            arrays.append(np.ndarray(shape, kind, data, start))
            start += arrays[-1].nbytes
        return cls(*arrays)


def encode(views: Records, frames: UInt16s, typical_text: Floats) -> Codes:
    """Encode `view_type` records. `typical_text` is a turned embedding."""
    residuals = _padded(views["cells"])
    residuals *= views["gain"][:, None]
    directions = _fit_directions(residuals[:: len(views) // _FITTED_VIEWS + 1], _padded(typical_text))
    coordinates = residuals @ directions.T
    residuals -= coordinates @ directions
    steps = np.abs(coordinates).max(axis=0, initial=1e-9) / 127
    signs = np.packbits(residuals > 0, axis=1, bitorder="little").view(np.uint64)
    magnitudes = np.abs(residuals, out=residuals)
    scales = np.einsum("ij,ij->i", magnitudes, magnitudes) / magnitudes.sum(axis=1).clip(1e-9)
    rounded = np.rint(coordinates / steps).astype(np.int8)
    offsets = baselines(views).astype(np.float32)
    return Codes(signs.T.copy(), directions, steps, scales, offsets, frames, rounded.T.copy())


def upper_bounds(codes: Codes, query: Floats, margin: float, out: Float32s) -> None:
    """Write each view's estimated product with a turned query, plus `margin` standard errors, to `out`."""
    query = _padded(query)
    # Matrix products would wake BLAS's threads, which then spin on the cores that the scan needs.
    along = np.vecdot(codes.directions, query)
    residual, weights = query - np.einsum("i,ij", along, codes.directions), along * codes.steps
    _estimate(codes.signs, codes.scales, codes.coordinates, residual, weights, margin, out)


def _padded(embeddings: Floats | Int8s) -> Float32s:
    """Return a copy with a whole number of 64-bit words of dimensions."""
    *leading, dimensions = embeddings.shape
    padded = np.zeros((*leading, dimensions + -dimensions % 64), np.float32)
    padded[..., :dimensions] = embeddings
    return padded


def _fit_directions(sample: Float32s, typical_text: Float32s) -> Float32s:
    """Find the principal components by subspace iteration. They are not centred, so one is the mean."""
    basis = np.eye(sample.shape[1], _DIRECTIONS - 1, dtype=np.float32)
    for _ in range(_POWER_ITERATIONS):
        components = sample.T @ (sample @ basis[:, : _DIRECTIONS - 1])
        basis = np.linalg.qr(np.column_stack([components, typical_text]))[0]
    return np.ascontiguousarray(basis.T)


@kernel
def _estimate(
    signs: UInt64s,
    scales: Float32s,
    coordinates: Int8s,
    residual: Float32s,
    weights: Float32s,
    margin: float,
    out: Float32s,
) -> None:
    """The query's residual is rounded to odd numbers from -7 to 7, which are sums of 1, 2 and 4 with signs.

    The product of two vectors of signs is their length, less twice the number of bits that differ.
    """
    squares = rounding = 0.0
    for value in residual:
        squares += value * value
    for weight in weights:
        rounding += weight * weight / 12
    step = _QUERY_STEP * (squares / len(residual)) ** 0.5 + 1e-30
    planes, overlap = np.zeros((len(signs), 3), np.uint64), 1e-30
    for index, value in enumerate(residual):
        # The padding takes the two middle levels in turn, so that it adds nothing.
        level = min(max(int(value / step + 4), 0), 7) if value else 3 + index % 2
        overlap += value * (2 * level - 7)
        for bit in range(3):
            planes[index // 64, bit] |= np.uint64(level >> bit & 1) << np.uint64(index % 64)
    unit = squares / overlap
    highest = np.float32(7 * len(residual) * unit + margin * _SIGN_ERROR * squares**0.5)
    per_bit, slack = np.float32(2 * unit), np.float32(margin * rounding**0.5)
    counts = np.empty(_TILE, np.int64)
    for first in range(0, len(out), _TILE):
        bounds, tile_scales = out[first : first + _TILE], scales[first : first + _TILE]
        counts[:] = 0
        for word in range(len(signs)):
            ones, twos, fours = planes[word]
            row = signs[word, first : first + _TILE]
            for view in range(len(row)):
                bits = row[view]
                counts[view] += (
                    count_ones(bits ^ ones) + 2 * count_ones(bits ^ twos) + 4 * count_ones(bits ^ fours)
                )
        for view in range(len(bounds)):
            bounds[view] = (
                tile_scales[view] * (highest - per_bit * np.float32(np.int32(counts[view]))) + slack
            )
        for direction, weight in enumerate(weights):
            along = coordinates[direction, first : first + _TILE]
            for view in range(len(bounds)):
                bounds[view] += weight * np.float32(along[view])
