"""Refines a neural classifier on marks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.geometry import iou
from sightdb.detect.neural import learning
from sightdb.detect.neural.classifiers import Classifiers
from sightdb.detect.neural.windows import fitting, most_object_like
from sightdb.indexer.media.pictures import from_jpeg
from sightdb.store.catalog.registry import Checkpoint, NewModel
from sightdb.store.results.snapshots import MarkedFrame

_EXAMPLES_IN_WORDS = 10
"""What a class with no examples of its own counts as."""


class NeuralRefiner:
    def __init__(self, first: NewModel, backbone: Any, checkpoint: Checkpoint) -> None:
        self._first, self._backbone = first, backbone
        self._background = learning.Background.shipped(checkpoint.digest)
        self._every = list[Array]()

    def features(self, frame: MarkedFrame) -> list[Any]:
        (windows,) = self._backbone.windows([from_jpeg(frame.jpeg)])
        shares = iou(np.array(frame.boxes), windows.boxes * (frame.size * 2))
        vectors = learning.vectors(windows)
        self._every += [] if self._background else [vectors]
        best = fitting(shares, most_object_like(windows, self._backbone.things)).argmax(axis=1)
        return [vectors[own] if shares[row, own] >= 0.3 else None for row, own in enumerate(best)]

    def scores(self, model: Classifiers, seen: Sequence[Any]) -> Array:
        own = model.in_floats()
        scores: Array = np.array(seen) @ np.append(own.weights, own.shift_weight)
        return scores

    def learn(self, right: Sequence[Any], wrong: Sequence[Any]) -> Classifiers:
        general = self._background or learning.Background.of(np.concatenate(self._every))
        share = len(right) / (len(right) + (len(self._first.examples) or _EXAMPLES_IN_WORDS))
        old = Classifiers.from_buffers(*self._first.model).in_floats()
        return Classifiers.of([learning.refined(old, share, np.array(right), np.array(wrong), general)])

    def calibration(self, model: Classifiers) -> Array:
        return self._first.calibration
