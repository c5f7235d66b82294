"""A component's template: one rigid filter for a sketch, which ranks places much as the component does.

Each part is blurred over its likely moves and added to the root. The sum is then tempered: the few patterns
that vary most in photos, such as plain against busy, explain most of a score's variance but little of which
places score highest, so their weights are shrunk.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.cells import PART_CELLS
from sightdb.detect.dpm.model import FEATURE_GAINS, MAX_ROOT_CELLS, Models
from sightdb.detect.dpm.statistics import TEMPER, statistics
from sightdb.detect.kernels.channels import CHANNELS, FEATURE_MAX, WEIGHT_MAX

TEMPLATE = np.dtype([("first_cell", "<i4"), ("unit", "<f4"), ("finest", "<f4"), ("slack", "<f4")])
"""`unit` is the integer product's standard deviation, and `finest` the finest octave's bias in that unit.

`slack`, the sum of the parts' norms, is in proportion to what they gain by moving.
"""

# Both were chosen on VOC2007 trainval.
_BLUR = np.array([0.04, 0.21, 0.5, 0.21, 0.04])
_LOST_IN_PADDING = 0.25 / PART_CELLS**2 / FEATURE_MAX  # A part gains nothing there by moving.

_LEAST_SLACK = 10  # In standard deviations of the template; parts usually give about twenty.
_LEAST_CELLS = PART_CELLS // 2
_DISTANCES = np.arange(-4 * MAX_ROOT_CELLS, 4 * MAX_ROOT_CELLS)
_SHARES = np.interp(_DISTANCES, np.arange(-3, 3), np.convolve(_BLUR, [0.5, 0.5]), 0, 0)
"""What the root cell at 2y takes of a part's cell at 2y less the distance."""


class Templates(NamedTuple):
    table: Array
    """A TEMPLATE record for each component."""
    weights: Array
    """int8 (cells of all templates, CHANNELS)"""

    @classmethod
    def from_buffers(cls, table: Array, weights: Array) -> "Templates":
        """View the two arrays' bytes in place."""
        return cls(table.view(TEMPLATE), weights.view(np.int8).reshape(-1, CHANNELS))


class Tempered(NamedTuple):
    """A template in floats and in the unit of the statistics."""

    weights: Array
    covariances: Array
    """Of each sketch cell with its score, in standard deviations. It is at least as large as a part."""
    deviation: float
    slack: float


def whitened_template(models: Models, component: np.void) -> Tempered:
    own = np.s_[component["first_part"] : component["first_part"] + component["parts"]]
    shape, parts = (component["rows"], component["cols"]), models.parts[own]
    filters = models.part_weights[own].reshape(-1, PART_CELLS**2, CHANNELS) * parts["scale"][:, None, None]
    norms = np.sqrt(np.square(filters * FEATURE_GAINS)[..., :-1].sum(axis=(1, 2)))
    filters[..., -1] -= _LOST_IN_PADDING * norms[:, None]
    ys, xs = (
        _SHARES[2 * np.arange(side)[:, None, None] - anchors[:, None] - np.arange(PART_CELLS) - _DISTANCES[0]]
        for side, anchors in zip(shape, parts["anchor"].T, strict=True)
    )
    shares = ys[:, None, :, :, None].astype("f4") * xs[None, :, :, None, :].astype("f4")
    both = np.zeros((shape[0] * shape[1], 2, CHANNELS), np.float32)
    both[:, 1] = 2 * shares.reshape(len(both), -1) @ filters.reshape(-1, CHANNELS)
    root = models.root_weights[component["first_root_cell"] :][: component["root_cells"]]
    both[: len(root), 0] = root * component["root_scale"]
    known = statistics()
    weights = (both.reshape(len(both), -1) @ known.template_basis).reshape(*shape, CHANNELS)
    return temper(weights, known.tempered_covariance)._replace(slack=float(norms.sum()))


def temper(weights: Array, tempered_covariance: Array) -> Tempered:
    rows, cols, reach = *weights.shape[:2], len(tempered_covariance) // 2
    padded = np.zeros(
        (max(rows, _LEAST_CELLS) + 2 * reach, max(cols, _LEAST_CELLS) + 2 * reach, CHANNELS), np.float32
    )
    padded[reach : reach + rows, reach : reach + cols] = weights
    around = sliding_window_view(padded, tempered_covariance.shape[:3])[:, :, 0]
    kernel = tempered_covariance[::-1, ::-1].reshape(-1, CHANNELS)
    covariances = (around.reshape(-1, len(kernel)) @ kernel).reshape(*around.shape[:2], CHANNELS)
    weights = weights - covariances[:rows, :cols] / TEMPER
    deviation = np.sqrt(np.abs((weights * covariances[:rows, :cols]).sum())) + 1e-12
    return Tempered(weights, covariances / deviation, float(deviation), 0.0)


def round_templates(models: Models, tempered: list[Tempered]) -> Templates:
    """One for each component."""
    table, rounded = np.zeros(len(tempered), TEMPLATE), []
    for row, own, bias in zip(table, tempered, models.components["bias"], strict=True):
        weights = own.weights.reshape(-1, CHANNELS) / statistics().sketch_steps
        gain = WEIGHT_MAX / (np.abs(weights).max() + 1e-12)
        row["unit"] = gain * own.deviation
        row["slack"] = max(own.slack, _LEAST_SLACK * own.deviation)
        row["finest"] = np.clip((bias[0] - bias[1]) / own.deviation, -4, 4)
        rounded.append(np.rint(weights * gain).astype(np.int8))
    sizes = [*map(len, rounded)]
    table["first_cell"] = np.cumsum(sizes) - sizes
    return Templates(table, np.concatenate(rounded))
