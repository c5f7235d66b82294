"""Compares two small frames of a video, allowing for the camera's shift, its exposure and its noise.

A frame is a grid of cells, as float32 (3, rows, columns) RGB levels. Shifts are (right, down), in cells.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from sightdb.detect.arrays import Bools, Float32s, Pixels

Shift = tuple[float, float]
NO_SHIFT: Shift = (0.0, 0.0)

THUMBNAIL_PX = (320, 180)
"""A grid has a cell for every four by four of these pixels, which averages most noise away."""

_MIN_LEVELS, _MAX_LEVELS, _NOISE_RATIO = 12, 32, 5
"""A cell must change by this multiple of the median change, kept within these levels."""
_SLACK = 0.2
"""The range of a cell's neighbours is widened by this share, for fine detail that the cells alias."""
_CLIPPED_LEVEL, _DARK_LEVEL = 245, 8
_MAX_GAIN = 2.5
"""A greater change of brightness, as from a black frame, may show things that could not be seen before."""
_MIN_CLUSTER = 3
"""A changed cell counts if so many of the nine around it, itself included, have changed."""
_PEAKS = 3
_TILE_CELLS = 5
_VOTE_RATIO, _VOTE_LEVELS = 1.3, 0.1
"""A tile votes for a shift, or against it, if its error is that much smaller, or larger, than with none."""
_MIN_VOTES = 0.25


class Change(NamedTuple):
    """How a frame differs from an earlier one."""

    shift: Shift
    """How far the background has moved."""
    cells: Bools
    """(rows, columns): the cells of the later frame in which something else has happened."""

    @property
    def camera_shift(self) -> Shift:
        """Return the shift as shares of the frame's width and height."""
        rows, columns = self.cells.shape
        return round(self.shift[0] / columns, 4), round(self.shift[1] / rows, 4)


class Grid:
    """A frame in cells. What is derived from it is kept, since a sample is compared with many frames."""

    def __init__(self, thumbnail: Pixels) -> None:
        halved = Image.fromarray(thumbnail).reduce(2)
        # Cells overlap, so that a thin line looks much the same wherever it falls among them.
        cells = np.asarray(halved.resize((halved.width // 2, halved.height // 2), Image.Resampling.BILINEAR))
        self.levels: Float32s = np.ascontiguousarray(cells.transpose(2, 0, 1), np.float32)
        lowest, highest = around(self.levels, np.minimum), around(self.levels, np.maximum)
        slack = _SLACK * (highest - lowest)
        self.lowest, self.highest = lowest - slack, highest + slack

    @functools.cached_property
    def detail(self) -> Float32s:
        """Return the (rows, columns) grey levels less their local mean, which exposure hardly changes."""
        grey = np.log(self.levels.sum(axis=0) + 30)
        return np.asarray(100 * (grey - around(grey, np.add) / 9), np.float32)

    @functools.cached_property
    def phases(self) -> np.ndarray:
        """Return the spectrum of `detail`, with each magnitude made one."""
        # Clipping keeps a small object of high contrast from outweighing a faint background.
        spectrum = np.fft.rfft2(self.detail.clip(-2, 2))
        return np.asarray(spectrum / (np.abs(spectrum) + 1e-6))


def compare(earlier: Grid, later: Grid) -> Change:
    """Return what has changed. The camera counts as still unless a shift explains much of the frame."""
    cells = _changed_cells(earlier, later, NO_SHIFT)
    if cells.any() and (shift := _camera_shift(earlier, later)) != NO_SHIFT:
        return Change(shift, _changed_cells(earlier, later, shift))
    return Change(NO_SHIFT, cells)


def around(values: np.ndarray, combine: np.ufunc) -> np.ndarray:
    """Combine each cell with the eight around it, over the last two axes. Edges are repeated."""
    rows = np.concatenate([values[..., :1, :], values, values[..., -1:, :]], axis=-2)
    rows = combine(combine(rows[..., :-2, :], rows[..., 2:, :]), values)
    columns = np.concatenate([rows[..., :1], rows, rows[..., -1:]], axis=-1)
    return np.asarray(combine(combine(columns[..., :-2], columns[..., 2:]), rows))


_Window = tuple[slice, slice]


def _overlap(shape: tuple[int, ...], shift: Shift) -> tuple[_Window, _Window]:
    """Return the rows and columns of the earlier frame, and those of the later, that show the same places."""
    (rows, columns), right, down = shape[-2:], round(shift[0]), round(shift[1])

    def window(right: int, down: int) -> _Window:
        return slice(max(down, 0), rows + min(down, 0)), slice(max(right, 0), columns + min(right, 0))

    return window(-right, -down), window(right, down)


def _changed_cells(earlier: Grid, later: Grid, shift: Shift) -> Bools:
    """Mark the cells whose level, in either frame, lies outside the range of the nine nearest in the other.

    Using that range forgives shake, and shifts of less than a cell.
    """
    before, after = ((slice(None), *window) for window in _overlap(later.levels.shape, shift))
    old, new = (
        levels[:, ::3, ::3].reshape(3, -1) for levels in (earlier.levels[before], later.levels[after])
    )
    gain, offset = _medians((new + _DARK_LEVEL) / (old + _DARK_LEVEL)), _medians(new - old)
    if not 1 / _MAX_GAIN < gain.mean() < _MAX_GAIN:
        return np.ones(later.levels.shape[1:], bool)
    noise = _medians(np.abs(new + _DARK_LEVEL - (old + _DARK_LEVEL) * gain[:, 0])).mean()
    excess = np.maximum(
        _excess(later.levels[after], earlier.lowest[before], earlier.highest[before], gain, offset),
        _excess(earlier.levels[before], later.lowest[after], later.highest[after], gain**-1, -offset),
    )
    cells = np.zeros(later.levels.shape[1:], np.uint8)
    cells[after[1:]] = excess > min(max(_NOISE_RATIO * noise, _MIN_LEVELS), _MAX_LEVELS)
    return np.asarray(cells * around(cells, np.add) >= _MIN_CLUSTER)


def _medians(values: Float32s) -> Float32s:
    """Return the median of each colour's values, shaped (3, 1, 1). This is quicker than `np.median`."""
    middle = values.shape[1] // 2
    return np.partition(values, middle)[:, middle, None, None]


def _excess(
    levels: Float32s, lowest: Float32s, highest: Float32s, gain: Float32s, offset: Float32s
) -> Float32s:
    """Return how far each cell is outside a range, once that is given the other frame's exposure.

    A camera's response is neither a gain nor an offset, so anything between the two is allowed.
    """
    floor = np.minimum(np.minimum(lowest * gain, lowest + offset), _CLIPPED_LEVEL)
    ceiling = np.maximum(highest * gain, highest + offset)
    ceiling[highest >= _CLIPPED_LEVEL] = 255
    return np.asarray(np.maximum(floor - levels, levels - ceiling).max(axis=0))


def _camera_shift(earlier: Grid, later: Grid) -> Shift:
    """Let the frame's tiles vote on a few shifts, so that a moving object does not pass for the camera."""
    best, most_votes = NO_SHIFT, _MIN_VOTES
    still_errors = np.abs(later.detail - earlier.detail)
    for shift in _correlation_peaks(earlier, later):
        before, after = _overlap(still_errors.shape, shift)
        moved = _tile_means(np.abs(later.detail[after] - earlier.detail[before])) + _VOTE_LEVELS
        still = _tile_means(still_errors[after]) + _VOTE_LEVELS
        votes = (still > _VOTE_RATIO * moved).sum() - (moved > _VOTE_RATIO * still).sum()
        if (share := votes * _TILE_CELLS**2 / still_errors.size) > most_votes:
            best, most_votes = shift, share
    return best


def _tile_means(values: Float32s) -> Float32s:
    rows, columns = (side // _TILE_CELLS for side in values.shape)
    tiles = values[: rows * _TILE_CELLS, : columns * _TILE_CELLS]
    return np.asarray(
        tiles.reshape(rows, _TILE_CELLS, columns, _TILE_CELLS).sum(axis=1).sum(axis=2) / _TILE_CELLS**2
    )


def _correlation_peaks(earlier: Grid, later: Grid) -> Iterator[Shift]:
    """Yield the likeliest shifts of a cell or more, by phase correlation (Kuglin and Hines 1975)."""
    rows, columns = later.detail.shape
    surface = np.fft.fftshift(np.fft.irfft2(later.phases * earlier.phases.conj(), (rows, columns))).clip(0)
    for _ in range(_PEAKS):
        row, column = (int(index) + 1 for index in divmod(surface[1:-1, 1:-1].argmax(), columns - 2))
        peak = surface[row - 1 : row + 2, column - 1 : column + 2]
        if peak[1, 1] and (row, column) != (rows // 2, columns // 2):
            across, down = peak[1] / peak[1].sum(), peak[:, 1] / peak[:, 1].sum()
            yield (
                float(column - columns // 2 + across[2] - across[0]),
                float(row - rows // 2 + down[2] - down[0]),
            )
        peak[:] = 0
