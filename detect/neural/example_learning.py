"""Learns a class from examples, and refines it on marks.

The filter starts as a linear discriminant, plus the detector's query for the everyday thing that the examples
resemble. An SVM then moves it away from what it must not fire on. A second discriminant scores the naming
model's views, and for unfamiliar things a third scores the windows' shapes.

The constants were chosen on training splits of VOC2007, raccoons and chess pieces, and on drawn crowds of
small shapes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from sightdb.detect.arrays import Floats, Records
from sightdb.detect.neural.box_correction import corrected, fit_correction
from sightdb.detect.neural.classifiers import EXAMPLE_CLASS, FROM_EXAMPLES, NAME, Classifier, Classifiers
from sightdb.detect.neural.examples import Example, LabelledWindows, box_correction
from sightdb.detect.neural.learning import DEFAULT_CALIBRATION, Background
from sightdb.detect.neural.shapes import fit_shape_filter
from sightdb.detect.neural.svm import fit_svm
from sightdb.detect.neural.views import round_embeddings
from sightdb.detect.neural.windows import rotation

_FAMILIARITY_SCORES = -2, -1
"""Between these mean scores for their best everyday name, examples go from unfamiliar to familiar."""
_QUERY_WEIGHTS = 0.5, 3
_EXAMPLE_SCORES = 0.5, -0.4
_LOG_COSTS = np.log([0.05, 0.005])
"""Each pair is for unfamiliar and for familiar examples."""
_QUERY_TEMPERATURE = 0.3
_MARK_COST = 0.003
_PRIOR_SEPARATION = 4
"""How far the examples start from mean background, where the SVM's margin is 2 wide."""
_SVM_RIDGE, _BIAS_PRECISION = 0.05, 0.01
_TAIL_DEVIATIONS = 1.9
"""Ordinary background reaches this far above its mean about once a frame."""
_SCORE_DEVIATIONS = 0.42, 1.5
"""Examples get their mean score as far as the deviation of background's scores stays within these bounds."""
_VIEW_DEVIATION, _VIEW_RIDGE = 0.11, 3
_WRONG_VIEW_WEIGHT, _WRONG_VIEWS_FOR_HALF = 0.7, 3
_LOOK_ALIKES, _LOOK_ALIKES_PER_EXAMPLE = 100, 4
_KEPT_SHARE = 0.95
"""A familiar class searches only the kept windows if so many of its examples have one."""


class _Query(NamedTuple):
    """What the detector already knows of some examples."""

    vector: Floats
    familiarity: float
    """From 0 to 1."""


class Learner(NamedTuple):
    """What is known before any example."""

    background: Background
    queries: Floats
    """The detector's, for everyday things."""
    view_background: Background | None
    """Of the naming model's views. Without it they are not used."""

    def learn(
        self, examples: Sequence[Example], pictures: Sequence[LabelledWindows], words: Classifier | None
    ) -> Classifiers:
        """Return a class for the examples in some pictures. Words take the place of an everyday name."""
        positives = np.array([example.vector for example in examples])
        showing = [picture for picture in pictures if len(picture.truths)]
        others = np.concatenate([picture.other_objects() for picture in showing])
        local = self.background.mixed_with(others, len(showing)) if len(others) > 1 else self.background
        query = self._query(positives, self.queries if words is None else words.weights[None])
        negatives, shapes = map(
            np.concatenate, zip(*(picture.negatives() for picture in pictures), strict=True)
        )
        cost = float(np.exp(np.interp(query.familiarity, (0, 1), _LOG_COSTS)))
        weights, margin = self._separate(
            self._first_guess(positives, local, query), positives, negatives, cost
        )

        # The class's own background may reach the calibration's tail about once a frame, as any other does.
        complete = sum(picture.is_complete for picture in pictures)
        hardest = np.argsort(-(negatives @ weights))
        own_tail = (negatives[hardest[complete:][:1]] @ weights).clip(max=margin)
        classifier = self._scaled(weights, own_tail, positives, query.familiarity)

        record = np.zeros(1, EXAMPLE_CLASS)
        record["correction"] = box_correction(showing)
        record["needs_all_windows"] = query.familiarity < 0.5 or not _are_kept(examples)
        if query.familiarity < 0.5 and len(negatives):
            look_alikes = shapes[hardest[: max(_LOOK_ALIKES, _LOOK_ALIKES_PER_EXAMPLE * len(examples))]]
            record["shape_filter"] = fit_shape_filter(
                np.array([example.shape for example in examples]), look_alikes
            )
        return self._assemble(classifier, self._view_weights(examples, []), record, examples[0].view)

    def refine(
        self, old: Classifiers, share: float, right: Sequence[Example], wrong: Sequence[Example]
    ) -> Classifiers:
        """Replace a share of a class by what its marks teach. Its shape filter stays."""
        positives = np.array([example.vector for example in right])
        negatives = np.reshape([example.vector for example in wrong], (-1, positives.shape[1]))
        earlier, standardised = old.in_floats(), self.background.standardised
        query = self._query(positives, self.queries)
        guess = self._first_guess(positives, self.background, query)
        # For an unfamiliar thing, a new guess would undo what the class learned from its own pictures.
        guess_share = share * query.familiarity
        prior = guess_share * guess + (1 - guess_share) * standardised(earlier.vector)
        weights, _ = self._separate(prior, positives, negatives, _MARK_COST)
        # Background scores keep their mean and deviation, so the class's calibration still holds.
        weights = standardised(weights) * self.background.deviation(earlier.vector)
        bias = earlier.bias + float((earlier.vector - weights) @ self.background.mean)
        classifier = Classifier(weights[:-1], weights[-1], bias)

        view_weights = self._view_weights(right, wrong)
        if view_weights is not None:
            old_weights = old.texts[0] * old.names["scale"][0] / _VIEW_DEVIATION
            view_weights = share * view_weights + (1 - share) * old_weights
        record = record_of(old)
        boxes, truths = np.array([(example.box, example.truth) for example in right]).swapaxes(0, 1)
        change = fit_correction(corrected(boxes, record["correction"]), truths, np.ones(len(right)))
        record["correction"] += share * change
        record["needs_all_windows"] |= not _are_kept(right)
        return self._assemble(classifier, view_weights, record, right[0].view)

    def _query(self, positives: Floats, queries: Floats) -> _Query:
        mean = positives.mean(axis=0)
        scores = queries @ mean[:-1] + mean[-1]
        blend = softmax(scores / _QUERY_TEMPERATURE) @ queries
        familiarity = float(np.interp(scores.max(), _FAMILIARITY_SCORES, (0, 1)))
        return _Query(Classifier(blend / np.linalg.norm(blend)).vector, familiarity)

    def _first_guess(self, positives: Floats, local: Background, query: _Query) -> Floats:
        standardised = self.background.standardised
        weight = np.interp(query.familiarity, (0, 1), _QUERY_WEIGHTS)
        return standardised(standardised(local.discriminant(positives)) + weight * standardised(query.vector))

    def _separate(
        self, prior: Floats, positives: Floats, negatives: Floats, cost: float
    ) -> tuple[Floats, float]:
        """Return an SVM's weights, and their product with a vector on the negatives' edge of the margin."""
        centre, covariance = positives.mean(axis=0), self.background.covariance
        prior = prior * _PRIOR_SEPARATION / max(float((centre - self.background.mean) @ prior), 1)
        inputs = np.pad(
            np.vstack([positives, negatives], dtype=np.float32) - centre, ((0, 0), (0, 1)), constant_values=1
        )
        signs = np.repeat(np.array([1, -1], np.float32), [len(positives), len(negatives)])
        precision = block_diag(covariance + self.background.ridge(_SVM_RIDGE), _BIAS_PRECISION)
        fitted = fit_svm(inputs, signs, cost, np.append(prior, 1), precision)
        return fitted[:-1], float(centre @ fitted[:-1] - fitted[-1] - 1)

    def _scaled(self, weights: Floats, own_tail: Floats, positives: Floats, familiarity: float) -> Classifier:
        """Put the default calibration's tail where background reaches, and stretch the scores above it."""
        deviation, tail_score = self.background.deviation(weights), float(DEFAULT_CALIBRATION["tail_score"])
        tail = own_tail.max(initial=float(self.background.mean @ weights) + _TAIL_DEVIATIONS * deviation)
        lead = max(float(positives.mean(axis=0) @ weights - tail), deviation)
        wanted_lead = np.interp(familiarity, (0, 1), _EXAMPLE_SCORES) - tail_score
        gain = np.clip(wanted_lead / lead, *np.divide(_SCORE_DEVIATIONS, deviation))
        return Classifier(gain * weights[:-1], gain * weights[-1], tail_score - gain * tail)

    def _view_weights(self, right: Sequence[Example], wrong: Sequence[Example]) -> Floats | None:
        if not (background := self.view_background):
            return None
        target = _embeddings(right).mean(axis=0) - background.mean
        if wrong:
            weight = _WRONG_VIEW_WEIGHT * len(wrong) / (len(wrong) + _WRONG_VIEWS_FOR_HALF)
            target -= weight * (_embeddings(wrong).mean(axis=0) - background.mean)
        return background.standardised(
            np.linalg.solve(background.covariance + background.ridge(_VIEW_RIDGE), target)
        )

    def _assemble(
        self, classifier: Classifier, view_weights: Floats | None, record: Records, view: Records
    ) -> Classifiers:
        """An example's view says whether there is a naming model, and how wide it is."""
        names, texts = np.zeros(len(view), NAME), np.zeros(view["cells"].shape if len(view) else 0, np.int8)
        names["mode"] = FROM_EXAMPLES
        if self.view_background and view_weights is not None:
            weights = _VIEW_DEVIATION * self.view_background.standardised(view_weights)
            texts, names["scale"] = round_embeddings((rotation(len(weights)) @ weights)[None])
            names["prior"] = -weights @ self.view_background.mean
        arrays = (*Classifiers.of([classifier])[:2], names, texts, record)
        return Classifiers.from_buffers(*(array.tobytes() for array in arrays))


def record_of(model: Classifiers) -> Records:
    """Return a copy of a single class's EXAMPLE_CLASS record, or a blank one if it has none."""
    return model.example_classes.copy() if len(model.example_classes) else np.zeros(1, EXAMPLE_CLASS)


def view_embeddings(views: Records) -> Floats:
    """Return views in floats, turned and scaled as they are stored."""
    return np.asarray(views["cells"] * views["gain"][:, None])


def _embeddings(examples: Sequence[Example]) -> Floats:
    return view_embeddings(np.concatenate([example.view for example in examples]))


def _are_kept(examples: Sequence[Example]) -> bool:
    return bool(np.mean([example.is_kept for example in examples]) >= _KEPT_SHARE)
