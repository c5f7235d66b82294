"""Describes how a box looks by a few colours, which are read from a small copy of its frame."""

import numpy as np

from sightdb.detect.arrays import Float64s, Floats, Pixels

_BANDS, _POINTS_PER_SIDE = 3, 6
COLOUR_COUNT = 3 * _BANDS

# A box's corners and sides are mostly background, so only its middle is read.
_ROWS, _COLUMNS = np.linspace(0.15, 0.85, _POINTS_PER_SIDE), np.linspace(0.3, 0.7, _POINTS_PER_SIDE)
_DARK_LEVEL = 24
"""Added before the logarithm, so that noise in the shadows counts for little."""
_TO_OPPONENT = np.array([[1 / 3, 1 / 3, 1 / 3], [2, -2, 0], [1, 1, -2]])
"""From log RGB to brightness, red against green, and yellow against blue. Shade changes only the first."""
_COLOUR_NOISE = 0.25
_MATCH_LOG_RATIO, _MISMATCH_SLOPE = 2.5, 5.0


def box_colours(thumbnail: Pixels, boxes: Floats) -> Float64s:
    """Return the mean colours of three horizontal bands of each box, shaped (n, COLOUR_COUNT).

    The (n, 4) boxes are in shares of the frame's width and height.
    """
    height, width, _ = thumbnail.shape
    x0, y0, x1, y1 = boxes.T[..., None]
    rows = ((y0 + _ROWS * (y1 - y0)) * height).astype(int).clip(0, height - 1)
    columns = ((x0 + _COLUMNS * (x1 - x0)) * width).astype(int).clip(0, width - 1)
    points = thumbnail[rows[:, :, None], columns[:, None, :]]
    bands = points.reshape(len(boxes), _BANDS, _POINTS_PER_SIDE**2 // _BANDS, 3).mean(axis=2)
    colours: Float64s = np.log(bands + _DARK_LEVEL) @ _TO_OPPONENT.T
    return colours.reshape(len(boxes), COLOUR_COUNT)


def colour_log_ratios(colours: Floats, others: Floats) -> Float64s:
    """Return the (n, m) evidence that two sets of `box_colours` are of one object. It is 0 for NaN."""
    distance = ((colours[:, None] - others[None]) ** 2).mean(axis=2) / _COLOUR_NOISE**2
    return np.nan_to_num(_MATCH_LOG_RATIO - _MISMATCH_SLOPE * np.log1p(distance))
