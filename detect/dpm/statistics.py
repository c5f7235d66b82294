"""The shipped statistics of HOG in ordinary photos. `training/fit_statistics.py` fits them."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Float32s

PATH = Path(__file__).with_name("statistics.npz")
REACH_CELLS = 16
"""The longest side of a window whose covariance is known."""
ATOM_CELLS = 2
WHITENING_VARIANCE = 0.4
"""Whitening a template shrinks the directions whose variance lies above about this."""


class Statistics(NamedTuple):
    """Moments of float HOG cells, and of the cells of `proposers/sketch/features.py`, in the same unit."""

    cell_mean: Float32s
    """(CHANNELS,)"""
    cell_covariance: Float32s
    """(REACH_CELLS, 2 * REACH_CELLS - 1, CHANNELS, CHANNELS)

    Between a cell and the one dy below it and dx to its right, where dx counts from 1 - REACH_CELLS.
    """
    sketch_basis: Float32s
    """(CHANNELS, 2, CHANNELS): from the integers of a root's cell and its pooled finer ones to a sketch cell.

    Padding and the mean cell differ only in the last channel.
    """
    sketch_mean: Float32s
    """(CHANNELS,): what is taken from those products."""
    sketch_steps: Float32s
    """(CHANNELS,): what the result is multiplied by before it is rounded."""
    template_basis: Float32s
    """(2 * CHANNELS, CHANNELS): from weights for those integers to the weights for a sketch cell."""
    sketch_covariance: Float32s
    """(n, n, CHANNELS, CHANNELS): of a sketch cell with each one around it. It is at the centre itself."""
    tempered_covariance: Float32s
    """The same over a shorter reach, with every variance v lowered to v / (1 + v / WHITENING_VARIANCE)."""
    atoms: Float32s
    """(n, ATOM_CELLS, ATOM_CELLS, CHANNELS): filters for a sketch, whose responses have unit variance."""


@functools.cache
def statistics() -> Statistics:
    """Load the shipped statistics, once."""
    with np.load(PATH) as arrays:
        return Statistics(*(arrays[name].astype(np.float32) for name in Statistics._fields))
