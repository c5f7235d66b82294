"""Refines a neural classifier on marks."""

from collections.abc import Sequence

import numpy as np

from sightdb.detect.arrays import Floats, Records
from sightdb.detect.geometry import iou
from sightdb.detect.neural import learning
from sightdb.detect.neural.backbone import Backbone
from sightdb.detect.neural.classifiers import EVERYDAY, REFINED_EVERYDAY, Classifiers
from sightdb.detect.neural.vocabulary import entries
from sightdb.detect.neural.weights import fitted
from sightdb.detect.neural.windows import match_windows, most_object_like
from sightdb.errors import SightdbError
from sightdb.indexer.media.pictures import from_jpeg
from sightdb.store.catalog.registry import Checkpoint, NewModel
from sightdb.store.results.snapshots import MarkedFrame

_EXAMPLES_IN_WORDS = 10
"""What a class with no examples of its own counts as."""


class NeuralRefiner:
    """Learns from the vector of the window that fits each marked box.

    A class from words keeps what the naming model says of it. For an everyday one, the change in the
    detector's score is added to the log odds, as strongly as that score counts in them.
    """

    def __init__(self, unrefined: NewModel, backbone: Backbone, checkpoint: Checkpoint) -> None:
        self._unrefined, self._backbone = unrefined, backbone
        self._old = Classifiers.from_buffers(*unrefined.model)
        everyday = self._old.names[self._old.names["mode"] == EVERYDAY]
        if any(entries()[first].role == "scene" for first in everyday["first"]):
            raise SightdbError(f"{unrefined.name!r} is a scene, and only classes of objects can be refined")
        self._is_everyday = len(everyday) > 0
        self._background = learning.Background.shipped(checkpoint.digest)
        self._all_vectors = list[Floats]()  # They stand in for a background that is not shipped.

    def features(self, frame: MarkedFrame) -> list[Floats | None]:
        (windows,) = self._backbone.windows([from_jpeg(frame.jpeg)])
        vectors = learning.vectors(windows)
        if not self._background:
            self._all_vectors.append(vectors)
        ious = iou(np.array(frame.boxes), windows.boxes * (frame.size * 2))
        indices = match_windows(ious, most_object_like(windows, self._backbone.things))
        return [vectors[index] if index >= 0 else None for index in indices]

    def scores(self, model: Classifiers, features: Sequence[Floats]) -> Floats:
        """Only the detector's part of a score is compared."""
        weights = model.in_floats().vector
        if (model.names["mode"] == REFINED_EVERYDAY).any():
            weights = weights / fitted().kinds.object_detector + self._old.in_floats().vector
        return np.asarray(np.array(features) @ weights)

    def learn(self, right: Sequence[Floats], wrong: Sequence[Floats]) -> Classifiers:
        background = self._background or learning.Background.of(np.concatenate(self._all_vectors))
        share = len(right) / (len(right) + (len(self._unrefined.examples) or _EXAMPLES_IN_WORDS))
        old, names = self._old.in_floats(), self._old.names.copy()
        new = learning.refined(old, share, np.array(right), np.array(wrong), background)
        if self._is_everyday:
            names["mode"] = REFINED_EVERYDAY
            new = learning.correction(new, old, fitted().kinds.object_detector, background)
        return Classifiers.of([new])._replace(names=names, texts=self._old.texts)

    def calibration(self, model: Classifiers) -> Records:
        return self._unrefined.calibration
