"""Fits the log odds of names outside the everyday vocabulary, by logistic regression."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Floats
from sightdb.detect.metrics import IGNORED, TRUE_POSITIVE
from sightdb.detect.neural import vocabulary
from sightdb.detect.neural.named_frames import NAMED_WINDOWS
from sightdb.detect.neural.named_search import HIGHEST_MARGIN, HIGHEST_SCORE
from sightdb.detect.neural.views import round_embeddings
from sightdb.detect.neural.weights import NameWeights
from sightdb.indexer.engines.neural import checkpoints
from sightdb.starter.naming.tuning import DEFAULT, Photo, logistic_regression, model_labels

_CLUTTER_WEIGHT = 3
"""There are few labels on cluttered photos, which are what libraries hold."""
_OTHER_NAMES_WEIGHT = 3
"""The tuning half has few of the names that look like its own. A vocabulary has several times as many."""
_LOWEST_FITTED_EVIDENCE, _LOWEST_FITTED_SCORE = -10, -4


class _Names(NamedTuple):
    queries: Floats
    texts: Floats
    features: Floats

    def scores(self, photo: Photo) -> tuple[Floats, Floats]:
        """Return the detector's scores, shaped (windows, names), and the evidence, shaped (views, names)."""
        windows, views = photo.seen.windows, photo.seen.views
        detector = (windows.features @ self.queries.T + windows.shifts[:, None])[:NAMED_WINDOWS]
        return detector, views["cells"] * views["gain"][:, None] @ self.texts.T - views["reference"][:, None]


@functools.cache
def _embedded(*names: str) -> _Names:
    cells, gains = round_embeddings(checkpoints.load_image_text().embed_names(names))
    queries = np.array(
        [query.weights for query in checkpoints.load(DEFAULT).classifiers([[name] for name in names])]
    )
    features = checkpoints.load_reference(checkpoints.SIGLIP).name_features(cells, gains)
    return _Names(queries, cells * gains[:, None], features)


def fit_names(datasets: Sequence[Sequence[Photo]], samples: Sequence[Photo]) -> NameWeights:
    """Fit views to ImageNet's finer classes and to model-labelled names, and windows to true boxes."""
    fine = sorted({name for photo in samples if vocabulary.find(name := photo.truth.names[0]) is None})
    examples = list[Floats]()
    for photo in samples:
        inputs = _view_inputs(photo, 0, _embedded(*fine))
        is_own = np.array(fine) == photo.truth.names[0]
        rows = np.column_stack([inputs, is_own, np.where(is_own, 1, _OTHER_NAMES_WEIGHT)])
        examples.append(rows[inputs[:, 3] > _LOWEST_FITTED_EVIDENCE])
    for photo, view, name, is_right in model_labels([photo for dataset in datasets for photo in dataset]):
        if vocabulary.find(name) is None:
            examples.append(
                np.append(_view_inputs(photo, view, _embedded(name)), [is_right, _CLUTTER_WEIGHT])
            )
    by_window = [rows for dataset in datasets for rows in _window_examples(dataset, fine)]
    return NameWeights(*logistic_regression(np.vstack(examples)), *logistic_regression(np.vstack(by_window)))


def _view_inputs(photo: Photo, view: int, names: _Names) -> Floats:
    """Return a row for each name, in the order of the first six weights."""
    detector, evidence = names.scores(photo)
    is_shown = (photo.seen.view_of_windows == view) | (view == 0)
    window = np.where(is_shown[:NAMED_WINDOWS, None], detector, -np.inf).argmax(axis=0)
    score = detector[window, np.arange(len(window))]
    margin = score - photo.seen.detector[window].max(axis=1)
    agreement = score.clip(max=HIGHEST_SCORE), margin.clip(max=HIGHEST_MARGIN)
    return np.column_stack([np.ones(len(window)), names.features, evidence[view], *agreement])


def _window_examples(dataset: Sequence[Photo], fine: Sequence[str]) -> Iterator[Floats]:
    """A dataset's classes stand for kinds that the vocabulary lacks. Fine names count as absent."""
    labels = sorted({name for photo in dataset for name in photo.truth.names})
    indices = [vocabulary.find(name) or 0 for name in labels]
    entries = [vocabulary.entries()[index] for index in indices]
    absent = fine[:: len(fine) // len(labels)]
    names = _embedded(*(entry.name for entry in entries), *absent)
    for photo in dataset:
        detector, _ = names.scores(photo)
        for column, name in enumerate([*labels, *absent]):
            windows, outcomes = photo.matches(name, detector[:, column], _LOWEST_FITTED_SCORE)
            own = np.s_[indices[column] : entries[column].end] if column < len(labels) else np.s_[:0]
            best = np.delete(photo.seen.detector[windows], own, axis=1).max(axis=1)
            score = detector[windows, column]
            truth = (
                outcomes == TRUE_POSITIVE,
                (outcomes != IGNORED) & (photo.seen.view_of_windows[windows] < 0),
            )
            yield np.column_stack([np.ones(len(windows)), score, score - best, *truth])
