"""Moves the detector's boxes to where a class's own labels would draw them.

A correction is shaped (3, 4). Its rows multiply 1, and the logarithms of a box's width and height, to give
the move of each edge as a share of the box's side. Boxes are in shares of the picture's sides.
"""

import numpy as np

from sightdb.detect.arrays import Floats

_MAX_MOVE = 0.4
_RIDGE = 2
_LEAST_VARIANCE = 0.003
_LEAST_SIDE = 1e-3


def corrected(boxes: Floats, corrections: Floats) -> Floats:
    """Return (n, 4) boxes moved by one correction, or by one each."""
    sides = boxes[:, 2:] - boxes[:, :2]
    inputs = np.column_stack([np.ones(len(boxes)), np.log(sides.clip(_LEAST_SIDE))])
    moves = (inputs[:, :, None] * corrections).sum(axis=1).clip(-_MAX_MOVE, _MAX_MOVE)
    return np.asarray((boxes + moves * np.tile(sides, 2)).clip(0, 1))


def fit_correction(boxes: Floats, truths: Floats, weights: Floats) -> Floats:
    """Regress (n, 4) true boxes on the detector's. The weights of one object's boxes add up to 1.

    A mean move is shrunk by its standard error, so that a few noisy labels change little.
    """
    if not (objects := weights.sum()):
        return np.zeros((3, 4))
    sides = (boxes[:, 2:] - boxes[:, :2]).clip(_LEAST_SIDE)
    moves, sizes = (truths - boxes) / np.tile(sides, 2), np.log(sides)
    mean_move, mean_size = weights @ moves / objects, weights @ sizes / objects
    variance = weights @ np.square(moves - mean_move) / objects + _LEAST_VARIANCE
    weighted = (sizes - mean_size).T * weights
    slopes = np.linalg.solve(weighted @ (sizes - mean_size) + _RIDGE * np.eye(2), weighted @ moves)
    trusted = mean_move**2 / (mean_move**2 + variance / objects)
    return np.vstack([trusted * mean_move - mean_size @ slopes, slopes])
