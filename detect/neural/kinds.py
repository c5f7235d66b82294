"""Says which entries of the everyday vocabulary a frame's windows show, and which scene the frame is.

Entries share a window's probability, so that of a general entry is the sum over its members. The detector
and the image-text model both vote. The second has no say among plain people: it names what they wear or do.
"""

import functools
from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Floats, Ints
from sightdb.detect.neural.reference import log_sum_exp
from sightdb.detect.neural.vocabulary import entries, level_of
from sightdb.detect.neural.weights import KindWeights, SceneWeights

KIND, GENERAL, PERSON, OCCUPATION, PART, FINER = range(6)

_CANDIDATES = 16
_LOWEST_EVIDENCE, _LOWEST_SUPPORT = -14, -6
_PLAIN_PEOPLE = ("person", "man", "woman", "child", "boy", "girl", "baby")


@functools.cache
def groups() -> Ints:
    """Return the group of each entry that has a box. Those come before the scenes."""

    def group(index: int) -> int:
        entry = entries()[index]
        if index < entries()[0].end:
            return PERSON if entry.name in _PLAIN_PEOPLE else OCCUPATION
        level = level_of(index)
        return (
            GENERAL
            if level == "general"
            else PART
            if entry.role == "part"
            else FINER
            if level == "finer"
            else KIND
        )

    return np.array([group(index) for index, entry in enumerate(entries()) if entry.role != "scene"])


class Candidates(NamedTuple):
    """The likeliest entries of some windows. The first four arrays are shaped (windows, candidates)."""

    entries: Ints
    detector: Floats
    evidence: Floats
    support: Floats
    """How well the entry describes the frame, in the one window that the detector finds most like it."""
    area: Floats
    """A window's share of the frame."""
    has_crop: Floats
    """1 if the evidence is from a crop of the window, and 0 if it is from the whole frame."""

    @classmethod
    def of(
        cls, detector: Floats, evidence: Floats, of_frame: Floats, area: Floats, has_crop: Floats
    ) -> Candidates:
        """Choose them, given both models' (windows, entries) scores.

        `of_frame` has each entry's logit in the frame, less the log-sum-exp of the whole reference.
        """
        support = np.zeros_like(detector)
        support[detector.argmax(axis=0), np.arange(len(of_frame))] = (of_frame - _LOWEST_SUPPORT).clip(0)
        chosen = np.argpartition(-(detector + evidence / 10 + support), _CANDIDATES, axis=1)[:, :_CANDIDATES]
        detector, evidence, support = (
            np.take_along_axis(array, chosen, axis=1) for array in (detector, evidence, support)
        )
        return cls(chosen, detector, evidence.clip(_LOWEST_EVIDENCE), support, area, has_crop)


def kind_probabilities(candidates: Candidates, weights: KindWeights) -> Floats:
    """Return the probability that a window is a box of each of its candidates."""
    group, has_crop = groups()[candidates.entries], candidates.has_crop
    from_frame = weights.frame_evidence + weights.frame_evidence_by_size * np.sqrt(candidates.area)
    trust = np.where(has_crop, weights.crop_evidence, from_frame)[:, None]
    evidence = np.where(group == PERSON, 0, trust * candidates.evidence)
    offsets = np.array([0, weights.general, weights.person, weights.occupation, weights.part, weights.finer])
    support = np.where(group == PERSON, 0, candidates.support)
    votes = weights.detector * candidates.detector + evidence + weights.support * support
    shares = _softmax(votes + offsets[group])
    is_person = (group == PERSON) | (group == OCCUPATION)
    by_candidate = (
        weights.object_detector * candidates.detector
        + weights.object_evidence * evidence
        + weights.object_support * support
        + weights.object_person * is_person
        + weights.object_part * (group == PART)
    )
    log_odds = (shares * by_candidate).sum(axis=1) + weights.object_bias
    log_odds += weights.object_log_area * np.log(candidates.area + 1e-3)
    return np.asarray(shares * _sigmoid(log_odds)[:, None])


def scene_probabilities(logits: Floats, weights: SceneWeights) -> Floats:
    """Return each scene's probability, given a frame's logits for all entries on the last axis."""
    scenes = logits[..., len(groups()) :]
    any_scene = log_sum_exp(scenes)
    log_odds = weights.bias + weights.evidence * (any_scene - log_sum_exp(logits)) + weights.logit * any_scene
    return np.asarray(_softmax(weights.sharpness * scenes) * _sigmoid(log_odds)[..., None])


def _softmax(logits: Floats) -> Floats:
    return np.asarray(np.exp(logits - log_sum_exp(logits)[..., None]))


def _sigmoid(log_odds: Floats) -> Floats:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)
