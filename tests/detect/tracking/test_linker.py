"""The linker, on boxes whose objects are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sightdb.detect.tracking.linker import Linker, View

RED, BLUE = (200, 40, 40), (40, 40, 200)


def linked(frames, step_s=0.5, shift=(0, 0), colours=None):
    """Each frame maps names to (x, y), or (x, y, confidence). Return each track's names, joined."""
    linker, chains = Linker(), []
    for number, objects in enumerate(frames):
        places = np.array([(*place, 0.9)[:3] for place in objects.values()]).reshape(-1, 3)
        boxes, thumbnail = np.hstack([places[:, :2], places[:, :2] + 0.1]).clip(0, 1), None
        if colours:
            thumbnail = np.full((100, 100, 3), 128, np.uint8)
            for name, (x0, y0, x1, y1) in zip(objects, (100 * boxes).astype(int), strict=True):
                thumbnail[y0:y1, x0:x1] = colours[name]
        chains += linker.step(
            View(number * step_s, np.array(shift), thumbnail), boxes, places[:, 2], [*objects]
        )
    return sorted("".join(chain.members) for chain in chains + linker.finish())


def test_objects_that_move_further_than_their_length_cross_without_swapping():
    frames = [{"a": (0.05 + 0.15 * n, 0.4), "b": (0.85 - 0.15 * n, 0.42)} for n in range(6)]
    assert linked(frames) == ["aaaaaa", "bbbbbb"]


def test_colours_tell_objects_apart_that_meet_and_turn_back():
    gaps = [0.3, 0.2, 0.1, 0.05, 0.1, 0.2]
    frames = [{"a": (0.45 - gap, 0.4), "b": (0.45 + gap, 0.4)} for gap in gaps[:4] + gaps[1::-1]]
    assert linked(frames, colours={"a": RED, "b": BLUE}) == ["aaaaaa", "bbbbbb"]
    assert linked(frames) != ["aaaaaa", "bbbbbb"]


def test_a_pan_carries_a_row_of_like_objects_along():
    frames = [{name: (0.1 + 0.15 * (n + place), 0.4) for place, name in enumerate("abc")} for n in range(3)]
    assert linked(frames, shift=(0.15, 0)) == ["aaa", "bbb", "ccc"]
    assert linked(frames) != ["aaa", "bbb", "ccc"]


@pytest.mark.parametrize(
    ("step_s", "misses", "expected"), [(0.5, 4, ["aaaa"]), (0.5, 8, ["aa", "aa"]), (120, 1, ["aaaa"])]
)
def test_a_still_object_outlasts_a_few_misses_however_far_apart_the_frames_are(step_s, misses, expected):
    seen = [{"a": (0.4, 0.4)}, {"a": (0.405, 0.4)}]
    assert linked(seen + [{}] * misses + seen, step_s) == expected


def test_what_comes_in_where_another_left_is_new():
    leaving = [{"a": (x, 0.4)} for x in (0.61, 0.72, 0.83, 0.94)]
    assert linked([*leaving, {}, {}, {"b": (0.94, 0.4)}, {"b": (0.83, 0.4)}]) == ["aaaa", "bb"]


def test_a_weak_detection_continues_a_track_only_where_it_fits():
    frames = [{"a": (0.1 + 0.1 * n, 0.4)} for n in range(3)]
    assert linked([*frames, {"a": (0.4, 0.4, 0.05)}]) == ["aaaa"]
    assert linked([*frames, {"a": (0.4, 0.62, 0.9)}]) == ["aaaa"]
    assert linked([*frames, {"x": (0.4, 0.62, 0.05)}]) == ["aaa", "x"]


@given(st.integers(0, 2**32), st.sampled_from([0.001, 0.4, 1e6]))
def test_each_detection_is_in_one_track_and_no_track_has_two_of_a_frame(seed, step_s):
    rng, linker, chains, given_members = np.random.default_rng(seed), Linker(), [], []
    for number in range(12):
        corners = rng.choice([0, 0.3, 0.5, 0.999], (rng.integers(5), 2))
        boxes = np.hstack([corners, corners + rng.choice([1e-4, 0.2, 1], corners.shape)]).clip(0, 1)
        thumbnail = (
            rng.integers(0, 256, (*rng.integers(1, 9, 2), 3), np.uint8) if rng.random() < 0.8 else None
        )
        members = [(number, index) for index in range(len(boxes))]
        view = View(number * step_s, rng.normal(0, 0.1, 2), thumbnail)
        with np.errstate(all="raise", under="ignore"):
            chains += linker.step(view, boxes, rng.uniform(0.02, 1, len(boxes)), members)
        given_members += members
    chains += linker.finish()
    assert sorted(member for chain in chains for member in chain.members) == given_members
    assert all((np.diff([number for number, _ in chain.members]) > 0).all() for chain in chains)
