"""Scores classes from names on a frame that the naming stage has described. A score is a log odds."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.arrays import Bools, Float32s, Int32s, Records, UInt32s
from sightdb.detect.interface import Description
from sightdb.detect.kernels.jit import kernel
from sightdb.detect.neural.classifiers import (
    EVERYDAY,
    HIT,
    PHRASE,
    REFINED_EVERYDAY,
    SILENT,
    Classifiers,
    lay_out,
    suppress,
    window_products,
    window_scores,
)
from sightdb.detect.neural.named_frames import UNITS, frame_type
from sightdb.detect.neural.reference import int8_product
from sightdb.detect.neural.views import baselines, view_type
from sightdb.detect.neural.weights import Weights

SCENE_SCORE = -3.2
"""A name that the detector scores lower than this everywhere is no object, and takes the whole frame."""
HIGHEST_SCORE = HIGHEST_MARGIN = 1
"""The detector's say is capped, so that a name with little evidence needs no products with the windows."""
EVERYDAY_DOUBT, PHRASE_TRUST = 0.85, 0.5
"""The detector finds new kinds of thing, but guesses among sorts: any small plane is a "toy airplane".

So it is doubted where it sees something everyday, and for a phrase about such a thing. Neither is fitted.
"""
UNNOTED_SCORE = -8
"""Marks may raise a window from here, though its note does not list the class."""

_NO_WINDOWS = np.empty((0, 0), np.uint32), np.empty(0, np.float32), np.empty(0, np.float32)
_NO_BASELINES = np.empty(0, np.float32)


class NamedSegment(NamedTuple):
    """Classes to score, which are numbered from `first`."""

    first: int
    models: Classifiers
    thresholds: Float32s
    is_thorough: Bools
    """Whether a name outside the everyday vocabulary is also sought in windows that no view shows."""


class _Frame(NamedTuple):
    quads: UInt32s
    gains: Float32s
    shifts: Float32s
    notes: Records
    views: Records
    baselines: Float32s


def searcher(
    segments: Sequence[NamedSegment], weights: Weights
) -> Callable[[Description, tuple[int, int]], Records]:
    """Return a function that gives the DETECTION records of a frame of some size, by model and best first."""
    models = segments[0].models
    stored_type, views_type = frame_type(models.weights.shape[1]), view_type(models.texts.shape[1])
    modes = np.concatenate([each.models.names["mode"][each.thresholds < np.inf] for each in segments])
    reads_windows, reads_baselines = (modes != EVERYDAY).any(), (modes == PHRASE).any()

    def search(description: Description, size: tuple[int, int]) -> Records:
        stored = np.frombuffer(description.windows, stored_type)[0]
        views = np.frombuffer(description.views, views_type)
        windows = lay_out(stored["windows"]) if reads_windows else _NO_WINDOWS
        frame = _Frame(
            *windows, stored["notes"], views, baselines(views) if reads_baselines else _NO_BASELINES
        )
        return suppress([_hits(frame, segment, weights) for segment in segments], frame.notes["box"], size)

    return search


@kernel
def _hits(frame: _Frame, segment: NamedSegment, weights: Weights) -> Records:
    models, notes = segment.models, frame.notes
    hits, count = np.empty(len(models.names) * len(notes), HIT), 0  # Unwritten pages cost nothing.
    scores = np.empty(len(notes), np.float32)
    verdicts = np.empty(len(frame.views), np.float32)
    for model in range(len(models.names)):
        name, threshold = models.names[model], segment.thresholds[model]
        if name.mode == SILENT or threshold == np.inf:
            continue
        if name.mode == EVERYDAY:
            _everyday_scores(notes, name.first, name.end, threshold, scores)
        elif name.mode == REFINED_EVERYDAY:
            _everyday_scores(notes, name.first, name.end, -np.inf, scores)
            for window, correction in enumerate(_detector_scores(frame, models, model)):
                scores[window] = max(scores[window], UNNOTED_SCORE) + correction
        else:
            highest = -np.inf
            for number in range(len(frame.views)):
                verdicts[number] = _verdict(frame, number, models, model, weights)
                highest = max(highest, verdicts[number])
            trust = segment.is_thorough[model] * (PHRASE_TRUST if name.mode == PHRASE else 1.0)
            if not trust and highest + _agreement(HIGHEST_SCORE, HIGHEST_MARGIN, weights) < threshold:
                continue
            _name_scores(frame, _detector_scores(frame, models, model), verdicts, trust, weights, scores)
        for window in range(len(notes)):
            if scores[window] >= threshold and not (name.avoids_people and notes[window].on_person):
                hit, count = hits[count], count + 1
                hit.model, hit.window, hit.score = segment.first + model, window, scores[window]
    return hits[:count].copy()


@kernel
def _everyday_scores(notes: Records, first: int, end: int, threshold: float, scores: Float32s) -> None:
    """An entry is as likely as it and its members together."""
    least = max(1.0, UNITS / (1 + math.exp(-max(threshold, -50.0))) - 1)
    for window in range(len(notes)):
        note, total = notes[window], 0
        for k in range(len(note.entries)):
            total += note.probabilities[k] * (first <= note.entries[k] < end)
        scores[window] = math.log(total / (UNITS + 1 - total)) if total >= least else -np.inf


@kernel
def _detector_scores(frame: _Frame, models: Classifiers, model: int) -> Float32s:
    sums: Int32s = window_products(frame.quads, models.weights[model : model + 1])
    scores = np.empty(len(frame.gains), np.float32)
    window_scores(sums[0], frame.gains, frame.shifts, models.table[model], scores)
    return scores


@kernel
def _verdict(frame: _Frame, view_number: int, models: Classifiers, model: int, weights: Weights) -> float:
    """Return the log odds that a name or a phrase is true of a view, before the detector has its say."""
    name, view = models.names[model], frame.views[view_number]
    if name.avoids_people and view_number == 0 and frame.notes[-1].on_person:
        return -np.inf  # It may be said of them, whichever box it would get.
    logit = name.scale * view.gain * int8_product(models.texts[model], view.cells)
    if name.mode == PHRASE:
        return float(name.prior + weights.phrases.evidence * (logit - frame.baselines[view_number]))
    return float(name.prior + weights.names.evidence * (logit - view.reference))


@kernel
def _agreement(detector: float, margin: float, weights: Weights) -> float:
    by_score = weights.names.detector * min(detector, HIGHEST_SCORE)
    return by_score + weights.names.margin * min(margin, HIGHEST_MARGIN)


@kernel
def _unviewed_score(note: Any, detector: float, trust: float, weights: Weights) -> float:
    """Return the log odds of a name in a window that only the detector has seen."""
    by_margin = weights.names.window_margin * (detector - note.best)
    log_odds = weights.names.window_bias + weights.names.window_detector * detector + by_margin
    everyday = 0.0
    for units in note.probabilities:
        everyday += units / UNITS
    probability = trust * (1 - EVERYDAY_DOUBT * everyday) / (1 + math.exp(-min(log_odds, 10.0)))
    return math.log(probability / (1 - probability))


@kernel
def _name_scores(
    frame: _Frame,
    detector: Float32s,
    verdicts: Float32s,
    window_trust: float,
    weights: Weights,
    scores: Float32s,
) -> None:
    """Give each view's verdict to the window in it that the detector finds most like the name."""
    notes, whole = frame.notes, len(frame.notes) - 1
    scores[:] = -np.inf
    for window in range(len(detector) if window_trust else 0):
        if notes[window].view_number < 0:
            scores[window] = _unviewed_score(notes[window], detector[window], window_trust, weights)
    for view in range(len(verdicts)):
        best = -1
        for window in range(len(detector)):
            is_shown = frame.gains[window] > 0 and (view == 0 or notes[window].view_number == view)
            best = window if is_shown and (best < 0 or detector[window] > detector[best]) else best
        if best >= 0:
            log_odds = verdicts[view] + _agreement(detector[best], detector[best] - notes[best].best, weights)
            place = whole if view == 0 and detector[best] < SCENE_SCORE else best
            scores[place] = max(scores[place], log_odds)
