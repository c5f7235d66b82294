"""Synthetic pictures with no objects in them, which show how high a model scores by chance.

They follow the dead-leaves model of natural images: opaque shapes of every size, dropped on one another.
Some shapes are striped or grainy, and some pictures have wide plain areas. The constants make false alarms
about as frequent as on VOC2007 trainval.
"""

import numpy as np

from sightdb.detect.arrays import Float64s, Pixels, Records
from sightdb.detect.kernels.jit import kernel

_SHAPE_PX = (375, 500)
_LEAVES = 1500
_SMALLEST_PX = (5, 3.5, 8, 14)  # By seed, in turn.
_LARGEST_PX = 150

_LEAF = np.dtype(
    [
        (name, "f8")
        for name in ("y", "x", "long", "short", "angle", "boxy", "grey", "du", "dv", "stripes", "grain")
    ]
)


def clutter(seed: int) -> Pixels:
    """Draw a (375, 500, 3) picture that depends on the seed alone."""
    rng = np.random.RandomState(seed)
    smallest = _SMALLEST_PX[seed % len(_SMALLEST_PX)]
    count = int(_LEAVES * (5 / smallest) ** 2)
    leaves, uniform = np.empty(count, _LEAF), rng.uniform(size=(4, count))
    radius = smallest / np.sqrt(rng.uniform((smallest / _LARGEST_PX) ** 2, 1, count))
    stretch = np.exp(np.abs(rng.normal(0, 0.7, count)))
    leaves["y"], leaves["x"] = rng.uniform(0, _SHAPE_PX, (count, 2)).T
    leaves["long"] = radius * stretch
    leaves["short"] = radius / stretch
    leaves["boxy"] = uniform[0] < 0.5
    upright = rng.randint(2, size=count) * np.pi / 2 + rng.normal(0, 0.05, count)
    leaves["angle"] = np.where(uniform[1] < 0.5, upright, rng.uniform(0, np.pi, count))
    leaves["grey"] = rng.uniform(20, 235, count)
    leaves["du"], leaves["dv"] = rng.normal(0, 8, (2, count))
    leaves["stripes"] = (uniform[2] < 0.1) * rng.uniform(0.2, 1.2, count)
    leaves["grain"] = np.where(uniform[3] < 0.2, 14, rng.uniform(0, 3, count))
    canvas = np.full(_SHAPE_PX, 128.0)
    _paint(leaves, rng.normal(size=_SHAPE_PX), canvas)
    for _ in ("rows", "cols"):
        edged = np.pad(canvas, ((1, 1), (0, 0)), "edge")
        canvas = (0.2 * (edged[:-2] + edged[2:]) + 0.6 * canvas).T
    return np.stack([canvas.clip(0, 255).astype(np.uint8)] * 3, axis=2)


@kernel
def _paint(leaves: Records, noise: Float64s, canvas: Float64s) -> None:
    """Paint _LEAF records. The last lies on top: starting from it, each pixel is painted once."""
    unpainted = np.ones(canvas.shape, np.bool_)
    for leaf in leaves[::-1]:
        reach, cos, sin = 1.5 * leaf.long, np.cos(leaf.angle), np.sin(leaf.angle)
        for y in range(max(0, int(leaf.y - reach)), min(canvas.shape[0], int(leaf.y + reach))):
            for x in range(max(0, int(leaf.x - reach)), min(canvas.shape[1], int(leaf.x + reach))):
                if not unpainted[y, x]:
                    continue
                across = (y - leaf.y) * cos - (x - leaf.x) * sin
                u = ((x - leaf.x) * cos + (y - leaf.y) * sin) / leaf.long
                v = across / leaf.short
                if (u**10 + v**10 if leaf.boxy else u * u + v * v) < 1:
                    texture = 25 * np.sin(leaf.stripes * across) + leaf.grain * noise[y, x]
                    canvas[y, x] = leaf.grey + leaf.du * u + leaf.dv * v + texture
                    unpainted[y, x] = False
