"""A picture's windows: in floats as the backbone gives them, and the few that are kept, in bytes.

Kept features are first turned by a fixed rotation. That spreads a few large coordinates over all, so that one
step of rounding suits every coordinate of a window. Filters are turned alike.
"""

import functools
import hashlib
from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.geometry import areas
from sightdb.detect.kernels.channels import FEATURE_MAX

KEPT_WINDOWS = 95  # With the one that is all 0, they fill the kernel's tiles.
MIDDLE = (FEATURE_MAX + 1) // 2
BOX_UNITS = 65535

_SIZE_WEIGHT = 0.25  # Small windows would crowd out large ones. Chosen on VOC2007 trainval.


class Windows(NamedTuple):
    """A filter scores `features @ weights`, plus multiples of `shifts` and of 1."""

    features: Array
    shifts: Array
    boxes: Array
    """In shares of the picture's sides."""


def kept_type(dimensions: int) -> np.dtype[Any]:
    """A feature is `gain * (cell - MIDDLE)`, and an edge of the box is in 1 / BOX_UNITS of a side.

    `cells` has three rows. Each byte holds a cell in its low six bits, and two bits of a fourth row's above.
    """
    return np.dtype(
        [("cells", "u1", (3, dimensions // 4)), ("gain", "<f2"), ("shift", "<f2"), ("box", "<u2", 4)]
    )


@functools.cache
def rotation(dimensions: int) -> Array:
    """A cosine transform after fixed changes of sign. Stored filters and windows depend on it."""
    signs = np.frombuffer(hashlib.shake_128(b"sightdb").digest(dimensions), np.uint8) % 2 * 2.0 - 1
    halves = np.arange(dimensions) + 0.5
    turn: Array = signs[:, None] * np.cos(np.pi / dimensions * np.outer(halves, halves))
    return np.asarray(turn * (2 / dimensions) ** 0.5, np.float32)


def most_object_like(windows: Windows, things: Array) -> Array:
    """The indices of the windows that are kept: those that some everyday thing's query suits best.

    Several often have one object's box. All stay, since each class has its own favourite among them.
    """
    best = (windows.features @ things.T).max(axis=1) + windows.shifts
    best += _SIZE_WEIGHT * np.log(areas(windows.boxes) + 1e-5)
    order: Array = np.argsort(-best, kind="stable")[:KEPT_WINDOWS]
    return order


def fitting(overlaps: Array, kept: Array) -> Array:
    """(boxes, windows) overlaps, raised for the kept windows that fit: only those can be found again."""
    raised = overlaps.copy()
    raised[:, kept] += overlaps[:, kept] >= 0.5
    return raised


def compact(windows: Windows, chosen: Array) -> Array:
    features = windows.features[chosen] @ rotation(windows.features.shape[1])
    kept = np.empty(len(chosen), kept_type(features.shape[1]))
    kept["gain"] = np.abs(features).max(axis=1).clip(1e-3) / (MIDDLE - 1)
    cells = (np.rint(features / kept["gain"][:, None]) + MIDDLE).astype(np.uint8).reshape(len(chosen), 4, -1)
    kept["cells"] = cells[:, :3] | (cells[:, 3:] >> np.array([[0], [2], [4]], np.uint8)) << 6
    kept["shift"] = windows.shifts[chosen]
    kept["box"] = np.rint(windows.boxes[chosen] * BOX_UNITS)
    return kept
