"""A neural class as a model, and searching kept windows for such models.

It is one component with no parts, whose root is one row of cells. Its two biases are a constant, and what a
window's shift is multiplied by.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sightdb.detect.detector import DETECTION
from sightdb.detect.geometry import CHANNELS, QUADS, Array
from sightdb.detect.jit import kernel
from sightdb.detect.model import COMPONENT, Models
from sightdb.detect.neural.windows import BOX_UNITS, MIDDLE, rotation
from sightdb.detect.products import aligned_bytes, products, spaced
from sightdb.detect.quantise import round_filters
from sightdb.detect.suppress import HALF_SHARED, survivors
from sightdb.detect.vector import LANES, PROCESSOR

_HIT = np.dtype([("model", "i4"), ("window", "i4"), ("score", "f4")])
_LANES_A_TILE = LANES * PROCESSOR.wide_tile[0]
_FILTERS_AT_ONCE = 64


class Filter(NamedTuple):
    weights: Array
    shift_weight: float = 1
    bias: float = 0


def as_models(filters: Sequence[Filter]) -> list[Models]:
    weights = np.array([own.weights for own in filters], np.float32)
    cells = weights.shape[1] // CHANNELS
    rounded, scales = round_filters((weights @ rotation(weights.shape[1])).reshape(-1, 1, cells, CHANNELS))
    table = np.zeros(len(filters), COMPONENT)
    table[["rows", "cols", "sides", "root_cells"]] = 1, cells, 1, cells
    table["root_scale"] = scales
    table["bias"] = [(own.bias, own.shift_weight) for own in filters]
    return [
        Models.from_buffers(row.tobytes(), b"", b"", own.tobytes())
        for row, own in zip(table, rounded, strict=True)
    ]


def as_filter(model: Models) -> Filter:
    (row,), rounded = model.components, model.root_weights.ravel()
    return Filter(rotation(len(rounded)) @ rounded * row["root_scale"], *row["bias"][::-1].tolist())


def fits(models: Models, dimensions: int) -> bool:
    table, cells = models.components, dimensions // CHANNELS
    shapes = table[["rows", "cols", "root_cells", "parts"]]
    return len(table) == models.size and np.unique(shapes).tolist() == [(1, cells, cells, 0)]


def search(kept: Array, size: tuple[int, int], segments: Sequence[tuple[int, Models, Array]]) -> Array:
    """DETECTION records in a picture of that (width, height), by model and best first.

    Each segment comes with the number of its first model, and its models' float32 thresholds.
    """
    gains = kept["gain"].astype(np.float32)
    shifts = kept["shift"].astype(np.float32)
    quads = _lay_out(np.ascontiguousarray(kept["cells"]))
    hits = np.concatenate([_hits(quads, gains, shifts, *own) for own in segments] or [np.empty(0, _HIT)])
    hits = hits[np.lexsort((-hits["score"], hits["model"]))]
    boxes = (kept["box"][hits["window"]] * np.array(size * 2) / BOX_UNITS).astype(np.float32)
    chosen = survivors(np.ascontiguousarray(hits["model"]), boxes, HALF_SHARED)
    found = np.empty(len(chosen), DETECTION)
    found["model"] = hits["model"][chosen]
    found["score"] = hits["score"][chosen]
    found["box"] = boxes[chosen]
    return found


@kernel
def _lay_out(cells: Array) -> Array:
    """As `products` reads them. The windows are followed by at least one whose features are all 0."""
    quarter = cells.shape[2]
    count = -(-(len(cells) + 1) // _LANES_A_TILE) * _LANES_A_TILE
    flat, length = aligned_bytes(count * 4 * quarter), 4 * quarter // CHANNELS
    flat[:] = MIDDLE
    quads = flat.view(np.uint32).reshape(QUADS, length * count)
    row = np.empty(4 * quarter, np.uint8)
    packed = row.view(np.uint32)
    for window in range(len(cells)):
        a, b, c = cells[window, 0], cells[window, 1], cells[window, 2]
        for i in range(quarter):
            row[i], row[quarter + i], row[2 * quarter + i] = a[i] & 63, b[i] & 63, c[i] & 63
            row[3 * quarter + i] = a[i] >> 6 | b[i] >> 6 << 2 | c[i] >> 6 << 4
        for cell in range(length):
            for quad in range(QUADS):
                quads[quad, cell * count + window] = packed[cell * QUADS + quad]
    return quads


@kernel
def _hits(quads: Array, gains: Array, shifts: Array, first: int, models: Models, thresholds: Array) -> Array:
    length = models.components[0].cols
    lanes = quads.shape[1] // length
    weights = models.root_weights.reshape(len(thresholds), length * CHANNELS)
    starts = spaced(0, 1, 0, lanes // LANES, LANES)
    offsets = spaced(0, 1, 0, length, lanes)
    sums = np.empty((_FILTERS_AT_ONCE, lanes), np.int32)
    scores = np.empty(len(gains), np.float32)
    hits, count, begin = np.empty(len(thresholds) * len(gains), _HIT), 0, 0  # Unwritten pages cost nothing.
    while begin < len(thresholds):
        end = begin
        while end < min(begin + _FILTERS_AT_ONCE, len(thresholds)) and thresholds[end] < np.inf:
            end += 1
        products(quads, starts, offsets, weights[begin:end], sums)
        for model in range(begin, end):
            own = models.components[model]
            row = sums[model - begin]
            least = thresholds[model]
            passed = 0
            scale = own.root_scale
            bias = own.bias[0]
            shift_weight = own.bias[1]
            zero = row[len(gains)]
            for w in range(len(gains)):
                scores[w] = scale * gains[w] * np.float32(row[w] - zero) + shift_weight * shifts[w] + bias
                passed += scores[w] >= least
            for w in range(len(gains) if passed else 0):
                if scores[w] >= least:
                    hit, count = hits[count], count + 1
                    hit.model, hit.window, hit.score = first + model, w, scores[w]
        begin = max(end, begin + 1)
    return hits[:count].copy()
