"""Fits the background statistics to a sample of photos."""

from collections.abc import Iterable

import numpy as np
import scipy.fft
import scipy.linalg

from sightdb.detect.geometry import CHANNELS, MIRRORED_CHANNEL, PART_CELLS, Array, mirror
from sightdb.detect.model import FEATURE_GAINS
from sightdb.detect.pyramid import Pyramid, build_pyramid
from sightdb.detect.statistics import REACH_CELLS, Statistics

_PER_OCTAVE = 1
_TILE_CELLS = 48
_WINDOWS_A_LEVEL = 60
_RIDGE = 3000.0
"""In squared integer features. Filters are taken to be windows, whitened with this much added variance."""


def survey(pictures: Iterable[Array]) -> Statistics:
    """Take uint8 (height, width, 3) pictures. Every statistic is that of them and their mirror images."""
    rng, tiles, windows = np.random.default_rng(0), [], []
    for picture in pictures:
        pyramid = build_pyramid(picture, _PER_OCTAVE)
        for index, level in enumerate(pyramid.levels[:-1]):
            rows, cols = (min(_TILE_CELLS, level[side]) for side in ("rows", "cols"))
            y, x = rng.integers(1, [level["rows"] - rows + 2, level["cols"] - cols + 2])
            tiles.append(_cut(pyramid, index, y, x, rows, cols))
            corners = rng.integers(-2, [level["rows"] - 1, level["cols"] - 1], (_WINDOWS_A_LEVEL, 2))
            windows += [_cut(pyramid, index, y, x, PART_CELLS, PART_CELLS) for y, x in corners]
    return Statistics(*_cell_moments(tiles), *_sketch_bases(np.array(windows)))


def _cut(pyramid: Pyramid, index: int, y: int, x: int, rows: int, cols: int) -> Array:
    origin, stride, *_ = pyramid.levels[index].item()
    cells: Array = pyramid.cells[origin + (y + np.arange(rows))[:, None] * stride + x + np.arange(cols)]
    return cells


def _cell_moments(tiles: list[Array]) -> tuple[Array, Array]:
    """Products are summed by frequency, and divided by one count so that no variance comes out negative."""
    count, size = sum(tile[..., 0].size for tile in tiles), _TILE_CELLS + REACH_CELLS
    mean = sum(tile.sum(axis=(0, 1)) for tile in tiles) / (count * FEATURE_GAINS)
    mean = ((mean + mean[MIRRORED_CHANNEL]) / 2).astype(np.float32)
    power = np.zeros((size, size // 2 + 1, CHANNELS, CHANNELS), np.complex128)
    for first in range(0, len(tiles), 128):
        centred = (tile / FEATURE_GAINS - mean for tile in tiles[first : first + 128])
        spectra = np.stack([scipy.fft.rfft2(tile, (size, size), axes=(0, 1)) for tile in centred], axis=2)
        power += spectra.conj().swapaxes(2, 3) @ spectra
    products = scipy.fft.irfft2(power, (size, size), axes=(0, 1))[
        :REACH_CELLS, np.arange(1 - REACH_CELLS, REACH_CELLS)
    ]
    return mean, (products + products[:, ::-1, MIRRORED_CHANNEL][..., MIRRORED_CHANNEL]) / (2 * count)


def _sketch_bases(windows: Array) -> tuple[Array, Array, Array]:
    """Reduced-rank regression: the few views of a pooled window that best predict filters' scores."""
    identity = np.eye(windows[0].size).reshape(-1, *windows.shape[1:])
    flip = mirror(identity).reshape(len(identity), -1).argmax(axis=1)
    flat = windows.reshape(len(windows), -1).astype(np.float32)
    mean = (flat.mean(axis=0) + flat.mean(axis=0)[flip]) / 2
    flat -= mean
    covariance = (flat.T @ flat).astype(np.float64) / len(flat)
    covariance = (covariance + covariance[flip][:, flip]) / 2

    pool = identity.reshape(-1, 3, 2, 3, 2, CHANNELS).mean(axis=(2, 4)).reshape(len(identity), -1)
    variances, axes = scipy.linalg.eigh(covariance)
    explained = (axes * (variances**3 / (variances + _RIDGE) ** 2)).T @ pool
    pooled = pool.T @ covariance @ pool + np.eye(pool.shape[1])  # Pooled features are rounded again.
    views = scipy.linalg.eigh(pool.T @ axes @ explained, pooled)[1].T[::-1].reshape(-1, 3, 3, CHANNELS)
    symmetric = (views * mirror(views)).sum(axis=(1, 2, 3)) > 0
    basis = np.concatenate([views[symmetric][:CHANNELS], views[~symmetric][:CHANNELS]])
    return mean, basis, basis.reshape(len(basis), -1) @ pool.T @ covariance
