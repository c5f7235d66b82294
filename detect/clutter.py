"""Pictures with no objects in them, to learn how high a model scores by chance.

They follow the dead-leaves model of natural images: opaque shapes of every size, dropped on one another.
The constants make the reference models' false alarms about as frequent as on VOC2007 trainval.
"""

import numpy as np
from scipy.ndimage import gaussian_filter

from sightdb.detect.geometry import Array

_SHAPE_PX = np.array([375, 500])
_LEAVES = 1500
_SMALLEST_PX, _LARGEST_PX = 5, 150


def clutter(seed: int) -> Array:
    """A uint8 (375, 500, 3) picture that depends on the seed alone."""
    rng = np.random.RandomState(seed)
    canvas = np.full(_SHAPE_PX, 128.0)
    for radius in _SMALLEST_PX / np.sqrt(rng.uniform((_SMALLEST_PX / _LARGEST_PX) ** 2, 1, _LEAVES)):
        centre, stretch = rng.uniform(0, _SHAPE_PX), np.exp(rng.normal(0, 0.6))
        angle = rng.normal(0, 0.05) if rng.uniform() < 0.5 else rng.uniform(0, np.pi)  # Half stand upright.
        boxy = rng.choice([False, True])
        reach = 1.5 * radius * max(stretch, 1 / stretch)
        (top, left), (bottom, right) = np.clip([centre - reach, centre + reach], 0, _SHAPE_PX).astype(int)
        y, x = np.arange(top, bottom)[:, None] - centre[0], np.arange(left, right) - centre[1]
        u = (x * np.cos(angle) + y * np.sin(angle)) / (radius * stretch)
        v = (y * np.cos(angle) - x * np.sin(angle)) / (radius / stretch)
        inside = (
            sum(np.square(side * side) ** 2 * side * side if boxy else side * side for side in (u, v)) < 1
        )
        shading = rng.uniform(20, 235) + rng.normal(0, 8) * u + rng.normal(0, 8) * v
        canvas[top:bottom, left:right][inside] = shading[inside]
    grey = gaussian_filter(canvas + rng.normal(0, 3, canvas.shape), 0.7).clip(0, 255).astype(np.uint8)
    return np.stack([grey] * 3, axis=2)
