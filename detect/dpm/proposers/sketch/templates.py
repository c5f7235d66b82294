"""A component's template: one rigid filter for a sketch, which ranks places much as the component does.

Each part is blurred over its likely moves and added to the root. The sum is then partly whitened: the few
patterns that vary most in photos, such as plain against busy, explain most of a score's variance but little
of which places score highest, so their weights are shrunk.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sightdb.detect.arrays import Floats, Int8s, Records, UInt8s
from sightdb.detect.dpm.cells import PART_CELLS
from sightdb.detect.dpm.model import FEATURE_GAINS, MAX_ROOT_CELLS, Models
from sightdb.detect.dpm.proposers.sketch.features import MIDDLE
from sightdb.detect.dpm.statistics import WHITENING_VARIANCE, statistics
from sightdb.detect.kernels.channels import CHANNELS, FEATURE_MAX, WEIGHT_MAX

TEMPLATE = np.dtype(
    [("first_cell", "<i4"), ("unit", "<f4"), ("finest", "<f4"), ("slack", "<f4"), ("mean", "<i4")]
)
"""The integer product has the `mean`, and the standard deviation `unit`.

`finest` is the finest octave's bias in that unit.
`slack`, the sum of the parts' norms, is in proportion to what they gain by moving.
"""

# Both were chosen on VOC2007 trainval.
_BLUR = np.array([0.04, 0.21, 0.5, 0.21, 0.04])
_LOST_IN_PADDING = 0.25 / PART_CELLS**2 / FEATURE_MAX  # A part gains nothing there by moving.

_MIN_SLACK = 10  # In standard deviations of the template; parts usually give about twenty.
_MIN_CELLS = PART_CELLS // 2
_DISTANCES = np.arange(-4 * MAX_ROOT_CELLS, 4 * MAX_ROOT_CELLS)
_SHARES = np.interp(_DISTANCES, np.arange(-3, 3), np.convolve(_BLUR, [0.5, 0.5]), 0, 0)
"""What the root cell at 2y takes of a part's cell at 2y less the distance."""


class Templates(NamedTuple):
    """The quantised templates of a set of models."""

    table: Records
    """A TEMPLATE record for each component."""
    weights: Int8s
    """int8 (cells of all templates, CHANNELS)"""

    @classmethod
    def from_buffers(cls, table: UInt8s, weights: UInt8s) -> Templates:
        """View the two arrays' bytes in place."""
        return cls(table.view(TEMPLATE), weights.view(np.int8).reshape(-1, CHANNELS))


class FloatTemplate(NamedTuple):
    """A template in floats and in the unit of the statistics."""

    weights: Floats
    covariances: Floats
    """Between each sketch cell and the score, in standard deviations. At least as large as a part."""
    deviation: float
    slack: float


def whitened_template(models: Models, component: np.void) -> FloatTemplate:
    """Collapse a COMPONENT record's root and parts into one rigid template, and whiten it."""
    shape = component["rows"], component["cols"]
    parts, part_weights, root = models.arrays_of(component)
    filters = part_weights.reshape(-1, PART_CELLS**2, CHANNELS) * parts["scale"][:, None, None]
    norms = np.sqrt(np.square(filters * FEATURE_GAINS)[..., :-1].sum(axis=(1, 2)))
    filters[..., -1] -= _LOST_IN_PADDING * norms[:, None]
    ys, xs = (
        _SHARES[2 * np.arange(side)[:, None, None] - anchors[:, None] - np.arange(PART_CELLS) - _DISTANCES[0]]
        for side, anchors in zip(shape, parts["anchor"].T, strict=True)
    )
    shares = ys[:, None, :, :, None].astype("f4") * xs[None, :, :, None, :].astype("f4")
    stacked = np.zeros((shape[0] * shape[1], 2, CHANNELS), np.float32)
    stacked[:, 1] = 2 * shares.reshape(len(stacked), -1) @ filters.reshape(-1, CHANNELS)
    stacked[: len(root), 0] = root * component["root_scale"]
    stats = statistics()
    weights = (stacked.reshape(len(stacked), -1) @ stats.template_basis).reshape(*shape, CHANNELS)
    return whiten(weights, stats.tempered_covariance)._replace(slack=float(norms.sum()))


def whiten(weights: Floats, covariance: Floats) -> FloatTemplate:
    """Shrink (rows, cols, CHANNELS) weights where background varies most, by `tempered_covariance`."""
    rows, cols, reach = *weights.shape[:2], len(covariance) // 2
    height, width = max(rows, _MIN_CELLS), max(cols, _MIN_CELLS)
    padded = np.zeros((height + 2 * reach, width + 2 * reach, CHANNELS), np.float32)
    padded[reach : reach + rows, reach : reach + cols] = weights
    around = sliding_window_view(padded, covariance.shape[:3])[:, :, 0]
    kernel = covariance[::-1, ::-1].reshape(-1, CHANNELS)
    covariances = (around.reshape(-1, len(kernel)) @ kernel).reshape(*around.shape[:2], CHANNELS)
    weights = weights - covariances[:rows, :cols] / WHITENING_VARIANCE
    deviation = np.sqrt(np.abs((weights * covariances[:rows, :cols]).sum())) + 1e-12
    return FloatTemplate(weights, covariances / deviation, float(deviation), 0.0)


def round_templates(models: Models, templates: list[FloatTemplate]) -> Templates:
    """Quantise the float templates, which are one for each component."""
    table, rounded = np.zeros(len(templates), TEMPLATE), []
    for row, template, bias in zip(table, templates, models.components["bias"], strict=True):
        weights = template.weights.reshape(-1, CHANNELS) / statistics().sketch_steps
        gain = WEIGHT_MAX / (np.abs(weights).max() + 1e-12)
        row["unit"] = gain * template.deviation
        row["slack"] = max(template.slack, _MIN_SLACK * template.deviation)
        row["finest"] = np.clip((bias[0] - bias[1]) / template.deviation, -4, 4)
        rounded.append(np.rint(weights * gain).astype(np.int8))
        row["mean"] = MIDDLE * rounded[-1].sum()
    sizes = [*map(len, rounded)]
    table["first_cell"] = np.cumsum(sizes) - sizes
    return Templates(table, np.concatenate(rounded))
