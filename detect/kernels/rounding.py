"""Rounds float filters to the integers that the kernels can multiply without overflow."""

import numpy as np

from sightdb.detect.arrays import AnyDtype, Float64s, Floats, Int8s
from sightdb.detect.kernels.channels import CHANNELS, FEATURE_MAX, MIRRORED_CHANNEL, WEIGHT_MAX

SUM_LIMIT = np.iinfo(np.int16).max // (2 * FEATURE_MAX)  # Folded features have twice the range.
_RUNS = np.eye(2)[np.arange(CHANNELS) // 2 % 2]
"""Which of a lane's two 16-bit sums each channel goes to."""


def round_filters(weights: Floats) -> tuple[Int8s, Floats]:
    """Round (n, rows, cols, CHANNELS) filters to int8, each on its own scale. Return the (n,) scales too."""
    allowed = SUM_LIMIT - 16  # Rounding can add one to each of a sum's 16 weights.
    scales = np.maximum(np.abs(weights).max(axis=(1, 2, 3)) / WEIGHT_MAX, heaviest_sums(weights) / allowed)
    return np.rint(weights / scales[:, None, None, None]).astype(np.int8), scales


def heaviest_sums(weights: AnyDtype) -> Float64s:
    """Return, for each filter, the largest sum of weights of one sign that `simd.py` gathers in 16 bits.

    That is for the filter as it is, mirrored, and added to or taken from its mirror image.
    """
    flipped = weights[..., ::-1, MIRRORED_CHANNEL]
    forms = np.stack([weights, flipped, weights + flipped, weights - flipped], axis=1)
    cells = forms.reshape(len(weights), 4 * weights.shape[1] * weights.shape[2], CHANNELS)
    heaviest: Float64s = (np.abs(cells) @ _RUNS + np.abs(cells @ _RUNS)).max(axis=(1, 2), initial=1e-30) / 2
    return heaviest
