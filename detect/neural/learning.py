"""Linear discriminants against background windows, and the scale that neural classifiers share.

A learned classifier is put on the scale of the detector's own scores, so that one calibration is a fair first
guess for every class. The constants were fitted on VOC2007 trainval.
"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Floats
from sightdb.detect.calibration import CALIBRATION
from sightdb.detect.geometry import areas
from sightdb.detect.neural.classifiers import Classifier
from sightdb.detect.neural.windows import Windows

METHOD = "the detector's own scores"
DEFAULT_CALIBRATION = np.array((-3.7, 0.62, -6.0, 1.63), CALIBRATION)
"""For the default prior."""

SHIPPED = Path(__file__).with_name("background.npz")
SHIPPED_VIEWS = SHIPPED.with_name("view_background.npz")

_RIDGE, _RIDGED_EXAMPLES = 3, 3.5
"""The ridge, in mean variances, falls in proportion once there are more examples than that."""
_PICTURES_FOR_HALF = 15
_WRONG_WEIGHT = 0.3
_BACKGROUND_SCORE, _BACKGROUND_DEVIATION = -4.5, 0.42
_ROUNDS = 4
_FIRST_GUESSES = 5
_WHOLE_PICTURE = 0.97


class Background(NamedTuple):
    """The mean and covariance of the vectors of all windows, or of all views, in some pictures."""

    mean: Floats
    covariance: Floats

    @classmethod
    def of(cls, vectors: Floats) -> Background:
        return cls(vectors.mean(axis=0, dtype=np.float64), np.cov(vectors.T))

    @classmethod
    def shipped(cls, digest: str, path: Path = SHIPPED) -> Background | None:
        """Return a shipped background, if the checkpoint with this digest is the default one."""
        with np.load(path) as known:
            upper = known["upper_covariance"].astype(np.float64)
            return cls(known["mean"], upper + np.triu(upper, 1).T) if known["digest"] == digest else None

    def mixed_with(self, vectors: Floats, pictures: int) -> Background:
        """Mix in the other objects that so many pictures of a class show, which it must be told from."""
        local, share = Background.of(vectors), pictures / (pictures + _PICTURES_FOR_HALF)
        return Background(*((1 - share) * a + share * b for a, b in zip(self, local, strict=True)))

    def ridge(self, mean_variances: float) -> Floats:
        """Return a diagonal matrix to add to the covariance."""
        return np.asarray(mean_variances * self.covariance.diagonal().mean() * np.eye(len(self.mean)))

    def discriminant(self, examples: Floats) -> Floats:
        """Return the LDA weights, shaped (..., dimensions), for (..., examples, dimensions) vectors."""
        ridge = self.ridge(_RIDGE * min(1, _RIDGED_EXAMPLES / examples.shape[-2]))
        return np.linalg.solve(self.covariance + ridge, (examples.mean(axis=-2) - self.mean).T).T

    def standardised(self, weights: Floats) -> Floats:
        """Scale weights so that their scores on background have unit variance."""
        return weights / self.deviation(weights)

    def deviation(self, weights: Floats) -> float:
        """Return the standard deviation of some weights' scores on background."""
        return math.sqrt(max(float(weights @ self.covariance @ weights), 1e-30))


def vectors(windows: Windows) -> Floats:
    """Return each window's features and shift, shaped (windows, dimensions + 1)."""
    return np.column_stack([windows.features, windows.shifts])


def synonym_means(embed: Callable[[list[str]], Floats], names: Sequence[Sequence[str]]) -> Floats:
    """Return, for each list of synonyms, the mean of their embeddings at unit length."""
    embeddings = embed([text for synonyms in names for text in synonyms])
    starts = np.cumsum([0, *map(len, names)])[:-1]
    sums = np.add.reduceat(embeddings, starts) if len(names) else embeddings
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def refined(
    old: Classifier, share: float, right: Floats, wrong: Floats, background: Background
) -> Classifier:
    """Replace a share of a classifier by one for the vectors that are right, less some of the wrong."""
    away = _WRONG_WEIGHT * (wrong.mean(axis=0) - background.mean) if len(wrong) else 0
    new = background.discriminant(right - away)
    mixed = share * background.standardised(new) + (1 - share) * background.standardised(old.vector)
    return _on_detector_scale(background.standardised(mixed), background)


def correction(new: Classifier, old: Classifier, gain: float, background: Background) -> Classifier:
    """Return `gain` times the change from a classifier to its refined one. It is 0 on mean background."""
    change = gain * (new.vector - _BACKGROUND_DEVIATION * background.standardised(old.vector))
    return Classifier(change[:-1], change[-1], -float(change @ background.mean))


def _on_detector_scale(weights: Floats, background: Background) -> Classifier:
    weights = weights * _BACKGROUND_DEVIATION
    return Classifier(weights[:-1], weights[-1], _BACKGROUND_SCORE - float(weights @ background.mean))


def common_object(pictures: Sequence[Windows], background: Background, words: Classifier | None) -> list[int]:
    """Return, for each picture with no boxes, the window that is most like what the others show.

    Their windows come most object-like first. The first guess is the largest of the first few. A
    window that fills the picture is often just "a picture", so it is a guess only if it comes first.
    """
    all_vectors = [*map(vectors, pictures)]
    if words:
        return [int((rows @ words.vector).argmax()) for rows in all_vectors]
    sizes = (areas(windows.boxes[:_FIRST_GUESSES]) for windows in pictures)
    chosen = [int(np.argmax([size[0], *np.where(size[1:] < _WHOLE_PICTURE, size[1:], 0)])) for size in sizes]
    for _ in range(_ROUNDS if len(pictures) > 2 else 0):
        found = np.array([rows[index] for rows, index in zip(all_vectors, chosen, strict=True)])
        others = background.discriminant(((found.sum(axis=0) - found) / (len(found) - 1))[:, None])
        chosen = [int((rows @ weights).argmax()) for rows, weights in zip(all_vectors, others, strict=True)]
    return chosen
