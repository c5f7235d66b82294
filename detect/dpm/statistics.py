"""What HOG looks like in ordinary photos. The package ships these numbers; `training/survey.py` fits them."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Array

PATH = Path(__file__).with_name("statistics.npz")
REACH_CELLS = 16
"""The longest side of a window whose covariance is known."""
ATOM_CELLS = 2
TEMPER = 0.4


class Statistics(NamedTuple):
    """Of float features, and of the sketch cells that `sketches.py` describes, in the same unit."""

    cell_mean: Array
    """(CHANNELS,)"""
    cell_covariance: Array
    """(REACH_CELLS, 2 * REACH_CELLS - 1, CHANNELS, CHANNELS)

    Of a cell with the one dy below it and dx to its right, where dx counts from 1 - REACH_CELLS.
    """
    sketch_basis: Array
    """(CHANNELS, 2, CHANNELS): from the integers of a root's cell and its pooled finer ones to a sketch cell.

    Padding and the mean cell differ only in the last channel.
    """
    sketch_mean: Array
    """(CHANNELS,): what is taken from those products."""
    sketch_steps: Array
    """(CHANNELS,): what the result is multiplied by before it is rounded."""
    template_basis: Array
    """(2 * CHANNELS, CHANNELS): from weights for those integers to the weights for a sketch cell."""
    sketch_covariance: Array
    """(n, n, CHANNELS, CHANNELS): of a sketch cell with each one around it. It is at the centre itself."""
    tempered_covariance: Array
    """The same over a shorter reach, with every variance v lowered to v / (1 + v / TEMPER)."""
    atoms: Array
    """(n, ATOM_CELLS, ATOM_CELLS, CHANNELS): filters for a sketch, whose responses have unit variance."""


@functools.cache
def statistics() -> Statistics:
    with np.load(PATH) as arrays:
        return Statistics(*(arrays[name].astype(np.float32) for name in Statistics._fields))
