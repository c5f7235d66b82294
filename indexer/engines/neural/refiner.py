"""Refines a neural classifier on marks."""

from collections.abc import Sequence

import numpy as np

from sightdb.detect.arrays import Floats, Records
from sightdb.detect.geometry import iou
from sightdb.detect.neural import learning
from sightdb.detect.neural.backbone import Backbone
from sightdb.detect.neural.box_correction import corrected
from sightdb.detect.neural.classifiers import EVERYDAY, REFINED_EVERYDAY, Classifiers
from sightdb.detect.neural.example_learning import record_of
from sightdb.detect.neural.example_search import view_scores
from sightdb.detect.neural.examples import Example, FrameWindows
from sightdb.detect.neural.shapes import shape_scores
from sightdb.detect.neural.vocabulary import entries
from sightdb.detect.neural.weights import fitted
from sightdb.detect.neural.windows import match_windows, most_object_like
from sightdb.errors import SightdbError
from sightdb.indexer.engines.neural.engine import NeuralEngine
from sightdb.indexer.media.pictures import Picture, from_jpeg
from sightdb.store.catalog.registry import Checkpoint, NewModel
from sightdb.store.results.snapshots import MarkedFrame

_EXAMPLES_IN_WORDS = 10
"""What a class with no examples of its own counts as."""
_BACKGROUND_FRAMES = 50


def _share_of_marks(right: int, unrefined: NewModel) -> float:
    return right / (right + (len(unrefined.examples) or _EXAMPLES_IN_WORDS))


class ExampleRefiner:
    """Refines a class from examples. A marked box's features are its `Example`."""

    def __init__(self, unrefined: NewModel, engine: NeuralEngine) -> None:
        self._unrefined, self._engine = unrefined, engine
        self._old = Classifiers.from_buffers(*unrefined.model)
        self._first_frames = list[FrameWindows]()

    def features(self, frame: MarkedFrame) -> list[Example | None]:
        """A mark on a detection is matched to the window that gave it."""
        windows = self._engine.frame_windows(Picture(from_jpeg(frame.jpeg), frame.size))
        if len(self._first_frames) < _BACKGROUND_FRAMES:
            self._first_frames.append(windows)
        truths, scores = (
            np.divide(frame.boxes, frame.size * 2),
            windows.vectors @ self._old.in_floats().vector,
        )
        overlaps = iou(truths, corrected(windows.boxes, record_of(self._old)["correction"]))
        return [windows.example(*pair, scores) for pair in zip(truths, overlaps, strict=True)]

    def scores(self, model: Classifiers, features: Sequence[Example]) -> Floats:
        """A box that a class cannot find, as it searches only the kept windows, comes last."""
        classifier = model.in_floats()
        scores = np.array([example.vector for example in features]) @ classifier.vector + classifier.bias
        if len(views := np.concatenate([example.view for example in features])):
            scores += view_scores(model, np.array([0]), views)[0]
        record = record_of(model)
        scores += shape_scores(np.array([example.shape for example in features]), record["shape_filter"])[0]
        is_kept = np.array([example.is_kept for example in features])
        return np.where(is_kept | record["needs_all_windows"].any(), scores, -np.inf)

    def learn(self, right: Sequence[Example], wrong: Sequence[Example]) -> Classifiers:
        share = _share_of_marks(len(right), self._unrefined)
        return self._engine.learner(self._first_frames).refine(self._old, share, right, wrong)

    def calibration(self, model: Classifiers) -> Records:
        return self._unrefined.calibration


class WordRefiner:
    """Refines a class from words. A marked box's features are the vector of the window that fits it.

    The class keeps what the naming model says of it. For an everyday one, the change in the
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
        share = _share_of_marks(len(right), self._unrefined)
        old, names = self._old.in_floats(), self._old.names.copy()
        new = learning.refined(old, share, np.array(right), np.array(wrong), background)
        if self._is_everyday:
            names["mode"] = REFINED_EVERYDAY
            new = learning.correction(new, old, fitted().kinds.object_detector, background)
        return Classifiers.of([new])._replace(names=names, texts=self._old.texts)

    def calibration(self, model: Classifiers) -> Records:
        return self._unrefined.calibration
