"""Average precision and confidence."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from sightdb.detect.calibration import (
    CALIBRATION,
    FIRES_ON_EVERYTHING,
    confidence,
    diagnose,
    fit_odds,
    proposal_thresholds,
    score_at_confidence,
    score_at_rate,
)
from sightdb.detect.dpm import background
from sightdb.detect.dpm.background import calibrate
from sightdb.detect.dpm.clutter import clutter
from sightdb.detect.dpm.detector import detect
from sightdb.detect.dpm.proposers.exact import ExactProposer
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.pyramid import build_pyramid
from sightdb.detect.dpm.quantise import quantise
from sightdb.detect.metrics import (
    CROWD,
    DIFFICULT,
    FALSE_POSITIVE,
    IGNORED,
    PLAIN,
    TRUE_POSITIVE,
    average_precision,
    match_voc,
    precision_curve,
)
from tests import made, naive
from tests.detect.dpm.test_detection import plain_levels


def test_duplicates_are_wrong_and_difficult_objects_are_ignored():
    truths = np.array([[0, 0, 10, 10], [20, 0, 30, 10]])
    boxes = np.array([[0, 0, 10, 4.9], [0, 0, 10, 5], [0, 0, 10, 10], [20, 0, 30, 10], [21, 0, 30, 10]])
    assert match_voc(boxes, truths, np.array([PLAIN, DIFFICULT])).tolist() == [
        FALSE_POSITIVE,
        TRUE_POSITIVE,
        FALSE_POSITIVE,
        IGNORED,
        IGNORED,
    ]
    assert match_voc(boxes, truths[:0], np.empty(0)).tolist() == [FALSE_POSITIVE] * 5


def test_what_lies_in_a_crowd_is_ignored_unless_it_is_right():
    truths = np.array([[0, 0, 100, 50], [0, 0, 10, 10]])
    boxes = np.array([[0, 0, 10, 10], [50, 0, 60, 10], [0, 46, 10, 56]])
    assert match_voc(boxes, truths, np.array([CROWD, PLAIN])).tolist() == [
        TRUE_POSITIVE,
        IGNORED,
        FALSE_POSITIVE,
    ]


def test_the_curve_has_a_point_for_each_percent_of_recall():
    precisions, scores = precision_curve(
        np.array([1, 4, 2, 3]), np.array([TRUE_POSITIVE, TRUE_POSITIVE, FALSE_POSITIVE, IGNORED]), 4
    )
    assert (precisions.tolist(), scores.tolist()) == ([1] * 25 + [2 / 3] * 25, [4] * 25 + [1] * 25)


def test_a_worked_example():
    # Precision is 1 up to a recall of 1/4, and 2/3 up to 2/4.
    eleven, every = average_precision(
        np.array([1, 4, 2, 3]), np.array([TRUE_POSITIVE, TRUE_POSITIVE, FALSE_POSITIVE, IGNORED]), 4
    )
    assert (eleven, every) == pytest.approx(((3 + 3 * 2 / 3) / 11, (1 + 2 / 3) / 4))


@given(st.lists(st.sampled_from([TRUE_POSITIVE, FALSE_POSITIVE, IGNORED]), max_size=30), st.integers(1, 10))
def test_average_precision_follows_its_definition(outcomes, missed):
    objects = outcomes.count(TRUE_POSITIVE) + missed
    counted = [v for v in outcomes if v != IGNORED]
    points = [
        (counted[:n].count(TRUE_POSITIVE), counted[:n].count(TRUE_POSITIVE) / n)
        for n in range(1, len(counted) + 1)
    ]

    def best(found):
        return max((precision for right, precision in points if right >= found), default=0)

    expected = (
        np.mean([best(t * objects / 10) for t in range(11)]),
        np.mean([best(n + 1) for n in range(objects)]),
    )
    assert average_precision(-np.arange(len(outcomes)), np.array(outcomes), objects) == pytest.approx(
        expected
    )


@given(st.floats(0.001, 0.999))
def test_confidence_and_score_are_inverses(wanted):
    calibration = np.array([(-1, 0.02, -3, 1), (3, 2, 0.5, 0.6)], CALIBRATION)
    assert confidence(calibration, score_at_confidence(calibration, wanted)) == pytest.approx(
        wanted, rel=1e-4
    )


def test_the_ends_of_confidence():
    calibration = np.array([(-1, 1e-6, -3, 1)], CALIBRATION)
    assert (score_at_confidence(calibration, 0)[0], score_at_confidence(calibration, 1)[0]) == (
        -np.inf,
        np.inf,
    )
    assert confidence(calibration, np.array([-1e9, 1e9])) == pytest.approx([0, 1])


RING_AND_CROSS = [[made.template("ring")], [made.template("cross")]]


@pytest.fixture
def calibrate_on(monkeypatch):
    """Calibrates on other pictures than the shipped background, such as ones that are quick for the twin."""

    def calibrated(models, pictures):
        scenes = [Scene(build_pyramid(picture, 5)) for picture in pictures]
        monkeypatch.setattr(background, "_backgrounds", lambda: scenes)
        return calibrate(models, 0.05)

    return calibrated


def noise(*counts):
    return np.random.default_rng(0).integers(0, 256, (*counts, 96, 96, 3), np.uint8)


def false_alarm_rates(pictures, models, calibration):
    """What exhaustive search finds in a picture, for each model, where one false alarm is promised."""
    thresholds = score_at_rate(calibration, 1)
    found = np.concatenate([detect(picture, [ExactProposer(models)], thresholds, 5) for picture in pictures])
    return np.bincount(found["model"], minlength=models.size) / len(pictures)


def test_the_tail_is_the_one_that_fits_the_twin_s_false_alarms(calibrate_on):
    pictures = noise(8)
    calibration = calibrate_on(quantise(RING_AND_CROSS), pictures)
    levels, low = (
        [plain_levels(build_pyramid(picture, 5)) for picture in pictures],
        score_at_rate(calibration, 6),
    )
    by_picture = [naive.detect(features, (96, 96), RING_AND_CROSS, low, 5) for features in levels]
    for model, once_a_frame in enumerate(score_at_rate(calibration, 1)):
        tail = np.sort(np.concatenate([found[model][0] for found in by_picture]))[-21:]
        fitted = scipy.stats.expon(*scipy.stats.expon.fit(tail))
        # Calibration searches with `sketch`, which can miss a false alarm but never adds one.
        assert 0.95 < len(tail) / 8 * fitted.sf(once_a_frame) < 1.5


def test_the_fit_predicts_false_alarms_on_other_background(calibrate_on):
    """One fit to 21 scores has a standard error of 22%, so several are averaged."""
    models = quantise(RING_AND_CROSS)
    rates = [
        false_alarm_rates(held_out, models, calibrate_on(models, fitted))
        for fitted, held_out in noise(8, 2, 8)
    ]
    assert all(0.9 < rate < 1.6 for rate in np.mean(rates, axis=0))


def test_each_model_is_calibrated_on_its_own_to_the_shipped_background():
    models = quantise(RING_AND_CROSS)
    calibration = calibrate(models, 0.05)
    assert calibration[1] == calibrate(quantise(RING_AND_CROSS[1:]), 0.05)[0]
    assert all(0.9 < rate < 1.6 for rate in false_alarm_rates([*map(clutter, range(8))], models, calibration))


def test_a_model_is_flagged_if_background_scores_as_its_examples_do():
    ring = made.template("ring")
    constant = replace(ring, root=ring.root * 0, parts=ring.parts * 0)
    sound, flat = calibrate(quantise([[ring], [constant]]), 0.05)
    assert (diagnose(sound, np.ones(5)), diagnose(sound, np.empty(0))) == (None, None)
    assert diagnose(sound, np.zeros(5)) == diagnose(flat, np.empty(0)) == FIRES_ON_EVERYTHING


def test_odds_are_fitted_to_held_out_detections_and_carried_to_the_prior():
    rng, default = np.random.default_rng(0), np.array((0, 1, -4, 1), CALIBRATION)
    rarities, many = rng.uniform(-1, 6, 5000), 10**9
    right = rng.uniform(size=5000) < 1 / (1 + np.exp(2 - 0.7 * rarities))
    assert fit_odds(default, rarities, right, many, 1) == pytest.approx((-2, 0.7), abs=0.2)
    assert fit_odds(default, rarities, right, many, 20) == pytest.approx((-2 - np.log(20), 0.7), abs=0.2)
    assert fit_odds(default, rarities[:0], right[:0], many, 20) == pytest.approx((-4, 1))


def test_look_alikes_in_a_class_s_own_pictures_do_not_hide_it():
    rarities = np.append(np.linspace(2, 7, 88), np.full(12, 10))
    right = np.arange(100) >= 88
    log_odds, slope = fit_odds(np.array((0, 1, -5, 1), CALIBRATION), rarities, right, 12, 20)
    assert (log_odds + slope * rarities[right] > np.log(0.3 / 0.7)).all()
    assert log_odds + slope * rarities[0] < np.log(0.3 / 0.7)


def test_a_high_threshold_is_searched_for_from_halfway_down_the_tail():
    calibration = np.array((1, 0.1, -3, 1), CALIBRATION)
    assert proposal_thresholds(calibration, np.array([-np.inf, 0.5, 3, np.inf])).tolist() == [
        -np.inf,
        0.5,
        2,
        np.inf,
    ]
