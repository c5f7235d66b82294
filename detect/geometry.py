"""Geometry, stated once.

Arrays and positions go (row, column), that is (y, x). Boxes go (x0, y0, x1, y1), in pixels from 0, with
exclusive right and bottom edges.

Cell (y, x) of a pyramid level covers the pixels from (y, x) * cell_px up to (y + 1, x + 1) * cell_px. HOG
has no features for the outermost ring of cells, so those of a level with `rows` x `cols` features are
numbered from (1, 1) to (rows, cols). Every other cell is padding: 0 in all channels but the last, which is 1.

A window, a root or a part is placed by its top-left cell. The parts of a root at (y, x) lie one octave
finer, rest at (2y, 2x) + anchor, and may move up to SHIFT_CELLS from there on each axis.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

CHANNELS = 32
"""18 signed orientations, 9 unsigned ones, 4 of texture and 1 that marks padding."""

QUADS = CHANNELS // 4
"""Kernels multiply a cell's channels four at a time."""

MIRRORED_CHANNEL = np.array(
    [*range(9, -1, -1), *range(17, 9, -1), 18, *range(26, 18, -1), 29, 30, 27, 28, 31]
)
"""Where each channel goes when a picture is flipped left to right."""

ROOT_CELL_PX = 8
PART_CELLS = 6
SHIFT_CELLS = 4
MOVES = 2 * SHIFT_CELLS + 1
"""The positions open to a part on one axis."""

OVERHANG_CELLS = 6
"""How far a root may reach into the padding, which is how cut-off objects are found."""

FIRST_PLACE = 1 - OVERHANG_CELLS
"""The lowest y or x of a root."""

PADDING_CELLS = 2 * OVERHANG_CELLS + SHIFT_CELLS + 4
"""Room for the parts of a root one step past the overhang, and for the rounding of level sizes."""


def mirror(cells: Array) -> Array:
    """Flip features or filters shaped (..., cols, CHANNELS) left to right."""
    return cells[..., ::-1, MIRRORED_CHANNEL]


def mirror_edges(shifts: Array) -> Array:
    """Flip left to right what is added to boxes, shaped (..., 4)."""
    flipped: Array = shifts[..., [2, 1, 0, 3]] * [-1, 1, -1, 1]
    return flipped


def areas(boxes: Array) -> Array:
    """Of (..., 4) boxes."""
    sizes: Array = (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
    return sizes


def intersections(boxes: Array, others: Array) -> Array:
    """The areas that (n, 4) and (m, 4) boxes share, shaped (n, m)."""
    corner = np.maximum(boxes[:, None, :2], others[None, :, :2])
    opposite = np.minimum(boxes[:, None, 2:], others[None, :, 2:])
    shared: Array = np.maximum(opposite - corner, 0).prod(axis=2)
    return shared


def overlaps(boxes: Array, others: Array) -> Array:
    """Intersection over union of (n, 4) and (m, 4) boxes, shaped (n, m)."""
    shared = intersections(boxes, others)
    ratio: Array = shared / np.maximum(areas(boxes)[:, None] + areas(others)[None] - shared, 1e-9)
    return ratio
