"""The forest's features: sixteen smoothed channels for each cell of 2x2 pixels. A patch is 8x8 cells."""

import numpy as np

from sightdb.detect.arrays import Float32s, UInt8s
from sightdb.detect.dpm import hog
from sightdb.detect.dpm.resize import shrink
from sightdb.detect.kernels.jit import kernel

CELL_PX, PATCH_CELLS, PLANES = 2, 8, 16
"""The planes: 9 orientations, the gradient's size, its parts along x and y, lightness, two colours, and the
largest gradient."""
PATCH_BYTES = PATCH_CELLS * PATCH_CELLS * PLANES

_ALONG = np.abs([np.cos(np.radians(20 * np.arange(9))), np.sin(np.radians(20 * np.arange(9)))]).astype("f4")


def rescaled(planes: Float32s, factor: float) -> Float32s:
    """Scale (3, height, width) planes by any factor."""
    while factor > 1:
        planes, factor = _doubled(planes), factor / 2
    while factor < 0.5:
        planes, factor = shrink(planes, 0.5), factor * 2
    return shrink(planes, factor)


def channels(planes: Float32s) -> UInt8s:
    """Return a picture's features, (rows, cols, PLANES). Cell (y, x) starts at pixel 1 + 2 (y, x)."""
    return _smoothed(_pooled(planes, *hog.gradients(planes), _ALONG))


@kernel
def _doubled(planes: Float32s) -> Float32s:
    _, height, width = planes.shape
    out = np.empty((3, 2 * height, 2 * width), np.float32)
    line = np.empty(width + 2, np.float32)
    for colour in range(3):
        for y in range(2 * height):
            near = planes[colour, y // 2]
            far = planes[colour, min(max((y - 1) // 2 + y % 2, 0), height - 1)]
            for x in range(width):
                line[x + 1] = 0.75 * near[x] + 0.25 * far[x]
            line[0], line[-1], target = line[1], line[-2], out[colour, y]
            for x in range(width):
                target[2 * x] = np.float32(0.75) * line[x + 1] + np.float32(0.25) * line[x]
                target[2 * x + 1] = np.float32(0.75) * line[x + 1] + np.float32(0.25) * line[x + 2]
    return out


@kernel
def _pooled(planes: Float32s, magnitude: Float32s, direction: UInt8s, along: Float32s) -> Float32s:
    """Sum pixels into cells. A gradient's square root tells faint edges apart, and makes less of contrast."""
    rows, cols = magnitude.shape[0] // CELL_PX, magnitude.shape[1] // CELL_PX
    cells = np.zeros((rows, cols, PLANES), np.float32)
    for y in range(rows * CELL_PX):
        for x in range(cols * CELL_PX):
            row = y // CELL_PX
            col = x // CELL_PX
            strength = np.sqrt(magnitude[y, x])
            bin_ = direction[y, x] % 9
            cells[row, col, bin_] += 6 * strength
            cells[row, col, 9] += 4 * strength
            cells[row, col, 10] += 4 * strength * along[0, bin_]
            cells[row, col, 11] += 4 * strength * along[1, bin_]
            red = planes[0, y + 1, x + 1]
            green = planes[1, y + 1, x + 1]
            blue = planes[2, y + 1, x + 1]
            cells[row, col, 12] += (red + 2 * green + blue) / 16
            cells[row, col, 13] += (red - green) / 8 + 32
            cells[row, col, 14] += (red + green - 2 * blue) / 16 + 32
            cells[row, col, 15] = max(cells[row, col, 15], 12 * strength)
    return cells


@kernel
def _smoothed(cells: Float32s) -> UInt8s:
    """Blur with the kernel 1, 2, 1 on each axis, and clip to bytes."""
    rows, cols, _ = cells.shape
    lines = cells.reshape(rows, cols * PLANES)
    out = np.empty((rows, cols * PLANES), np.uint8)
    line = np.empty((cols + 2) * PLANES, np.float32)
    for y in range(rows):
        above = lines[max(y - 1, 0)]
        here = lines[y]
        below = lines[min(y + 1, rows - 1)]
        target = out[y]
        for i in range(len(here)):
            line[PLANES + i] = above[i] + here[i] + here[i] + below[i]
        for i in range(PLANES):
            line[i], line[len(line) - 1 - i] = line[PLANES + i], line[len(line) - 1 - PLANES - i]
        for i in range(len(here)):
            total = line[i] + line[PLANES + i] + line[PLANES + i] + line[2 * PLANES + i]
            target[i] = np.int32(min(total * np.float32(1 / 16), np.float32(255)))
    return out.reshape(rows, cols, PLANES)
