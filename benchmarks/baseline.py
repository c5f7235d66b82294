"""The baseline B, and CPU time.

B is NumPy's float32 product, on one thread, of every 6x6 window of an unpadded pyramid (5 levels an octave,
from 4-pixel cells) with every part filter, mirrors included. Past 960 filters it is scaled from that many.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import threadpool_info

from sightdb.detect.arrays import Pixels
from sightdb.detect.dpm.pyramid import feature_levels
from sightdb.detect.kernels.simd import PROCESSOR

_SLICE = 960


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """CPU seconds of this thread, and the result."""
    start = time.thread_time()
    result = function(*arguments)
    return time.thread_time() - start, result


def baseline_seconds(pixels: Pixels, filters: int) -> float:
    """Call it with BLAS limited to one thread."""
    levels = (features for _, _, features in feature_levels(pixels, 5) if min(features.shape[1:]) >= 6)
    windows = np.concatenate([sliding_window_view(level, (32, 6, 6)).reshape(-1, 1152) for level in levels])
    weights = np.random.default_rng(0).standard_normal((1152, min(filters, _SLICE)), np.float32)
    out = np.ones((len(windows), weights.shape[1]), np.float32)
    return timed(np.matmul, windows, weights, out)[0] * filters / weights.shape[1]


def instructions() -> str:
    return (
        f"int8 on {PROCESSOR.name}, BLAS kernel { {pool.get('architecture') for pool in threadpool_info()} }"
    )
