"""The arithmetic of classes from examples, beside plain twins."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from sightdb.detect.geometry import iou
from sightdb.detect.neural import example_search, shapes
from sightdb.detect.neural.box_correction import corrected, fit_correction
from sightdb.detect.neural.classifiers import EXAMPLE_CLASS, Classifier, Classifiers
from sightdb.detect.neural.example_learning import Learner, view_embeddings
from sightdb.detect.neural.examples import FrameWindows, LabelledWindows
from sightdb.detect.neural.learning import Background
from sightdb.detect.neural.svm import fit_svm
from sightdb.detect.neural.views import round_embeddings, view_type
from sightdb.detect.neural.windows import BOX_UNITS, compact, expand
from tests.detect.neural.test_classifiers import DIMENSIONS, random_windows

SEEDS = st.integers(0, 2**32)


@settings(max_examples=10)
@given(SEEDS, st.sampled_from([0.003, 0.05, 1]))
def test_the_svm_reaches_the_minimum(seed, cost):
    rng = np.random.default_rng(seed)
    signs, prior, precision = rng.choice([-1.0, 1], 60), rng.normal(0, 1, 5), np.diag(rng.uniform(0.1, 2, 5))
    inputs = rng.normal(0, 1, (60, 5)) + signs[:, None]

    def objective(weights):
        losses = np.maximum(0, 1 - signs * (inputs @ weights)) ** 2
        return cost * losses.sum() + (weights - prior) @ precision @ (weights - prior)

    assert objective(fit_svm(inputs, signs, cost, prior, precision)) <= minimize(objective, prior).fun + 1e-6


@given(SEEDS)
def test_rounded_windows_expand_to_what_they_were(seed):
    windows = random_windows(np.random.default_rng(seed), 7)
    for expanded, original in zip(expand(compact(windows, np.arange(7))), windows, strict=True):
        assert expanded == pytest.approx(original, abs=0.15)


def test_boxes_are_corrected_only_as_far_as_the_labels_agree():
    rng = np.random.default_rng(0)
    boxes = random_windows(rng, 40).boxes * 0.8 + 0.1
    sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    wider, noisy = boxes + sides * [-0.2, 0, 0.2, 0], boxes + sides * rng.normal(0, 0.1, (40, 4))
    assert corrected(boxes, fit_correction(boxes, wider, np.ones(40))) == pytest.approx(wider, abs=0.002)
    assert corrected(boxes, fit_correction(boxes, noisy, np.ones(40))) == pytest.approx(boxes, abs=0.02)


@settings(max_examples=5)
@given(SEEDS)
def test_a_mirrored_shape_is_that_of_the_mirrored_picture(seed):
    rng = np.random.default_rng(seed)
    pixels, boxes = rng.integers(0, 256, (50, 70, 3), np.uint8), random_windows(rng, 4).boxes
    flipped = shapes.shapes_in(pixels[:, ::-1], boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0])
    assert np.abs(shapes.mirrored(shapes.shapes_in(pixels, boxes)) - flipped.astype(int)).max() <= 1


def test_classes_from_examples_keep_their_records_among_others():
    plain, record = Classifiers.of([Classifier(np.ones(DIMENSIONS))]), np.zeros(1, EXAMPLE_CLASS)
    record["correction"] = 0.1
    singles = [plain, plain._replace(example_classes=record), plain, plain._replace(example_classes=record)]
    joined = Classifiers.concatenate(singles)
    assert joined.example_classes["model"].tolist() == [1, 3]
    assert [[*map(bytes, single)] for single in joined.singles()] == [[*map(bytes, one)] for one in singles]


def test_the_naming_model_s_view_tells_apart_what_the_detector_cannot():
    rng = np.random.default_rng(0)
    windows = random_windows(rng, 30)
    windows.features[0] += 2
    every = shapes.with_shapes(windows, np.zeros((8, 8, 3), np.uint8))
    views = np.zeros(2, view_type(32))
    views["cells"], views["gain"] = round_embeddings(rng.normal(0, 1, (2, 32)))
    views["box"] = 0, 0, BOX_UNITS, BOX_UNITS
    frame = FrameWindows.of(every, every["window"], views[:1])
    picture = LabelledWindows(frame, windows.boxes[:1], np.empty((0, 4)), True)
    learner = Learner(
        Background(np.zeros(DIMENSIONS + 1), np.eye(DIMENSIONS + 1)),
        np.eye(DIMENSIONS)[:3],
        Background(view_embeddings(views).mean(axis=0), np.eye(32)),
    )
    model = learner.learn(picture.examples(learner.queries), [picture], None)
    alike, unlike = (
        example_search.search(
            example_search.Frame(every["window"], None, views[[view]], (1, 1)), 0, model, np.float32([-3])
        )[0]
        for view in (0, 1)
    )
    assert iou(np.array([alike["box"], unlike["box"]]), windows.boxes[:1]).min() > 0.8
    assert alike["score"] > unlike["score"] + 0.5
