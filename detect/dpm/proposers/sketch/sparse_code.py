"""Sparse coding: approximates a template as a sum of shipped atoms, each at some cell, with alternate signs.

A picture's responses to the atoms are computed once, so an atom costs a class one addition and no product.
Atoms are chosen by matching pursuit with a fixed step, for what they explain of the template's score.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sightdb.detect.arrays import Floats, Ints, UInt8s
from sightdb.detect.dpm.statistics import ATOM_CELLS
from sightdb.detect.kernels.channels import CHANNELS
from sightdb.detect.kernels.jit import kernel

CODE_LENGTH = 64
STEP = 0.095
"""What each atom is multiplied by, for a template of unit variance."""

_ONE = 1 << 14  # A correlation of 1, in the 16-bit integers of the pursuit.
_PASSES = 2


def block_covariance(covariance: Floats, dy: int, dx: int) -> Floats:
    """Return the covariance matrix of the cells under an atom with those under one (dy, dx) from it."""
    y, x = np.divmod(np.arange(ATOM_CELLS**2), ATOM_CELLS)
    centre = len(covariance) // 2
    blocks: Floats = covariance[centre + dy + y - y[:, None], centre + dx + x - x[:, None]]
    return blocks.swapaxes(1, 2).reshape(len(y) * CHANNELS, -1)


def atom_gram_matrix(atoms: Floats, covariance: Floats) -> Ints:
    """Return int16 (atom, dy, dx * other atom): what one atom explains of each nearby atom's correlation."""
    flat = atoms.reshape(len(atoms), -1)
    reach = len(covariance) // 2 + 1 - ATOM_CELLS
    table = np.empty((len(atoms), 2 * reach + 1, 2 * reach + 1, len(atoms)), np.int16)
    for y, x in np.ndindex(table.shape[1:3]):
        block = block_covariance(covariance, y - reach, x - reach)
        table[:, y, x] = np.rint(STEP * _ONE * flat @ block @ flat.T)
    return table.reshape(*table.shape[:2], -1)


def correlations(covariances: Floats, atoms: Floats) -> Floats:
    """Return (rows, cols, atoms) correlations of a score with the atoms, from its covariances with cells."""
    blocks = sliding_window_view(covariances, atoms.shape[1:])[:, :, 0]
    found: Floats = blocks.reshape(-1, atoms[0].size) @ atoms.reshape(len(atoms), -1).T
    return found.reshape(*blocks.shape[:2], -1)


def encode(covariances: Floats, atoms: Floats, gram: Ints) -> UInt8s:
    """Approximate a template as CODE_LENGTH signed dictionary atoms, by matching pursuit.

    Return (3, CODE_LENGTH): each one's atom, y and x. Those at odd positions are subtracted.
    """
    residual = np.rint(_ONE * correlations(covariances, atoms).clip(-1, 1)).astype(np.int16)
    return _pursue(residual.reshape(len(residual), -1), gram)


@kernel
def _pursue(residual: Ints, gram: Ints) -> UInt8s:
    """Choose atoms greedily, reducing `residual` in place. Later passes choose each atom again."""
    code, flat = np.zeros((3, CODE_LENGTH), np.uint8), residual.reshape(residual.size)
    for turn in range(_PASSES * CODE_LENGTH):
        entry, sign = code[:, turn % CODE_LENGTH], np.int16(1 - turn % 2 * 2)
        if turn >= CODE_LENGTH:
            _subtract_atom(residual, gram, entry, np.int16(-sign))
        best, start = np.int16(-_ONE), 0
        for first in range(0, len(flat), len(gram)):
            correlations_here, highest = flat[first:], np.int16(-_ONE)
            for i in range(len(gram)):
                highest = max(highest, np.int16(sign * correlations_here[i]))
            best, start = (highest, first) if highest > best else (best, start)
        while best > -_ONE and sign * flat[start] != best:
            start += 1
        entry[1] = start // residual.shape[1]
        entry[2] = start % residual.shape[1] // len(gram)
        entry[0] = start % len(gram)
        _subtract_atom(residual, gram, entry, sign)
    return code


@kernel
def _subtract_atom(residual: Ints, gram: Ints, entry: UInt8s, sign: Any) -> None:
    reach, atoms = gram.shape[1] // 2, len(gram)
    top, begin = np.int64(entry[1]) - reach, (np.int64(entry[2]) - reach) * atoms
    low, high = max(begin, 0), min(begin + gram.shape[2], residual.shape[1])
    for y in range(max(top, 0), min(top + gram.shape[1], len(residual))):
        target, source = residual[y, low:high], gram[entry[0], y - top, low - begin :]
        for i in range(len(target)):
            target[i] -= sign * source[i]
