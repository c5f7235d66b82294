"""Spells a template in terms: shipped atoms, each at some cell and added or taken away in turn.

A picture's responses to the atoms are computed once, so a term costs a class one addition and no product.
Terms are chosen by matching pursuit with a fixed step, for what they explain of the template's score.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.statistics import ATOM_CELLS
from sightdb.detect.kernels.channels import CHANNELS
from sightdb.detect.kernels.jit import kernel

TERMS = 64
STEP = 0.095
"""What each atom is multiplied by, for a template of unit variance."""

_WHOLE = 1 << 14  # A correlation of 1, in the 16-bit integers of the pursuit.
_PASSES = 2


def block_covariance(covariance: Array, dy: int, dx: int) -> Array:
    """Of the cells under an atom with those under one that lies (dy, dx) from it."""
    y, x = np.divmod(np.arange(ATOM_CELLS**2), ATOM_CELLS)
    centre = len(covariance) // 2
    blocks: Array = covariance[centre + dy + y - y[:, None], centre + dx + x - x[:, None]]
    return blocks.swapaxes(1, 2).reshape(len(y) * CHANNELS, -1)


def atom_gram_matrix(atoms: Array, covariance: Array) -> Array:
    """int16 (atom, dy, dx * other atom): what a term explains of the correlation of each one near it."""
    flat = atoms.reshape(len(atoms), -1)
    reach = len(covariance) // 2 + 1 - ATOM_CELLS
    table = np.empty((len(atoms), 2 * reach + 1, 2 * reach + 1, len(atoms)), np.int16)
    for y, x in np.ndindex(table.shape[1:3]):
        table[:, y, x] = np.rint(
            STEP * _WHOLE * flat @ block_covariance(covariance, y - reach, x - reach) @ flat.T
        )
    return table.reshape(*table.shape[:2], -1)


def correlations(covariances: Array, atoms: Array) -> Array:
    """Of a score with each atom at each place, given its covariances with cells: (rows, cols, atoms)."""
    blocks = sliding_window_view(covariances, atoms.shape[1:])[:, :, 0]
    found: Array = blocks.reshape(-1, atoms[0].size) @ atoms.reshape(len(atoms), -1).T
    return found.reshape(*blocks.shape[:2], -1)


def spell(covariances: Array, atoms: Array, overlaps: Array) -> Array:
    """uint8 (3, TERMS): each term's atom, y and x. Those at odd positions are taken away."""
    left = np.rint(_WHOLE * correlations(covariances, atoms).clip(-1, 1)).astype(np.int16)
    return _pursue(left.reshape(len(left), -1), overlaps)


@kernel
def _pursue(left: Array, overlaps: Array) -> Array:
    """`left` is what the terms so far leave unexplained. Later passes choose each term again."""
    terms, flat = np.zeros((3, TERMS), np.uint8), left.reshape(left.size)
    for turn in range(_PASSES * TERMS):
        term, sign = terms[:, turn % TERMS], np.int16(1 - turn % 2 * 2)
        if turn >= TERMS:
            _explain(left, overlaps, term, np.int16(-sign))
        best, start = np.int16(-_WHOLE), 0
        for first in range(0, len(flat), len(overlaps)):
            own, highest = flat[first:], np.int16(-_WHOLE)
            for i in range(len(overlaps)):
                highest = max(highest, np.int16(sign * own[i]))
            best, start = (highest, first) if highest > best else (best, start)
        while best > -_WHOLE and sign * flat[start] != best:
            start += 1
        term[1] = start // left.shape[1]
        term[2] = start % left.shape[1] // len(overlaps)
        term[0] = start % len(overlaps)
        _explain(left, overlaps, term, sign)
    return terms


@kernel
def _explain(left: Array, overlaps: Array, term: Array, sign: Any) -> None:
    reach, atoms = overlaps.shape[1] // 2, len(overlaps)
    top, begin = np.int64(term[1]) - reach, (np.int64(term[2]) - reach) * atoms
    low, high = max(begin, 0), min(begin + overlaps.shape[2], left.shape[1])
    for y in range(max(top, 0), min(top + overlaps.shape[1], len(left))):
        target, source = left[y, low:high], overlaps[term[0], y - top, low - begin :]
        for i in range(len(target)):
            target[i] -= sign * source[i]
