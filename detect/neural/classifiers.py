"""Neural classes: linear classifiers over the embeddings of a frame's windows, and searching for them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.arrays import AnyDtype, Float32s, Floats, Int8s, Int32s, Records, UInt8s, UInt16s, UInt32s
from sightdb.detect.interface import DETECTION
from sightdb.detect.kernels.channels import CHANNELS, QUADS
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.kernels.products import aligned_bytes, products, spaced
from sightdb.detect.kernels.rounding import round_filters
from sightdb.detect.kernels.simd import LANES, PROCESSOR
from sightdb.detect.neural.shapes import SHAPE_SIZE
from sightdb.detect.neural.windows import BOX_UNITS, MIDDLE, rotation
from sightdb.detect.nms import BY_IOU, nms

HIT = np.dtype([("model", "i4"), ("window", "i4"), ("score", "f4")])
_LANES_PER_TILE = LANES * PROCESSOR.wide_tile[0]
_CLASSES_PER_BLOCK = 64


CLASSIFIER = np.dtype([("scale", "<f4"), ("bias", "<f4"), ("shift_weight", "<f4")])
"""A window scores `scale` times its product with the weights, `shift_weight` times its shift, and `bias`."""

EVERYDAY, REFINED_EVERYDAY, OTHER_NAME, PHRASE, SILENT, FROM_EXAMPLES = range(6)
NAME = np.dtype(
    [
        ("scale", "<f4"),
        ("prior", "<f4"),
        ("first", "<u2"),
        ("end", "<u2"),
        ("mode", "<u2"),
        ("avoids_people", "<u2"),
    ]
)
"""How the naming stage scores a class, by its `mode`.

An EVERYDAY class is the vocabulary's entries from `first` up to `end`. Once it is refined, its classifier
is a correction to those log odds. For any OTHER_NAME or PHRASE, `scale` times its text is its embedding, and
`prior` is added to its log odds. A class FROM_EXAMPLES adds that product with a view, and `prior`, to the
score of each window that the view shows.
"""

EXAMPLE_CLASS = np.dtype(
    [
        ("model", "<i4"),
        ("needs_all_windows", "<i4"),
        ("correction", "<f4", (3, 4)),
        ("shape_filter", "<f4", SHAPE_SIZE + 1),
    ]
)
"""What a class from examples has besides its classifier, which is number `model`.

One that `needs_all_windows` cannot be scored on kept ones, and no other uses its filter of `shapes.py`.
`box_correction.py` explains the correction.
"""


class Classifier(NamedTuple):
    """One class in floats, as it is learned."""

    weights: Floats
    shift_weight: float = 1
    bias: float = 0

    @property
    def vector(self) -> Floats:
        """What multiplies a window's features and then its shift."""
        return np.append(self.weights, self.shift_weight)


class Classifiers(NamedTuple):
    """Any number of classes in integers, as they are stored and searched."""

    table: Records
    """A CLASSIFIER record for each."""
    weights: Int8s
    """int8 (classes, dimensions), turned by the same rotation as the kept windows."""
    names: Records
    """A NAME record for each if their checkpoint has a naming model, and otherwise none."""
    texts: Int8s
    """int8 (names, the naming model's dimensions), from `round_embeddings`."""
    example_classes: Records
    """An EXAMPLE_CLASS record for some, in order. Released classes from examples have none."""

    @classmethod
    def of(cls, classifiers: Sequence[Classifier]) -> Classifiers:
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
    def from_buffers(cls, *buffers: bytes | AnyDtype) -> Classifiers:
        """Empty arrays at the end may be left out."""
        table, weights, names, texts, example_classes = (*buffers, b"", b"", b"")[:5]
        table, names = np.frombuffer(table, CLASSIFIER), np.frombuffer(names, NAME)
        texts = np.frombuffer(texts, np.int8)
        texts = texts.reshape(len(names), len(texts) // max(len(names), 1))
        weights = np.frombuffer(weights, np.int8).reshape(len(table), -1)
        return cls(table, weights, names, texts, np.frombuffer(example_classes, EXAMPLE_CLASS))

    @classmethod
    def concatenate(cls, singles: Sequence[Classifiers]) -> Classifiers:
        *dense, sparse = (b"".join(map(np.ndarray.tobytes, arrays)) for arrays in zip(*singles, strict=True))
        records = np.frombuffer(sparse, EXAMPLE_CLASS).copy()
        records["model"] = np.flatnonzero([len(single.example_classes) for single in singles])
        return cls.from_buffers(*dense, records.tobytes())

    def singles(self) -> Iterator[Classifiers]:
        records = self.example_classes.copy()
        records["model"], records.flags.writeable = 0, False
        bounds = np.searchsorted(self.example_classes["model"], np.arange(self.size + 1)).tolist()
        for i in range(self.size):
            yield Classifiers._make(
                [*(array[i : i + 1] for array in self[:-1]), records[bounds[i] : bounds[i + 1]]]
            )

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
    laid_out = lay_out(kept)
    return suppress([linear_hits(*laid_out, *segment) for segment in segments], kept["box"], size)


def lay_out(kept: Records) -> tuple[UInt32s, Float32s, Float32s]:
    """Return the cells, gains and shifts of kept windows, as kernels read them."""
    cells = _unpack(np.ascontiguousarray(kept["cells"]))
    return cells, kept["gain"].astype(np.float32), kept["shift"].astype(np.float32)


def suppress(batches: Sequence[Records], window_boxes: UInt16s, size: tuple[int, int]) -> Records:
    """Turn HIT records into the DETECTION records that non-maximum suppression leaves."""
    if not (batches := [batch for batch in batches if len(batch)]):
        return np.empty(0, DETECTION)
    hits = np.concatenate(batches, dtype=HIT)
    hits = hits[np.lexsort((-hits["score"], hits["model"]))]
    boxes = (window_boxes[hits["window"]] * np.array(size * 2) / BOX_UNITS).astype(np.float32)
    chosen = nms(np.ascontiguousarray(hits["model"]), boxes, BY_IOU)
    found = np.empty(len(chosen), DETECTION)
    found["model"] = hits["model"][chosen]
    found["score"] = hits["score"][chosen]
    found["box"] = boxes[chosen]
    return found


@kernel
def _unpack(cells: UInt8s) -> UInt32s:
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
def window_products(quads: UInt32s, weights: Int8s) -> Int32s:
    """Return the product of each row of weights with each window, and then with one of zeros."""
    length = weights.shape[1] // CHANNELS
    lanes = quads.shape[1] // length
    sums = np.empty((len(weights), lanes), np.int32)
    products(quads, spaced(0, 1, 0, lanes // LANES, LANES), spaced(0, 1, 0, length, lanes), weights, sums)
    return sums


@kernel
def window_scores(sums: Int32s, gains: Float32s, shifts: Float32s, classifier: Any, scores: Float32s) -> None:
    """Fill in one CLASSIFIER's score for each window, given its row of `window_products`."""
    scale, bias, shift_weight = classifier.scale, classifier.bias, classifier.shift_weight
    zero = sums[len(gains)]
    for w in range(len(gains)):
        scores[w] = scale * gains[w] * np.float32(sums[w] - zero) + shift_weight * shifts[w] + bias


@kernel
def linear_hits(
    quads: UInt32s, gains: Float32s, shifts: Float32s, first: int, models: Classifiers, thresholds: Float32s
) -> Records:
    """Return a HIT record for each window that reaches a model's threshold, given those from `lay_out`."""
    scores = np.empty(len(gains), np.float32)
    hits, count, begin = np.empty(len(thresholds) * len(gains), HIT), 0, 0  # Unwritten pages cost nothing.
    while begin < len(thresholds):
        end = begin
        while end < min(begin + _CLASSES_PER_BLOCK, len(thresholds)) and thresholds[end] < np.inf:
            end += 1
        if end > begin:
            sums = window_products(quads, models.weights[begin:end])
        for model in range(begin, end):
            window_scores(sums[model - begin], gains, shifts, models.table[model], scores)
            for w in range(len(gains)):
                if scores[w] >= thresholds[model]:
                    hit, count = hits[count], count + 1
                    hit.model, hit.window, hit.score = first + model, w, scores[w]
        begin = max(end, begin + 1)
    return hits[:count].copy()
