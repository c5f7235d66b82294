"""A picture's windows: in floats as the backbone gives them, and the few that are kept, in bytes.

Kept features are first turned by a fixed rotation. That spreads a few large coordinates over all, so that one
step of rounding suits every coordinate of a window. Classifiers are turned alike.
"""

import functools
import hashlib
from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.arrays import Floats, Ints, Records
from sightdb.detect.geometry import areas
from sightdb.detect.kernels.channels import FEATURE_MAX

KEPT_WINDOWS = 95  # With the one that is all 0, they fill the kernel's tiles.
MIDDLE = (FEATURE_MAX + 1) // 2
BOX_UNITS = 65535
MIN_IOU = 0.3
"""A window that overlaps a box less cannot stand for it."""

_SIZE_WEIGHT = 0.25  # Small windows would crowd out large ones. Chosen on VOC2007 trainval.


class Windows(NamedTuple):
    """The detector's regions in one picture. A class scores their features and shifts linearly."""

    features: Floats
    shifts: Floats
    boxes: Floats
    """In shares of the picture's sides."""


@functools.cache
def kept_type(dimensions: int) -> np.dtype[Any]:
    """Return the record of a kept window.

    A feature is `gain * (cell - MIDDLE)`, and an edge of the box is in 1 / BOX_UNITS of a side.
    `cells` has three rows. Each byte holds a cell in its low six bits, and two bits of a fourth row's above.
    """
    return np.dtype(
        [("cells", "u1", (3, dimensions // 4)), ("gain", "<f2"), ("shift", "<f2"), ("box", "<u2", 4)]
    )


@functools.cache
def rotation(dimensions: int) -> Floats:
    """Return an orthogonal matrix: fixed changes of sign, then a DCT. What is stored depends on it."""
    signs = np.frombuffer(hashlib.shake_128(b"sightdb").digest(dimensions), np.uint8) % 2 * 2.0 - 1
    halves = np.arange(dimensions) + 0.5
    turn = signs[:, None] * np.cos(np.pi / dimensions * np.outer(halves, halves))
    return np.asarray(turn * (2 / dimensions) ** 0.5, np.float32)


def most_object_like(windows: Windows, things: Floats) -> Ints:
    """Return the indices of the windows to keep: those that score highest for some everyday kind of object.

    Several often have one object's box. All stay, since each class has its own favourite among them.
    """
    best = (windows.features @ things.T).max(axis=1) + windows.shifts
    best += _SIZE_WEIGHT * np.log(areas(windows.boxes) + 1e-5)
    return np.argsort(-best, kind="stable")[:KEPT_WINDOWS]


def match_windows(ious: Floats, kept: Ints) -> Ints:
    """Return the window that fits each box best, or -1 if none does, given their (boxes, windows) overlaps.

    A kept window that fits goes before any other, since only those can be found again.
    """
    preference = ious.copy()
    preference[:, kept] += ious[:, kept] >= 0.5
    return np.where(preference.max(axis=1) >= MIN_IOU, preference.argmax(axis=1), -1)


def compact(windows: Windows, chosen: Ints) -> Records:
    """Round the chosen windows to `kept_type` records."""
    features = windows.features[chosen] @ rotation(windows.features.shape[1])
    kept = np.empty(len(chosen), kept_type(features.shape[1]))
    kept["gain"] = np.abs(features).max(axis=1).clip(1e-3) / (MIDDLE - 1)
    cells = (np.rint(features / kept["gain"][:, None]) + MIDDLE).astype(np.uint8).reshape(len(chosen), 4, -1)
    kept["cells"] = cells[:, :3] | (cells[:, 3:] >> np.array([[0], [2], [4]], np.uint8)) << 6
    kept["shift"] = windows.shifts[chosen]
    kept["box"] = np.rint(windows.boxes[chosen] * BOX_UNITS)
    return kept


def expand(kept: Records) -> Windows:
    """Return the windows that `kept_type` records stand for."""
    high_bits = (kept["cells"] >> 6 << np.array([[0], [2], [4]], np.uint8)).sum(axis=1, dtype=np.uint8)
    cells = np.hstack([(kept["cells"] & 63).reshape(len(kept), -1), high_bits]).astype(np.float32)
    features = ((cells - MIDDLE) * kept["gain"][:, None]) @ rotation(cells.shape[1]).T
    return Windows(features, kept["shift"].astype(np.float32), kept["box"] / BOX_UNITS)
