"""Filters in closed form: linear discriminants against the shipped background (Hariharan et al. 2012)."""

import functools

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from sightdb.detect.geometry import CHANNELS, Array
from sightdb.detect.model import FEATURE_GAINS
from sightdb.detect.statistics import REACH_CELLS, statistics

_RIDGE = 0.01


@functools.lru_cache(maxsize=32)
def _factor(rows: int, cols: int) -> Array:
    """L, where L L' is the covariance of a window. It takes up to 30 MB and a third of a second."""
    ahead = statistics().cell_covariance
    by_offset = np.concatenate([ahead[:0:-1, ::-1].swapaxes(2, 3), ahead])
    y, x = np.divmod(np.arange(rows * cols), cols)
    blocks = by_offset[y - y[:, None] + REACH_CELLS - 1, x - x[:, None] + REACH_CELLS - 1]
    covariance = blocks.swapaxes(1, 2).reshape(len(y) * CHANNELS, -1)
    covariance[np.diag_indices_from(covariance)] += _RIDGE
    factor: Array = cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
    return factor


def centred(windows: Array) -> Array:
    """A pyramid's integer cells (..., CHANNELS) as floats less the mean cell. Padding counts as that mean."""
    features = windows / FEATURE_GAINS
    offsets: Array = features - statistics().cell_mean * (1 - features[..., -1:])
    offsets[..., -1] = 0
    return offsets.astype(np.float32)


def whiten(offsets: Array) -> Array:
    """Centred (n, rows, cols, CHANNELS) windows as flat vectors whose background has unit variance."""
    flat = offsets.reshape(len(offsets), -1).T
    white: Array = solve_triangular(_factor(*offsets.shape[1:3]), flat, lower=True, check_finite=False).T
    return white


def discriminants(means: Array) -> tuple[Array, Array, Array]:
    """For each centred mean window, a filter, and the mean and variance of its scores on background."""
    if not len(means):
        return means, np.zeros(0), np.zeros(0)
    white = whiten(means)
    flat = solve_triangular(_factor(*means.shape[1:3]), white.T, "T", lower=True, check_finite=False).T
    filters = flat.reshape(means.shape).astype(np.float64)
    filters[..., -1] = filters @ statistics().cell_mean
    variances = np.square(white).sum(axis=1) - _RIDGE * np.square(flat).sum(axis=1)
    return filters, filters[..., -1].sum(axis=(1, 2)), variances
