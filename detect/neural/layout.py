"""Where a picture lies on the detector's square canvas of patches, and which patches are computed.

OWL-ViT works on a picture that fills only a part of a padded canvas. So a picture can keep its aspect,
take a small grid in the top left corner, and leave most of the padding out. Every patch keeps the position
embedding that it was trained with. Stretching the embeddings over a smaller grid spoils the boxes.
"""

import functools
import hashlib
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Float32s, Ints, UInt8s

# These were chosen on VOC2007 trainval and COCO train2017.
_PIXELS, _PATCHES = (160 * 120, 320 * 180, 500 * 375, 640 * 420), (180, 220, 350, 400)
_GRAIN = 5  # Grey levels, up or down.
_PADDING_STRIDE = 3
_PADDING_GAP = 2  # Padding right beside the picture, with none behind it, is taken for a part of it.

_GREY = 128


class Layout(NamedTuple):
    side: int
    """The canvas has so many rows and columns."""
    rows: int
    columns: int
    """The picture's grid."""
    padding: tuple[int, ...] = ()
    """The canvas's cells, numbered row by row, that are computed as plain grey."""

    @property
    def cells(self) -> Ints:
        """The cells of the picture, then those of the padding."""
        covered = np.arange(self.side**2).reshape(self.side, self.side)[: self.rows, : self.columns]
        return np.array([*covered.flat, *self.padding])

    def with_grain_and_padding(self, patches: UInt8s) -> UInt8s:
        """Add a faint fixed grain to (batch, rows * columns, size) patches, and append those of the padding.

        Without the grain, the scores of a blurry or enlarged picture collapse on a small grid.
        """
        grain = _grain(self.side**2 * patches.shape[2])[: patches[0].size].reshape(patches.shape[1:])
        grainy = (patches + grain).clip(0, 255).astype(np.uint8)
        return np.pad(grainy, ((0, 0), (0, len(self.padding)), (0, 0)), constant_values=_GREY)

    def boxes(self, logits: Float32s) -> Float32s:
        """Turn the box head's output for the picture's cells into corners, in shares of the grid's sides."""
        row, column = np.indices((self.rows, self.columns)).reshape(2, -1)
        priors = np.column_stack([column + 1, row + 1, np.ones((len(row), 2))]) / self.side
        biased = logits + np.log(priors + 1e-4) - np.log1p(1e-4 - priors)
        centres, sizes = np.split((1 + np.tanh(biased / 2)) / 2, 2, axis=1)
        corners = np.hstack([centres - sizes / 2, centres + sizes / 2])
        return np.asarray(corners * self.side / np.tile([self.columns, self.rows], 2), np.float32)


def fitted_layout(height: int, width: int, side: int) -> Layout:
    """Choose a grid with the picture's aspect, and with fewer patches for a small picture."""
    patches = np.interp(height * width, _PIXELS, _PATCHES)
    aspect = max(height, width) / min(height, width)
    longer = min(side, round((patches * aspect) ** 0.5))
    shorter = min(longer, round(patches / longer))
    rows, columns = (shorter, longer) if width >= height else (longer, shorter)
    lattice = range(_PADDING_STRIDE - 1, side, _PADDING_STRIDE)
    padding = (
        row * side + column
        for row in lattice
        for column in lattice
        if row >= rows + _PADDING_GAP or column >= columns + _PADDING_GAP
    )
    return Layout(side, rows, columns, tuple(padding))


@functools.cache
def _grain(length: int) -> Ints:
    """Return uniform noise that is the same on every machine."""
    noise = np.frombuffer(hashlib.shake_128(b"noise").digest(length), np.uint8).astype(np.int16)
    return (noise * (2 * _GRAIN + 1) >> 8) - _GRAIN
