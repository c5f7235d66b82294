"""Fits the probabilities of everyday things and scenes, by maximum likelihood."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from sightdb.detect.arrays import Floats, Ints
from sightdb.detect.metrics import IGNORED, TRUE_POSITIVE
from sightdb.detect.neural import kinds, vocabulary
from sightdb.detect.neural.kinds import Candidates, kind_probabilities, scene_probabilities
from sightdb.detect.neural.weights import KindWeights, SceneWeights
from sightdb.starter.naming.tuning import Photo, log_loss, model_labels

_LOWEST = 0.003
_ROUNDS = 2
_RIDGE = 0.1
_ASIDE_WEIGHT = 0.5
"""An ImageNet photo may well show other things than its class, unless they are animals or vehicles."""


class _Example(NamedTuple):
    window: int
    entry: int
    is_right: bool
    weight: float = 1


def fit_kinds(
    datasets: Sequence[Sequence[Photo]], samples: Sequence[Photo], start: KindWeights
) -> KindWeights:
    """Fit to the detections that the weights so far leave after suppression, and then once more."""
    for _ in range(_ROUNDS):
        found = list[tuple[Photo, list[_Example]]]()
        for dataset in datasets:
            names = sorted({name for photo in dataset for name in photo.truth.names})
            found += [(photo, [*_boxed_examples(photo, names, start)]) for photo in dataset]
        judged = {vocabulary.find(photo.truth.names[0]) for photo in samples}
        found += [(photo, [*_sample_examples(photo, judged, start)]) for photo in samples]
        start = _fit(found, start)
    return start


def _fit(found: Sequence[tuple[Photo, list[_Example]]], start: KindWeights) -> KindWeights:
    rows = [
        [array[[example.window for example in examples]] for array in photo.seen.candidates]
        for photo, examples in found
    ]
    candidates = Candidates(*map(np.concatenate, zip(*rows, strict=True)))
    candidates = candidates._replace(detector=candidates.detector.astype(float))  # For the gradient's sake.
    _, entries, is_right, weights = map(
        np.array, zip(*(one for _, examples in found for one in examples), strict=True)
    )
    is_member = _are_members(candidates.entries, entries[:, None])

    def loss(values: Floats) -> float:
        probabilities = (kind_probabilities(candidates, KindWeights(*values)) * is_member).sum(axis=1)
        return log_loss(probabilities, is_right, weights) + _RIDGE * float(values @ values)

    return KindWeights(
        *minimize(
            loss,
            start,
            method="L-BFGS-B",
            bounds=[(-9, 9)] * len(start),
            options={"eps": 1e-5, "maxiter": 60},
        ).x
    )


def _are_members(candidates: Ints, entries: Ints) -> Floats:
    ends = np.array([entry.end for entry in vocabulary.entries()])
    return np.asarray((entries <= candidates) & (candidates < ends[entries]), float)


def _probabilities(photo: Photo, entries: Sequence[int], weights: KindWeights) -> Floats:
    """Return each entry's probability in each window, shaped (entries, windows)."""
    candidates = photo.seen.candidates
    is_member = _are_members(candidates.entries, np.array(entries)[:, None, None])
    return np.asarray((kind_probabilities(candidates, weights) * is_member).sum(axis=2))


def _boxed_examples(photo: Photo, names: Sequence[str], weights: KindWeights) -> Iterator[_Example]:
    entries = [vocabulary.find(name) or 0 for name in names]
    for name, entry, row in zip(names, entries, _probabilities(photo, entries, weights), strict=True):
        for window, outcome in zip(*photo.matches(name, row, _LOWEST), strict=True):
            if outcome != IGNORED:
                yield _Example(window, entry, outcome == TRUE_POSITIVE)


def _sample_examples(photo: Photo, judged: set[int | None], weights: KindWeights) -> Iterator[_Example]:
    """Yield each entry's best window, if it is the photo's class or large enough to be taken for it."""
    all_entries, (name, *lineage) = vocabulary.entries(), photo.truth.names
    shown = [
        i for i, entry in enumerate(all_entries) if i == vocabulary.find(name) or {*entry.ids} & {*lineage}
    ]
    exclusive = range(vocabulary.find("animal") or 0, all_entries[vocabulary.find("vehicle") or 0].end)
    candidates = photo.seen.candidates
    likely = {*candidates.entries.ravel().tolist()} & {*judged, *exclusive}
    entries = sorted(entry for entry in likely if kinds.groups()[entry] != kinds.GENERAL)
    for entry, row in zip(entries, _probabilities(photo, entries, weights), strict=True):
        is_right, window = any(entry <= index < all_entries[entry].end for index in shown), int(row.argmax())
        if row[window] >= _LOWEST and (is_right or candidates.area[window] > 0.1):
            yield _Example(window, entry, is_right, 1 if is_right or entry in exclusive else _ASIDE_WEIGHT)


def fit_scenes(photos: Sequence[Photo], start: SceneWeights) -> SceneWeights:
    """Fit to the model-labelled scenes."""
    first = len(kinds.groups())
    labels = [
        (photo.seen.everyday_logits[0], entry, is_right)
        for photo, _, name, is_right in model_labels(photos)
        if (entry := vocabulary.find(name) or 0) >= first
    ]
    logits, entries, is_right = map(np.array, zip(*labels, strict=True))
    is_member = _are_members(np.arange(first, logits.shape[1]), entries[:, None])

    def loss(values: Floats) -> float:
        probabilities = (scene_probabilities(logits, SceneWeights(*values)) * is_member).sum(axis=1)
        return log_loss(probabilities, is_right) + _RIDGE * float(values @ values)

    return SceneWeights(*minimize(loss, start, method="Nelder-Mead").x)
