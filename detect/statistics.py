"""What HOG looks like in ordinary photos. The package ships these numbers; `training/survey.py` fits them."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightdb.detect.geometry import Array

PATH = Path(__file__).with_name("statistics.npz")
REACH_CELLS = 16
"""The longest side of a window whose covariance is known."""


class Statistics(NamedTuple):
    """The first two are in float features, and the rest in the integers of a pyramid."""

    cell_mean: Array
    """(CHANNELS,)"""
    cell_covariance: Array
    """(REACH_CELLS, 2 * REACH_CELLS - 1, CHANNELS, CHANNELS)

    Of a cell with the one dy below it and dx to its right, where dx counts from 1 - REACH_CELLS.
    """
    window_mean: Array
    """(PART_CELLS * PART_CELLS * CHANNELS,), with padding as common as it is under parts."""
    window_basis: Array
    """(2 * CHANNELS, 3, 3, CHANNELS): from the means of a window's 2x2 blocks to its sketch.

    Its values are uncorrelated, with unit variance. Mirroring keeps the first half and negates the rest.
    """
    filter_basis: Array
    """(2 * CHANNELS, PART_CELLS * PART_CELLS * CHANNELS): the covariance of a sketch with its window."""


@functools.cache
def statistics() -> Statistics:
    with np.load(PATH) as arrays:
        return Statistics(*(arrays[name].astype(np.float32) for name in Statistics._fields))
