"""Neural classes: linear classifiers over the embeddings of a frame's windows, and searching for them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import AnyDtype, Float32s, Floats, Int8s, Records, UInt8s, UInt32s
from sightdb.detect.interface import DETECTION
from sightdb.detect.kernels.channels import CHANNELS, QUADS
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.products import aligned_bytes, products, spaced
from sightdb.detect.kernels.rounding import round_filters
from sightdb.detect.kernels.simd import LANES, PROCESSOR
from sightdb.detect.neural.windows import BOX_UNITS, MIDDLE, rotation
from sightdb.detect.nms import BY_IOU, nms

_HIT = np.dtype([("model", "i4"), ("window", "i4"), ("score", "f4")])
_LANES_PER_TILE = LANES * PROCESSOR.wide_tile[0]
_CLASSES_PER_BLOCK = 64


CLASSIFIER = np.dtype([("scale", "<f4"), ("bias", "<f4"), ("shift_weight", "<f4")])
"""A window scores `scale` times its product with the weights, `shift_weight` times its shift, and `bias`."""


class Classifier(NamedTuple):
    """One class in floats, as it is learned."""

    weights: Floats
    shift_weight: float = 1
    bias: float = 0


class Classifiers(NamedTuple):
    """Any number of classes in integers, as they are stored and searched."""

    table: Records
    """A CLASSIFIER record for each."""
    weights: Int8s
    """int8 (classes, dimensions), turned by the same rotation as the kept windows."""

    @classmethod
    def of(cls, classifiers: Sequence[Classifier]) -> "Classifiers":
        """Rotate and round classifiers."""
        weights = np.array([classifier.weights for classifier in classifiers], np.float32)
        rotated = weights @ rotation(weights.shape[1])
        rounded, scales = round_filters(rotated.reshape(len(weights), 1, -1, CHANNELS))
        rows = [
            (scale, classifier.bias, classifier.shift_weight)
            for scale, classifier in zip(scales, classifiers, strict=True)
        ]
        return cls.from_buffers(np.array(rows, CLASSIFIER).tobytes(), rounded.tobytes())

    @classmethod
    def from_buffers(cls, *buffers: bytes | AnyDtype) -> "Classifiers":
        table = np.frombuffer(buffers[0], CLASSIFIER)
        return cls(table, np.frombuffer(buffers[1], np.int8).reshape(len(table), -1))

    @classmethod
    def concatenate(cls, singles: Sequence["Classifiers"]) -> "Classifiers":
        return cls.from_buffers(
            *(b"".join(map(np.ndarray.tobytes, arrays)) for arrays in zip(*singles, strict=True))
        )

    def singles(self) -> Iterator["Classifiers"]:
        return (Classifiers(self.table[i : i + 1], self.weights[i : i + 1]) for i in range(self.size))

    def in_floats(self) -> Classifier:
        """Return what the integers of a single class stand for."""
        ((scale, bias, shift_weight),), (rounded,) = self.table.tolist(), self.weights
        return Classifier(rotation(len(rounded)) @ rounded * scale, shift_weight, bias)

    @property
    def size(self) -> int:
        return len(self.table)

    @property
    def component_count(self) -> int:
        return self.size

    @property
    def part_count(self) -> int:
        return 0


def search(
    kept: Records, size: tuple[int, int], segments: Sequence[tuple[int, Classifiers, Float32s]]
) -> Records:
    """Return DETECTION records in a picture of that (width, height), by model and best first.

    Each segment comes with the number of its first model, and its models' float32 thresholds.
    """
    gains = kept["gain"].astype(np.float32)
    shifts = kept["shift"].astype(np.float32)
    quads = _lay_out(np.ascontiguousarray(kept["cells"]))
    hits = np.concatenate(
        [_hits(quads, gains, shifts, *segment) for segment in segments] or [np.empty(0, _HIT)]
    )
    hits = hits[np.lexsort((-hits["score"], hits["model"]))]
    boxes = (kept["box"][hits["window"]] * np.array(size * 2) / BOX_UNITS).astype(np.float32)
    chosen = nms(np.ascontiguousarray(hits["model"]), boxes, BY_IOU)
    found = np.empty(len(chosen), DETECTION)
    found["model"] = hits["model"][chosen]
    found["score"] = hits["score"][chosen]
    found["box"] = boxes[chosen]
    return found


@kernel
def _lay_out(cells: UInt8s) -> UInt32s:
    """Unpack the windows' cells as `products` reads them, followed by at least one window of zeros."""
    quarter = cells.shape[2]
    count = -(-(len(cells) + 1) // _LANES_PER_TILE) * _LANES_PER_TILE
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
def _hits(
    quads: UInt32s, gains: Float32s, shifts: Float32s, first: int, models: Classifiers, thresholds: Float32s
) -> Records:
    length = models.weights.shape[1] // CHANNELS
    lanes = quads.shape[1] // length
    weights = models.weights
    starts = spaced(0, 1, 0, lanes // LANES, LANES)
    offsets = spaced(0, 1, 0, length, lanes)
    sums = np.empty((_CLASSES_PER_BLOCK, lanes), np.int32)
    scores = np.empty(len(gains), np.float32)
    hits, count, begin = np.empty(len(thresholds) * len(gains), _HIT), 0, 0  # Unwritten pages cost nothing.
    while begin < len(thresholds):
        end = begin
        while end < min(begin + _CLASSES_PER_BLOCK, len(thresholds)) and thresholds[end] < np.inf:
            end += 1
        products(quads, starts, offsets, weights[begin:end], sums)
        for model in range(begin, end):
            classifier = models.table[model]
            row = sums[model - begin]
            threshold = thresholds[model]
            passed = 0
            scale = classifier.scale
            bias = classifier.bias
            shift_weight = classifier.shift_weight
            zero = row[len(gains)]
            for w in range(len(gains)):
                scores[w] = scale * gains[w] * np.float32(row[w] - zero) + shift_weight * shifts[w] + bias
                passed += scores[w] >= threshold
            for w in range(len(gains) if passed else 0):
                if scores[w] >= threshold:
                    hit, count = hits[count], count + 1
                    hit.model, hit.window, hit.score = first + model, w, scores[w]
        begin = max(end, begin + 1)
    return hits[:count].copy()
