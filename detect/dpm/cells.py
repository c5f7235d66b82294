"""How cells map to pixels, and where roots and parts may lie.

Cell (y, x) of a pyramid level covers the pixels from (y, x) * cell_px up to (y + 1, x + 1) * cell_px. HOG
has no features for the outermost ring of cells, so those of a level with `rows` x `cols` features are
numbered from (1, 1) to (rows, cols). Every other cell is padding: 0 in all channels but the last, which is 1.

A window, a root or a part is placed by its top-left cell. The parts of a root at (y, x) lie one octave
finer, rest at (2y, 2x) + anchor, and may move up to SHIFT_CELLS from there on each axis.
"""

import numpy as np

from sightdb.detect.arrays import AnyDtype, Floats
from sightdb.detect.kernels.channels import MIRRORED_CHANNEL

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


HYPOTHESIS = np.dtype(
    [("component", "i4"), ("side", "i4"), ("level", "i4"), ("y", "i4"), ("x", "i4"), ("score", "f4")]
)
"""A root's place. Side 1 is the mirror image. Until it is verified, the score is the proposer's estimate."""


def mirror(cells: AnyDtype) -> AnyDtype:
    """Flip features or filters shaped (..., cols, CHANNELS) left to right."""
    return cells[..., ::-1, MIRRORED_CHANNEL]


def mirror_edges(shifts: Floats) -> Floats:
    """Flip left to right the (..., 4) offsets that are added to boxes."""
    return shifts[..., [2, 1, 0, 3]] * [-1, 1, -1, 1]
