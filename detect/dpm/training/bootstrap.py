"""Finds boxes in pictures that have none (Dean et al. 2013, 4.4): guess, then train and detect in turn.

Unlike in the paper, a picture is searched by a model that was not trained on it. One that was would find its
own example again, wherever that lay.
"""

from collections.abc import Sequence

import numpy as np

from sightdb.detect.arrays import Float64s, Floats, Pixels
from sightdb.detect.dpm import hog
from sightdb.detect.dpm.cells import ROOT_CELL_PX
from sightdb.detect.dpm.detector import search
from sightdb.detect.dpm.model import FEATURE_GAINS
from sightdb.detect.dpm.proposers.exact import ExactProposer
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.pyramid import Pyramid, feature_levels, lay_out
from sightdb.detect.dpm.quantise import quantise
from sightdb.detect.dpm.resize import as_planes
from sightdb.detect.dpm.training import layout, quick
from sightdb.detect.dpm.training.examples import PER_OCTAVE, crop_example, make_view
from sightdb.detect.geometry import areas
from sightdb.detect.kernels.channels import CHANNELS

_ROUNDS, _FOLDS = 3, 4
_MIN_PICTURES = 8
_SMALLEST_SHARE = 0.12
_SIZE_WEIGHT = 2.0  # Tuned on VOC2007 train and on raccoons.
_EDGE_STRENGTH, _PLAIN_SHARE = 16, 0.01


def first_guess(pixels: Pixels) -> Float64s:
    """Return the box of a picture without the rows and columns at its sides that vary only smoothly."""
    whole = np.array([0, 0, *pixels.shape[1::-1]], np.float64)
    if min(pixels.shape[:2]) < 4 * ROOT_CELL_PX:
        return whole
    edges = hog.gradients(as_planes(pixels)).magnitude > _EDGE_STRENGTH
    xs, ys = (np.flatnonzero(edges.mean(axis=axis) > _PLAIN_SHARE) for axis in (0, 1))
    box = np.array([xs[0], ys[0], xs[-1] + 3, ys[-1] + 3], np.float64) if len(xs) and len(ys) else whole
    return box if (box[2:] - box[:2]).min() >= 3 * ROOT_CELL_PX else whole


def bootstrap(pictures: Sequence[Pixels], training_count: int, rng: np.random.Generator) -> Floats:
    """Return one box for each picture, shaped (n, 4). All the pictures show one class.

    Only the first `training_count` train the models, so that the rest can measure the result.
    """
    boxes = guesses = np.array([*map(first_guess, pictures)]).reshape(-1, 4)
    if training_count < _MIN_PICTURES:
        return boxes
    outlines = layout.outlines(guesses[:training_count], 1)
    finest = [outlines[0].cell_px(guess) * _SMALLEST_SHARE**0.5 for guess in guesses]
    pyramids = [*map(_coarse_levels, pictures, finest)]
    for _ in range(_ROUNDS):
        examples = map(crop_example, pictures[:training_count], boxes)
        views = [make_view(example, outlines, rng) for example in examples]
        folds, boxes = rng.permutation(len(pictures)) % _FOLDS, boxes.copy()
        for fold in range(_FOLDS):
            training_views = [
                view for view, index in zip(views, folds, strict=False) if view and index != fold
            ]
            if training_views:
                proposer = ExactProposer(quantise([quick.roots(outlines, training_views)]))
                for index in np.flatnonzero(folds == fold):
                    boxes[index] = _best_box(pyramids[index], proposer, guesses[index], boxes[index])
    return boxes


def _coarse_levels(pixels: Pixels, finest_cell_px: float) -> Pyramid:
    first = PER_OCTAVE + max(0, int(PER_OCTAVE * np.log2(finest_cell_px / ROOT_CELL_PX)))
    levels = [(level, 0.0, np.empty((CHANNELS, 0, 0), np.float32)) for level in range(first)]
    levels += feature_levels(pixels, PER_OCTAVE, range(first, 1000))
    return lay_out(levels, PER_OCTAVE, pixels.shape[:2], FEATURE_GAINS)


def _best_box(pyramid: Pyramid, proposer: ExactProposer, guess: Floats, previous: Floats) -> Floats:
    """Return the best detection's box. Small boxes are penalised: more of them score high by chance."""
    found = search(Scene(pyramid), proposer, np.zeros(1, np.float32))
    boxes = found["box"].clip(np.tile(guess[:2], 2), np.tile(guess[2:], 2))
    shares = areas(boxes) / areas(guess)
    penalised = found["score"] + _SIZE_WEIGHT * np.log(shares.clip(1e-9))
    merit = np.where(shares >= _SMALLEST_SHARE, penalised, -np.inf)
    return boxes[merit.argmax()] if np.isfinite(merit).any() else previous
