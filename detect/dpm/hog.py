"""The 32-channel HOG of Felzenszwalb et al. 2010, in the variant that voc-release5 models expect."""

from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Float32s, UInt8s
from sightdb.detect.kernels.channels import CHANNELS
from sightdb.detect.kernels.jit import kernel

# Gradients snap to the nearest of 18 directions, whose sines and cosines the reference rounds to four
# places. These are the slopes of the borders between those directions in the first quadrant.
_ANGLES = np.radians(np.arange(5) * 20)
_BORDERS = tuple((-np.diff(np.cos(_ANGLES).round(4)) / np.diff(np.sin(_ANGLES).round(4))).astype(np.float32))
_CLIP = np.float32(0.2)
_HALF = np.float32(0.5)
_EPSILON = np.float32(1e-4)
_TEXTURE = np.float32(0.2357)


class Gradients(NamedTuple):
    """The strongest colour's gradient at each pixel but the outermost ring, (height - 2, width - 2)."""

    magnitude: Float32s
    direction: UInt8s


def gradients(planes: Float32s) -> Gradients:
    """Return the gradients of (3, height, width) planes. Every cell size can share them."""
    shape = (planes.shape[1] - 2, planes.shape[2] - 2)
    result = Gradients(np.empty(shape, np.float32), np.empty(shape, np.uint8))
    _differentiate(planes, *result)
    return result


def grid(height: int, width: int, cell_px: int) -> tuple[int, int]:
    """Return the (rows, cols) of the features of a picture."""
    return int(height / cell_px + 0.5) - 2, int(width / cell_px + 0.5) - 2


def features(slopes: Gradients, cell_px: int) -> Float32s:
    """Return the HOG features of a picture's gradients, shaped (CHANNELS, rows, cols)."""
    height, width = slopes.magnitude.shape
    rows, cols = grid(height + 2, width + 2, cell_px)
    # Features keep the histograms' row length, so that whole planes can be walked as flat arrays.
    histograms = np.zeros((18, rows + 3, cols + 2), np.float32)
    _bin(slopes.magnitude, slopes.direction, cell_px, histograms)
    out = np.zeros((CHANNELS, rows, cols + 2), np.float32)
    _normalise(histograms.reshape(18, -1), cols + 2, out.reshape(CHANNELS, -1))
    return np.ascontiguousarray(out[:, :, :cols])


@kernel
def _differentiate(planes: Float32s, magnitude: Float32s, direction: UInt8s) -> None:
    width = magnitude.shape[1]
    best_dx, best_dy = np.empty(width, np.float32), np.empty(width, np.float32)
    for y in range(magnitude.shape[0]):
        energy, snapped = magnitude[y], direction[y]
        energy[:] = -1
        for colour in range(3):
            above = planes[colour, y]
            here = planes[colour, y + 1]
            below = planes[colour, y + 2]
            for x in range(width):
                dx, dy = here[x + 2] - here[x], below[x + 1] - above[x + 1]
                new, old, old_dx, old_dy = dx * dx + dy * dy, energy[x], best_dx[x], best_dy[x]
                best_dx[x] = dx if new > old else old_dx
                best_dy[x] = dy if new > old else old_dy
                energy[x] = new if new > old else old
        for x in range(width):
            dx, dy = best_dx[x], best_dy[x]
            steps = np.float32(0)
            for border in _BORDERS:
                steps += np.float32(abs(dy) > border * abs(dx))
            downward = np.float32(9) - steps if dx < 0 else steps
            upward = np.float32(18) - steps if dx > 0 else np.float32(9) + steps
            chosen = upward if dy < 0 else downward
            snapped[x] = np.int32(chosen if chosen < np.float32(18) else np.float32(0))
            energy[x] = np.sqrt(energy[x])


@kernel
def _bin(magnitude: Float32s, direction: UInt8s, cell_px: int, histograms: Float32s) -> None:
    """Spread each gradient bilinearly over the four nearest cells."""
    rows, cols = histograms.shape[1] - 1, histograms.shape[2]
    width = cols * cell_px - 2
    # Where the cell grid runs past the picture, the last gradient repeats.
    source = np.empty(width, np.uint32)
    left = np.empty(width, np.uint32)
    right_share = np.empty(width, np.float32)
    for x in range(width):
        place = (x + 1.5) / cell_px + 0.5
        source[x] = min(x, magnitude.shape[1] - 1)
        left[x] = int(place)
        right_share[x] = place - int(place)
    # Pixels between four cell centres gather in one slot: a direction's four shares lie side by side.
    slots = np.zeros((cols + 1, 18, 4), np.float32)
    for row in range(rows + 1):
        for y in range(
            max(1, row * cell_px - cell_px // 2), min(row * cell_px + cell_px // 2, rows * cell_px - 1)
        ):
            lower = np.float32((y + 0.5) / cell_px + 0.5 - row)
            line = min(y - 1, magnitude.shape[0] - 1)
            strengths, directions = magnitude[line], direction[line]
            for x in range(width):
                strength, slot, orientation = strengths[source[x]], left[x], directions[source[x]]
                right = strength * right_share[x]
                slots[slot, orientation, 0] += strength
                slots[slot, orientation, 1] += right
                slots[slot, orientation, 2] += strength * lower
                slots[slot, orientation, 3] += right * lower
        for orientation in range(18):
            for x in range(cols):
                whole = slots[x + 1, orientation, 0] - slots[x + 1, orientation, 1] + slots[x, orientation, 1]
                below = slots[x + 1, orientation, 2] - slots[x + 1, orientation, 3] + slots[x, orientation, 3]
                if row > 0:
                    histograms[orientation, row - 1, x] += whole - below
                histograms[orientation, row, x] = below
        slots[:] = 0


@kernel
def _normalise(histograms: Float32s, stride: int, out: Float32s) -> None:
    """Divide each cell by the energy of the four 2x2 blocks that hold it, clip, and sum."""
    energy = np.zeros(histograms.shape[1], np.float32)
    unsigned = np.empty((9, histograms.shape[1]), np.float32)
    for orientation in range(9):
        for i in range(len(energy)):
            unsigned[orientation, i] = histograms[orientation, i] + histograms[orientation + 9, i]
            energy[i] += unsigned[orientation, i] * unsigned[orientation, i]
    gain, next_row = np.empty(len(energy) - stride - 1, np.float32), energy[stride:]
    for i in range(len(gain)):
        block_energy = energy[i] + energy[i + 1] + next_row[i] + next_row[i + 1]
        gain[i] = np.float32(1) / np.sqrt(block_energy + _EPSILON)
    for channel in range(27):
        cells = histograms[channel, stride + 1 :] if channel < 18 else unsigned[channel - 18, stride + 1 :]
        texture_share = _TEXTURE if channel < 18 else np.float32(0)
        for block, corner in enumerate((stride + 1, 1, stride, 0)):
            gains, total, texture = gain[corner:], out[channel], out[27 + block]
            for i in range(len(total) - 2):
                value = cells[i] * gains[i]
                value = value if value < _CLIP else _CLIP
                total[i] += _HALF * value
                texture[i] += texture_share * value
