"""Average precision and confidence."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sightdb.detect.background import calibrate
from sightdb.detect.calibration import CALIBRATION, PRIOR, confidence, default_floor, score_for
from sightdb.detect.clutter import clutter
from sightdb.detect.detector import detect
from sightdb.detect.exact import ExactProposer
from sightdb.detect.precision import IGNORED, RIGHT, WRONG, average_precision, judge
from sightdb.detect.quantise import quantise
from tests import made


def test_duplicates_are_wrong_and_difficult_objects_are_ignored():
    truths = np.array([[0, 0, 10, 10], [20, 0, 30, 10]])
    boxes = np.array([[0, 0, 10, 4.9], [0, 0, 10, 5], [0, 0, 10, 10], [20, 0, 30, 10], [21, 0, 30, 10]])
    assert judge(boxes, truths, np.array([False, True])).tolist() == [WRONG, RIGHT, WRONG, IGNORED, IGNORED]
    assert judge(boxes, truths[:0], np.empty(0, bool)).tolist() == [WRONG] * 5


def test_a_worked_example():
    # Precision is 1 up to a recall of 1/4, and 2/3 up to 2/4.
    eleven, every = average_precision(np.array([1, 4, 2, 3]), np.array([RIGHT, RIGHT, WRONG, IGNORED]), 4)
    assert (eleven, every) == pytest.approx(((3 + 3 * 2 / 3) / 11, (1 + 2 / 3) / 4))


@given(st.lists(st.sampled_from([RIGHT, WRONG, IGNORED]), max_size=30), st.integers(1, 10))
def test_average_precision_follows_its_definition(verdicts, missed):
    objects, counted = verdicts.count(RIGHT) + missed, [v for v in verdicts if v != IGNORED]
    curve = [(counted[:n].count(RIGHT), counted[:n].count(RIGHT) / n) for n in range(1, len(counted) + 1)]

    def best(found):
        return max((precision for right, precision in curve if right >= found), default=0)

    expected = (
        np.mean([best(t * objects / 10) for t in range(11)]),
        np.mean([best(n + 1) for n in range(objects)]),
    )
    assert average_precision(-np.arange(len(verdicts)), np.array(verdicts), objects) == pytest.approx(
        expected
    )


@given(st.floats(0.001, 0.999))
def test_confidence_and_score_are_inverses(wanted):
    calibration = np.array([(-1, 0.02, 0.05), (3, 2, 0.5)], CALIBRATION)
    assert confidence(calibration, score_for(calibration, wanted)) == pytest.approx(wanted, rel=1e-4)


def test_the_ends_of_confidence():
    calibration = np.array([(-1, 1e-6, 0.05)], CALIBRATION)
    assert (score_for(calibration, 0)[0], score_for(calibration, 1)[0]) == (-np.inf, np.inf)
    assert confidence(calibration, np.array([-1e9, 1e9])) == pytest.approx([0, 1])


def test_classes_share_one_budget_of_false_alarms():
    totals = [classes * PRIOR * (1 / default_floor(classes) - 1) for classes in (1, 20, 100_000)]
    assert totals == pytest.approx([4, 40, 40])


def test_the_fit_predicts_false_alarms_on_other_background():
    floats = [[made.template("ring")], [made.template("cross")]]
    models = quantise(floats)
    calibration = calibrate(models)
    assert calibration[1] == calibrate(quantise(floats[1:]))[0]
    three_a_frame = score_for(calibration, PRIOR / (PRIOR + 3))
    counts = [
        len(detect(clutter(seed), [ExactProposer(models)], three_a_frame, 5)) for seed in range(100, 104)
    ]
    assert 3 <= np.mean(counts) <= 12
