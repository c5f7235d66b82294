"""The shape in a window: histograms of oriented gradients on a grid that is stretched over its box.

The detector finds an unfamiliar object, but hardly tells it from its look-alikes, which edges can.
"""

import functools
from typing import Any

import numpy as np

from sightdb.detect.arrays import Floats, Ints, Pixels, Records, UInt8s
from sightdb.detect.neural.windows import Windows, compact, kept_type

_ROWS, _COLUMNS, _ORIENTATIONS = 8, 6, 12
SHAPE_SIZE = _ROWS * _COLUMNS * _ORIENTATIONS
MAX_SHAPE_SCORE = 1.75
"""What an example's shape adds to a score, and no shape adds more. A look-alike's takes as much away."""

_MARGIN = 0.1
_FLAT_SHARE = 0.3  # Of a box's mean gradient. A flatter block's noise is not amplified.


@functools.cache
def shaped_type(dimensions: int) -> np.dtype[Any]:
    """Return the record of a window with its shape."""
    return np.dtype([("window", kept_type(dimensions)), ("shape", "u1", SHAPE_SIZE)])


def with_shapes(windows: Windows, pixels: Pixels) -> Records:
    """Return a `shaped_type` record for each of a picture's windows."""
    records = np.empty(len(windows.boxes), shaped_type(windows.features.shape[1]))
    records["window"] = compact(windows, np.arange(len(records)))
    records["shape"] = shapes_in(pixels, windows.boxes)
    return records


def shapes_in(pixels: Pixels, boxes: Floats) -> UInt8s:
    """Describe (n, 4) boxes, in shares of the picture's sides. Return (n, SHAPE_SIZE) bytes."""
    sums = _summed_histograms(pixels)
    rows = _grid_lines(boxes[:, 1], boxes[:, 3], _ROWS, pixels.shape[0])
    columns = _grid_lines(boxes[:, 0], boxes[:, 2], _COLUMNS, pixels.shape[1])
    corners = sums[rows[:, :, None], columns[:, None, :]]
    # A block is two cells square, so neighbours overlap by half.
    blocks = (corners[:, 2:, 2:] - corners[:, :-2, 2:] - corners[:, 2:, :-2] + corners[:, :-2, :-2]).clip(0)
    totals = blocks.sum(axis=3, keepdims=True)
    shares = blocks / (totals + _FLAT_SHARE * totals.mean(axis=(1, 2), keepdims=True) + 1e-3)
    return np.asarray(np.rint(255 * np.sqrt(shares)), np.uint8).reshape(len(boxes), SHAPE_SIZE)


def _grid_lines(low: Floats, high: Floats, blocks: int, side_px: int) -> Ints:
    margin = _MARGIN * (high - low)
    shares = np.linspace(low - margin, high + margin, blocks + 2, axis=1).clip(0, 1)
    return np.asarray(np.rint(shares * side_px), int)


def _summed_histograms(pixels: Pixels) -> Floats:
    """Return the integral image of the gradients, each shared between its two nearest orientations."""
    grey = np.pad(np.sqrt(pixels, dtype=np.float32).mean(axis=2), 1, "edge")
    down, across = grey[2:, 1:-1] - grey[:-2, 1:-1], grey[1:-1, 2:] - grey[1:-1, :-2]
    lower, fraction = np.divmod(np.arctan2(down, across) * (_ORIENTATIONS / (2 * np.pi)), 1)
    magnitude, sums = np.hypot(down, across), np.zeros((*np.add(down.shape, 1), _ORIENTATIONS))
    for step, share in enumerate((1 - fraction, fraction)):
        bins = (lower.astype(int) + step) % _ORIENTATIONS
        np.put_along_axis(sums[1:, 1:], bins[..., None], (magnitude * share)[..., None], axis=2)
    return sums.cumsum(axis=0, out=sums).cumsum(axis=1, out=sums)


def mirrored(shapes: UInt8s) -> UInt8s:
    """Return the shapes of the boxes' mirror images."""
    blocks = shapes.reshape(-1, _ROWS, _COLUMNS, _ORIENTATIONS)
    orientations = (_ORIENTATIONS // 2 - np.arange(_ORIENTATIONS)) % _ORIENTATIONS
    return blocks[:, :, ::-1, orientations].reshape(shapes.shape)


def fit_shape_filter(examples: UInt8s, look_alikes: UInt8s) -> Floats:
    """Return the weights and then the bias of a linear discriminant, for which mirror images count too."""
    groups = [np.vstack([shapes, mirrored(shapes)]).astype(float) for shapes in (examples, look_alikes)]
    right, wrong = (group.mean(axis=0) for group in groups)
    covariance = np.cov(np.vstack([groups[0] - right, groups[1] - wrong]).T)
    weights = np.linalg.solve(
        covariance + (covariance.diagonal().mean() + 1) * np.eye(SHAPE_SIZE), right - wrong
    )
    weights *= 2 * MAX_SHAPE_SCORE / max(weights @ (right - wrong), 1)
    return np.append(weights, -weights @ (right + wrong) / 2)


def shape_scores(shapes: UInt8s, filters: Floats) -> Floats:
    """Return what each shape adds to a score by each filter, shaped (filters, shapes).

    Filters are applied one by one, so that none is rounded differently beside others.
    """
    inputs = shapes.astype(np.float32)
    scores = [inputs @ weights[:-1].copy() + weights[-1] for weights in filters]
    return np.minimum(np.reshape(scores, (len(filters), len(shapes))), MAX_SHAPE_SCORE)
