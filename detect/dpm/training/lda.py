"""Filters in closed form: linear discriminants against the shipped background (Hariharan et al. 2012)."""

import functools

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from sightdb.detect.arrays import AnyDtype, Float32s, Floats
from sightdb.detect.dpm.model import FEATURE_GAINS
from sightdb.detect.dpm.statistics import REACH_CELLS, statistics

_RIDGE = 0.01
_AXES = 20
"""A cell's main axes. Along the others it varies far less than the ridge, and is taken as independent."""


@functools.cache
def _cell_axes() -> tuple[Floats, Floats]:
    """Return a cell's variances, highest first, and its principal axes as columns."""
    variances, axes = np.linalg.eigh(statistics().cell_covariance[0, REACH_CELLS - 1])
    return variances[::-1], axes[:, ::-1].copy()


@functools.lru_cache(maxsize=48)
def _cholesky_factor(rows: int, cols: int) -> Floats:
    """Return L, where L L' is the covariance of a window on the main axes. It takes up to 12 MB."""
    axes = _cell_axes()[1][:, :_AXES]
    ahead = axes.T @ statistics().cell_covariance @ axes
    by_offset = np.concatenate([ahead[:0:-1, ::-1].swapaxes(2, 3), ahead])
    y, x = np.divmod(np.arange(rows * cols), cols)
    blocks = by_offset[y - y[:, None] + REACH_CELLS - 1, x - x[:, None] + REACH_CELLS - 1]
    covariance = blocks.swapaxes(1, 2).reshape(len(y) * _AXES, -1)
    covariance[np.diag_indices_from(covariance)] += _RIDGE
    factor: Floats = cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
    return factor


def _divided(windows: Floats, transposed: bool) -> Floats:
    """Divide windows, given on all axes, by the square root of their covariance."""
    main = windows[..., :_AXES].reshape(len(windows), -1).T
    factor = _cholesky_factor(*windows.shape[1:3])
    solved = solve_triangular(factor, main, int(transposed), True, check_finite=False)
    minor = windows[..., _AXES:] / np.sqrt(_RIDGE + _cell_axes()[0][_AXES:])
    return np.concatenate([solved.T.reshape(*windows.shape[:3], -1), minor], axis=3)


def centred(windows: AnyDtype) -> Float32s:
    """Return a pyramid's (..., CHANNELS) cells as floats less the mean cell. Padding counts as that mean."""
    features = windows / FEATURE_GAINS
    offsets: Floats = features - statistics().cell_mean * (1 - features[..., -1:])
    offsets[..., -1] = 0
    return offsets.astype(np.float32)


def whiten(offsets: Floats) -> Floats:
    """Turn centred (n, rows, cols, CHANNELS) windows into flat vectors whose background has unit variance."""
    return _divided(offsets @ _cell_axes()[1], False).reshape(len(offsets), -1)


def discriminants(means: Floats) -> tuple[Floats, Floats, Floats]:
    """Return a filter for each centred mean window, and the (n,) means and variances of background scores."""
    if not len(means):
        return means, np.zeros(0), np.zeros(0)
    white = whiten(means)
    filters = (_divided(white.reshape(means.shape), True) @ _cell_axes()[1].T).astype(np.float64)
    variances = np.square(white).sum(axis=1) - _RIDGE * np.square(filters).sum(axis=(1, 2, 3))
    filters[..., -1] = filters @ statistics().cell_mean
    return filters, filters[..., -1].sum(axis=(1, 2)), variances
