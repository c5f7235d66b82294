"""Shrinks pictures by area averaging, as the reference models' pyramids were made."""

import numpy as np

from sightdb.detect.arrays import Float32s, Pixels, UInt32s
from sightdb.detect.kernels.jit import kernel

# Results are rounded to 1/256 of a grey level. HOG's normalisation would otherwise amplify
# float32 noise in flat regions into features.
_STEPS = np.float32(256)


def as_planes(pixels: Pixels) -> Float32s:
    """Return a picture as contiguous colour planes, shaped (3, height, width)."""
    return np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32)


def shrink(planes: Float32s, factor: float) -> Float32s:
    """Scale float32 (3, height, width) planes by a factor from 0.5 to 1; halves of a pixel round up."""
    if factor == 1:
        return planes
    _, height, width = planes.shape
    out = np.empty((3, int(height * factor + 0.5), int(width * factor + 0.5)), np.float32)
    _average(planes, *_taps(height, out.shape[1]), *_taps(width, out.shape[2]), out)
    return out


@kernel
def _taps(old: int, new: int) -> tuple[UInt32s, Float32s]:
    """Return the three source pixels under each new pixel, and their shares of it, both shaped (new, 3)."""
    sources, shares = np.empty((new, 3), np.uint32), np.empty((new, 3), np.float32)
    for i in range(new):
        begin, end = i * (old / new), (i + 1) * (old / new)
        for tap in range(3):
            source = int(begin) + tap
            sources[i, tap] = min(source, old - 1)
            covered = max(min(source + 1, end) - max(source, begin), 0)
            shares[i, tap] = covered / (min(end, int(begin) + 3) - begin)
    return sources, shares


@kernel
def _average(
    planes: Float32s, ys: UInt32s, y_shares: Float32s, xs: UInt32s, x_shares: Float32s, out: Float32s
) -> None:
    line = np.empty(planes.shape[2], np.float32)
    for colour in range(3):
        for y in range(out.shape[1]):
            top = planes[colour, ys[y, 0]]
            middle = planes[colour, ys[y, 1]]
            bottom = planes[colour, ys[y, 2]]
            a, b, c = y_shares[y, 0], y_shares[y, 1], y_shares[y, 2]
            for x in range(len(line)):
                line[x] = a * top[x] + b * middle[x] + c * bottom[x]
            row = out[colour, y]
            for x in range(len(row)):
                first_two = x_shares[x, 0] * line[xs[x, 0]] + x_shares[x, 1] * line[xs[x, 1]]
                row[x] = first_two + x_shares[x, 2] * line[xs[x, 2]]
            for x in range(len(row)):
                row[x] = np.rint(row[x] * _STEPS) / _STEPS
