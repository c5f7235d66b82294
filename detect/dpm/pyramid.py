"""The HOG pyramid of a picture, quantised and laid out for the integer kernels.

All levels lie in one run of cells. Cell (y, x) of a level is at `origin + y * stride + x`, and at least
PADDING_CELLS of padding surround its features; neighbouring rows share theirs.
"""

from collections.abc import Container, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.arrays import AnyDtype, Float32s, Pixels, Records, UInt8s, UInt32s
from sightdb.detect.dpm import hog
from sightdb.detect.dpm.cells import OVERHANG_CELLS, PADDING_CELLS, ROOT_CELL_PX
from sightdb.detect.dpm.model import FEATURE_GAINS
from sightdb.detect.dpm.resize import as_planes, shrink
from sightdb.detect.kernels.channels import CHANNELS, FEATURE_MAX, QUADS
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.products import aligned_bytes

LEVEL = np.dtype([("origin", "i8"), ("stride", "i8"), ("rows", "i8"), ("cols", "i8"), ("cell_px", "f8")])
SMALLEST_SIDE_CELLS = 5


class Pyramid(NamedTuple):
    """The cells of all levels, and a LEVEL record for each.

    Roots lie on `levels[per_octave:]`, and the parts of a root on level i on level `i - per_octave`.
    """

    cells: UInt8s
    """uint8 (n, CHANNELS)"""
    levels: Records
    per_octave: int
    height: int
    width: int


def feature_levels(
    picture: Pixels, per_octave: int, only: Container[int] | None = None, phase: float = 0
) -> Iterator[tuple[int, float, Float32s]]:
    """Yield (level, cell_px, features shaped (CHANNELS, rows, cols)) of a picture, in no fixed order.

    Training asks for `only` some levels, and for a `phase`: a fraction of a level by which all are coarser.
    """
    planes = as_planes(picture)
    octaves = np.log2(min(picture.shape[:2]) / (SMALLEST_SIDE_CELLS * ROOT_CELL_PX))
    root_levels = int(np.floor(octaves * per_octave - phase)) + 1
    wanted = [level for level in range(root_levels + per_octave) if only is None or level in only]
    for step in sorted({level % per_octave for level in wanted if level % per_octave < root_levels}):
        octave_levels, scaled = [level for level in wanted if level % per_octave == step], planes
        for level in range(step, max(octave_levels[-1], step + 1), per_octave):
            scaled = shrink(scaled, 2 ** (-(step + phase) / per_octave) if level == step else 0.5)
            cell_px = ROOT_CELL_PX * 2 ** ((level + phase) / per_octave)
            finest = level == step and level in octave_levels
            ordinary = level + per_octave in octave_levels
            if finest or ordinary:
                slopes = hog.gradients(scaled)
            if finest:
                yield level, cell_px / 2, hog.features(slopes, ROOT_CELL_PX // 2)
            if ordinary:
                yield level + per_octave, cell_px, hog.features(slopes, ROOT_CELL_PX)


def build_pyramid(picture: Pixels, per_octave: int) -> Pyramid:
    """Return a picture's pyramid. A picture too small for any root gives no levels."""
    return lay_out(feature_levels(picture, per_octave), per_octave, picture.shape[:2], FEATURE_GAINS)


def lay_out(
    features_by_level: Iterable[tuple[int, float, AnyDtype]],
    per_octave: int,
    shape_px: tuple[int, ...],
    gains: Float32s,
) -> Pyramid:
    """Multiply features by their channels' float32 `gains`, round and pad them. Absent levels are empty."""
    computed = list(features_by_level)
    levels = np.zeros(max((level + 1 for level, _, _ in computed), default=0), LEVEL)
    size = 0
    for level, cell_px, features in computed:
        _, rows, cols = features.shape
        stride = cols + PADDING_CELLS
        levels[level] = (size + PADDING_CELLS * (stride + 1), stride, rows, cols, cell_px)
        size += (rows + 2 * PADDING_CELLS + 2) * stride
    cells = aligned_bytes(size * CHANNELS).view(np.uint8).reshape(size, CHANNELS)
    cells.fill(0)
    cells[:, -1] = FEATURE_MAX
    for level, _, features in computed:
        _quantise(features, gains, levels[level], cells.view(np.uint32))
    return Pyramid(cells, levels, per_octave, shape_px[0], shape_px[1])


@kernel
def cell_at(level: Any, y: int, x: int) -> int:
    """Return the index in `Pyramid.cells` of a level's cell (y, x)."""
    return int(level.origin + y * level.stride + x)


@kernel
def _quantise(features: AnyDtype, gains: Float32s, level: Any, quads: UInt32s) -> None:
    row = np.empty(level.cols, np.uint32)
    for y in range(level.rows):
        target = quads[cell_at(level, y + 1, 1) :]
        for quad in range(QUADS):
            for x in range(level.cols):
                packed = np.int32(0)
                for byte in range(4):
                    scaled = features[4 * quad + byte, y, x] * gains[4 * quad + byte]
                    packed |= np.int32(scaled + np.float32(0.5)) << (8 * byte)
                row[x] = packed
            for x in range(level.cols):
                target[x, quad] = row[x]


@kernel
def root_places(level: Any, component: Any) -> tuple[int, int]:
    """Return how many (rows, cols) of places a root has on a level, counting from FIRST_PLACE."""
    rows = level.rows + 2 * OVERHANG_CELLS - component.rows + 1
    cols = level.cols + 2 * OVERHANG_CELLS - component.cols + 1
    return (rows, cols) if rows > 0 and cols > 0 else (0, 0)


@kernel
def bias(component: Any, level: int, per_octave: int) -> Any:
    """Return a component's bias for a root on `level`."""
    return component.bias[0 if level < 2 * per_octave else 1]


def crop(pyramid: Pyramid, index: int, margin_cells: int, spare_cells: int) -> UInt8s:
    """Copy a level with only `margin_cells` of padding, shared between rows: (lines, stride, CHANNELS).

    It starts at cell (1, 1) less the margin, and ends with at least `spare_cells` more of padding.
    """
    origin, stride, rows, cols, _ = pyramid.levels[index].item()
    width = cols + margin_cells
    cells = np.empty((rows + 2 * margin_cells + spare_cells // width + 1, width, CHANNELS), np.uint8)
    first = origin + (1 - margin_cells) * (stride + 1)
    inside = pyramid.cells[first : first + (rows + margin_cells) * stride]
    cells[: rows + margin_cells] = inside.reshape(-1, stride, CHANNELS)[:, :width]
    cells[rows + margin_cells :] = pyramid.cells[0]
    return cells
