"""Fits the background statistics to a sample of photos."""

from collections.abc import Iterable

import numpy as np
import scipy.fft
import scipy.linalg

from sightdb.detect.arrays import AnyDtype, Float32s, Floats, Pixels, UInt8s
from sightdb.detect.dpm.cells import OVERHANG_CELLS
from sightdb.detect.dpm.model import FEATURE_GAINS
from sightdb.detect.dpm.proposers.sketch.features import stack_cells
from sightdb.detect.dpm.pyramid import build_pyramid
from sightdb.detect.dpm.statistics import REACH_CELLS, WHITENING_VARIANCE, Statistics
from sightdb.detect.dpm.training.atoms import learn_atoms
from sightdb.detect.kernels.channels import CHANNELS, MIRRORED_CHANNEL

_PER_OCTAVE = 1
_TILE_CELLS = 48
_PATCH_CELLS, _PATCHES_PER_LEVEL = 14, (4, 3, 2, 1)
_FINE_WEIGHT = 1.5  # Parts weigh more than roots in most models.
_STEPS = 7  # For one standard deviation of a sketch's channel.
_SKETCH_REACH_CELLS, _WHITENING_REACH_CELLS = 8, 3


def fit_statistics(pictures: Iterable[Pixels]) -> Statistics:
    """Return the statistics of some pictures together with their mirror images."""
    rng, tiles, patches = np.random.default_rng(0), [], []
    for picture in pictures:
        pyramid = build_pyramid(picture, _PER_OCTAVE)
        for origin, stride, rows, cols, _ in pyramid.levels[:-1].tolist():
            size = np.minimum(_TILE_CELLS, [rows, cols])
            y, x = rng.integers(1, [rows, cols] - size + 2)
            tiles.append(_cut(pyramid.cells, origin + y * stride + x, stride, *size))
        grids, stacked = stack_cells(pyramid)
        cells = np.stack(np.split(stacked[0].T.copy().view(np.uint8), 2), axis=1)
        for (first, stride, rows, cols), count in zip(grids.tolist(), _PATCHES_PER_LEVEL, strict=False):
            ends = np.array([rows, cols]) + 2 * OVERHANG_CELLS - _PATCH_CELLS
            for y, x in rng.integers(1, ends.clip(2), (count, 2)):
                patches.append(_cut(cells, first + y * stride + x, stride, _PATCH_CELLS, _PATCH_CELLS))
    both = np.concatenate([patches, np.array(patches)[:, :, ::-1][..., MIRRORED_CHANNEL]])
    return Statistics(*_cell_moments(tiles), *_sketch_statistics(both.astype(np.float32), rng))


def _cut(cells: UInt8s, corner: int, stride: int, rows: int, cols: int) -> UInt8s:
    cut: UInt8s = cells[corner + np.arange(rows)[:, None] * stride + np.arange(cols)]
    return cut


def _power(tiles: Iterable[Floats], size: int) -> AnyDtype:
    """Return the summed products of the tiles' channels, by frequency."""
    spectra = np.stack([scipy.fft.rfft2(tile, (size, size), axes=(0, 1)) for tile in tiles], axis=2)
    power: AnyDtype = spectra.conj().swapaxes(2, 3) @ spectra
    return power.astype(np.complex128)


def _by_offset(power: AnyDtype, reach_cells: int) -> Float32s:
    offsets = np.arange(-reach_cells, reach_cells + 1)
    products: Float32s = scipy.fft.irfft2(power, (len(power),) * 2, axes=(0, 1))[offsets[:, None], offsets]
    return products.astype(np.float32)


def _cell_moments(tiles: list[UInt8s]) -> tuple[Floats, Floats]:
    """Return the cells' mean and covariance. One count divides all products, so no variance is negative."""
    count = sum(tile[..., 0].size for tile in tiles)
    size = _TILE_CELLS + REACH_CELLS
    mean = sum(tile.sum(axis=(0, 1)) for tile in tiles) / (count * FEATURE_GAINS)
    mean = ((mean + mean[MIRRORED_CHANNEL]) / 2).astype(np.float32)
    power = sum(
        _power((tile / FEATURE_GAINS - mean for tile in tiles[first : first + 128]), size)
        for first in range(0, len(tiles), 128)
    )
    products = _by_offset(np.asarray(power), REACH_CELLS - 1)[REACH_CELLS - 1 :]
    return mean, (products + products[:, ::-1, MIRRORED_CHANNEL][..., MIRRORED_CHANNEL]) / (2 * count)


def _sketch_statistics(patches: Float32s, rng: np.random.Generator) -> tuple[Floats, ...]:
    """Return the statistics from `sketch_basis` on, for (n, rows, cols, 2, CHANNELS) stacked cells."""
    cells = patches.reshape(-1, 2 * CHANNELS)
    basis = _sketch_basis(cells[cells[:, CHANNELS - 1] == 0][::5].astype(np.float64))
    sketched = cells @ basis.T.astype(np.float32)
    mean = sketched.mean(axis=0, dtype=np.float64)
    deviations = sketched.std(axis=0, dtype=np.float64)
    sketched -= mean.astype(np.float32)
    regression = np.linalg.lstsq(sketched[::5], cells[::5] - cells.mean(axis=0, dtype=np.float64))[0]

    # Fading the patches out makes the covariance fade with distance, so that it can be cut off.
    fade = np.sin(np.pi * np.arange(1, _PATCH_CELLS + 1) / (_PATCH_CELLS + 1), dtype=np.float32)
    sketches = sketched.reshape(*patches.shape[:3], CHANNELS)
    fade = np.outer(fade, fade)[..., None]
    power = sum(_power(batch * fade, 2 * _PATCH_CELLS) for batch in np.array_split(sketches, 16))
    power = power / (len(sketches) * np.square(fade).sum())
    covariance = _by_offset(power, _SKETCH_REACH_CELLS)
    damped = power @ np.linalg.inv(np.eye(CHANNELS) + power / WHITENING_VARIANCE)
    whitening = _by_offset(damped, _WHITENING_REACH_CELLS)
    atoms = learn_atoms(sketches, power, covariance, whitening, rng)
    steps = _STEPS / deviations
    return basis.reshape(-1, 2, CHANNELS), mean, steps, regression.T, covariance, whitening, atoms


def _sketch_basis(cells: Floats) -> Floats:
    """Return the principal axes of stacked cells that hold features, then the channel that marks padding."""
    gains = np.concatenate([1 / FEATURE_GAINS, _FINE_WEIGHT / 2 / FEATURE_GAINS])
    gains[[CHANNELS - 1, -1]] = 0
    axes = scipy.linalg.eigh(np.cov((cells * gains).T))[1].T[::-1][: CHANNELS - 1] * gains
    basis = np.vstack([axes, np.zeros(2 * CHANNELS)])
    basis[:, CHANNELS - 1] = np.append(axes @ cells.mean(axis=0), 1) / FEATURE_GAINS[-1]
    return basis
