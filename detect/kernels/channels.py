"""The layout of a cell, which the integer kernels multiply: 32 bytes of features, or of weights."""

import numpy as np

CHANNELS = 32
"""18 signed orientations, 9 unsigned ones, 4 of texture and 1 that marks padding."""

QUADS = CHANNELS // 4
"""Kernels multiply a cell's channels four at a time."""

MIRRORED_CHANNEL = np.array(
    [*range(9, -1, -1), *range(17, 9, -1), 18, *range(26, 18, -1), 29, 30, 27, 28, 31]
)
"""Where each channel goes when a picture is flipped left to right."""

FEATURE_MAX = 63
WEIGHT_MAX = 63
"""Features and weights each leave one bit spare, so that one added to its mirror image still fits a byte."""
