"""Neural filters from words and from examples, in closed form.

An example's filter is a linear discriminant against background windows. It is then put on the scale of the
detector's own scores, so that one calibration is a fair first guess for every class. The constants were
fitted on VOC2007 trainval.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.calibration import CALIBRATION
from sightdb.detect.geometry import areas
from sightdb.detect.neural.classifiers import Classifier
from sightdb.detect.neural.windows import Windows

METHOD = "the detector's own scores"
USUAL = np.array((-3.7, 0.62, -6.0, 1.63), CALIBRATION)
"""For the default prior."""

SHIPPED = Path(__file__).with_name("background.npz")

_RIDGE, _RIDGED_EXAMPLES = 3, 3.5
"""The ridge, in mean variances, falls in proportion once there are more examples than that."""
_HALF_OWN_PICTURES = 15
_WRONG_WEIGHT = 0.3
_AT_THE_MEAN, _A_DEVIATION = -4.5, 0.42
_ROUNDS = 4
_FIRST_GUESSES = 5
_WHOLE_PICTURE = 0.97


class Background(NamedTuple):
    """Of the vectors of all windows in some pictures."""

    mean: Array
    covariance: Array

    @classmethod
    def of(cls, vectors: Array) -> "Background":
        return cls(vectors.mean(axis=0, dtype=np.float64), np.cov(vectors.T))

    @classmethod
    def shipped(cls, digest: str) -> "Background | None":
        """There is one for the default checkpoint."""
        with np.load(SHIPPED) as known:
            return (
                cls(known["mean"], known["covariance"].astype(np.float64))
                if known["digest"] == digest
                else None
            )

    def with_own(self, vectors: Array, pictures: int) -> "Background":
        """Mixed with what else so many pictures of a class show, which is what it must be told from."""
        own, share = Background.of(vectors), pictures / (pictures + _HALF_OWN_PICTURES)
        return Background(*((1 - share) * a + share * b for a, b in zip(self, own, strict=True)))

    def discriminant(self, examples: Array) -> Array:
        """For the mean of each row of (..., examples, dimensions)."""
        share = _RIDGE * min(1, _RIDGED_EXAMPLES / examples.shape[-2])
        ridge = share * self.covariance.diagonal().mean() * np.eye(len(self.mean))
        return np.linalg.solve(self.covariance + ridge, (examples.mean(axis=-2) - self.mean).T).T

    def standardised(self, weights: Array) -> Array:
        own: Array = weights / np.sqrt(max(weights @ self.covariance @ weights, 1e-30))
        return own


def vectors(windows: Windows) -> Array:
    return np.column_stack([windows.features, windows.shifts])


def from_words(queries: Array) -> Classifier:
    """Of a name and its aliases."""
    return Classifier(queries.sum(axis=0) / np.linalg.norm(queries.sum(axis=0)))


def from_examples(examples: Array, background: Background, words: Classifier | None) -> Classifier:
    """`examples` are vectors. Words count as much as all of them together."""
    weights = background.standardised(background.discriminant(examples))
    if words:
        weights = background.standardised(weights + background.standardised(np.append(words.weights, 1)))
    return _on_the_usual_scale(weights, background)


def refined(old: Classifier, share: float, right: Array, wrong: Array, background: Background) -> Classifier:
    """That share of it is replaced by a filter for the vectors that are right, less some of the wrong."""
    away = _WRONG_WEIGHT * (wrong.mean(axis=0) - background.mean) if len(wrong) else 0
    new = background.discriminant(right - away)
    before = np.append(old.weights, old.shift_weight)
    mixed = share * background.standardised(new) + (1 - share) * background.standardised(before)
    return _on_the_usual_scale(background.standardised(mixed), background)


def _on_the_usual_scale(weights: Array, background: Background) -> Classifier:
    weights = weights * _A_DEVIATION
    return Classifier(weights[:-1], weights[-1], _AT_THE_MEAN - float(weights @ background.mean))


def common_object(pictures: Sequence[Windows], background: Background, words: Classifier | None) -> list[int]:
    """In pictures with no boxes, each one's window that is most like what the others show.

    Their windows come most object-like first. The first guess is the largest of the first few. A
    window that fills the picture is often just "a picture", so it is a guess only if it comes first.
    """
    every = [*map(vectors, pictures)]
    if words:
        return [int((own @ np.append(words.weights, 1)).argmax()) for own in every]
    sizes = (areas(windows.boxes[:_FIRST_GUESSES]) for windows in pictures)
    chosen = [int(np.argmax([size[0], *np.where(size[1:] < _WHOLE_PICTURE, size[1:], 0)])) for size in sizes]
    for _ in range(_ROUNDS if len(pictures) > 2 else 0):
        found = np.array([own[index] for own, index in zip(every, chosen, strict=True)])
        others = background.discriminant(((found.sum(axis=0) - found) / (len(found) - 1))[:, None])
        chosen = [int((own @ weights).argmax()) for own, weights in zip(every, others, strict=True)]
    return chosen
