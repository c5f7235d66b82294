"""The naming stage's weights, which `python -m sightdb.starter.naming` fits."""

import functools
import json
import math
from pathlib import Path
from typing import NamedTuple

from sightdb.detect.arrays import Floats

PATH = Path(__file__).with_name("weights.json")
SHORTEST_PHRASE = 3
"""The weights were fitted on phrases of at least so many words."""


class KindWeights(NamedTuple):
    """Which everyday thing a window shows, by a softmax, and whether it shows one at all.

    A name's evidence in a view is its logit there, less the log-sum-exp of all everyday names.
    """

    detector: float
    crop_evidence: float
    frame_evidence: float
    frame_evidence_by_size: float
    """The frame says more about a large object. This multiplies the root of its share of the frame."""
    support: float
    general: float
    person: float
    occupation: float
    part: float
    finer: float
    """These five are added to the logit of an entry in that group."""
    object_bias: float
    object_detector: float
    object_evidence: float
    object_support: float
    object_log_area: float
    object_person: float
    object_part: float


class SceneWeights(NamedTuple):
    """Which scene a frame shows, by a softmax, and whether it shows one at all."""

    sharpness: float
    bias: float
    evidence: float
    logit: float


class NameWeights(NamedTuple):
    """The log odds that a name that is not everyday is true of a view, or of a window that none shows.

    Its evidence in a view is its logit there, less the log-sum-exp of the reference vocabulary. Its margin in
    a window is its detector score, less that of the best everyday name.
    """

    bias: float
    familiarity: float
    vagueness: float
    evidence: float
    detector: float
    margin: float
    window_bias: float
    window_detector: float
    window_margin: float

    def priors(self, features: Floats) -> Floats:
        """Return each name's prior log odds, given its `Reference.name_features`."""
        return self.bias + features @ [self.familiarity, self.vagueness]


class PhraseWeights(NamedTuple):
    """The log odds that a description, such as "red car", is true of a view. See `views.baselines`."""

    bias: float
    log_words: float
    evidence: float

    def prior(self, phrase: str) -> float:
        """A long phrase beats single names easily, and has more ways to be wrong."""
        return self.bias + self.log_words * math.log(max(len(phrase.split()), SHORTEST_PHRASE))


class Weights(NamedTuple):
    kinds: KindWeights
    scenes: SceneWeights
    names: NameWeights
    phrases: PhraseWeights

    def save(self) -> None:
        groups = {
            group: {name: round(float(value), 3) for name, value in weights._asdict().items()}
            for group, weights in self._asdict().items()
        }
        PATH.write_text(json.dumps(groups, indent=2) + "\n")


@functools.cache
def fitted() -> Weights:
    """Return the shipped weights."""
    groups = json.loads(PATH.read_bytes())
    return Weights(*(kind(**groups[group]) for group, kind in Weights.__annotations__.items()))
