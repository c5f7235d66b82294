import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import correlate1d

from sightdb import SightdbError, WtaSettings
from sightdb.detect.buckets import build_buckets, match
from sightdb.detect.geometry import mirror
from sightdb.detect.hashing import contestants, hash_band
from sightdb.detect.pyramid import build_pyramid
from sightdb.detect.quantise import quantise
from sightdb.detect.votes import WINDOW, Shortlist, cast, empty_ballot
from tests import made, naive

seeds = st.integers(0, 2**32 - 1)


def test_the_example_in_the_paper():
    window, keys = np.array([30, 70, 20, 50], np.uint8), np.empty(1, np.uint32)
    # Its permutations [1, 4, 3] and [2, 1, 4] have winners 2 and 1; here they count from 0 and have k = 4.
    hash_band(window, np.array([[0, 3, 2, 2], [1, 0, 3, 3]]), keys)
    assert divmod(keys[0], 4) == (1, 0)


def test_permutations_never_change():
    """Stored buckets were built with them; a change needs a new `bank.FORMAT`."""
    drawn = contestants(16, 3, 160)
    assert all(len(set(places)) == 16 for places in drawn.reshape(-1, 16))
    assert hashlib.sha256(drawn.astype("<i8").tobytes()).hexdigest()[:16] == "42b1335347e2b377"


@given(
    seeds,
    st.sampled_from([(2, 1), (4, 4), (16, 2), (16, 4), (64, 1)]),
    st.integers(1, 3),
    st.integers(1, 150),
)
def test_buckets_count_the_bands_that_agree(seed, k_and_w, matches, count):
    rng, settings = np.random.default_rng(seed), WtaSettings(*k_and_w, m=12, matches=matches)
    models = quantise(
        [[made.random_component(rng, parts=3), made.random_component(rng, parts=2, mirrored=False)]]
    )
    blurred = models.part_weights.reshape(-1, 6, 6, 32).astype(int)
    for axis in (1, 2):
        blurred = correlate1d(blurred, [1, 2, 1], axis, mode="nearest")
    blurred = (blurred + 4) // 8
    sides = np.stack([blurred, mirror(blurred)], axis=1).reshape(10, -1)
    # Coarse copies of the filters agree with them often, and have many ties.
    windows = ((sides[rng.integers(0, 10, count)] + 128 + rng.integers(0, 4, (count, 1152))) // 4).astype(
        np.uint8
    )
    wanted, places = rng.random(10) < 0.8, contestants(settings.k, settings.w, settings.m)

    pairs = match(
        build_buckets(models, settings), windows.T.ravel().copy(), places * count, count, wanted, matches
    )

    agree = (
        (naive.wta_keys(windows, places)[:, None] == naive.wta_keys(sides, places)).all(axis=3).sum(axis=2)
    )
    searched = wanted & np.array([1, 1, 1, 1, 1, 1, 1, 0, 1, 0], bool)
    assert sorted(pairs.tolist()) == np.argwhere((agree >= matches) & searched).tolist()


@given(seeds, st.sampled_from([0, 1]))
def test_each_part_gives_a_root_its_best_vote(seed, side):
    rng = np.random.default_rng(seed)
    component = made.random_component(rng, parts=2)
    models, pyramid = quantise([[component]]), build_pyramid(rng.integers(0, 256, (45, 50, 3), np.uint8), 1)
    hits = np.zeros((4, 12), WINDOW)
    hits["y"], hits["x"] = rng.integers(-1, 8, (2, 4, 12))
    ballot = empty_ballot(pyramid)

    places, _ = cast(
        pyramid, models, models.components[0], side, Shortlist(hits.ravel(), np.arange(5) * 12), ballot
    )

    seen, (origin, stride, *_) = component.mirror_image() if side else component, pyramid.levels[0].item()
    expected = np.zeros((len(ballot.total) // ballot.cols[1], ballot.cols[1]))
    for p, own in enumerate(hits[side::2]):
        weights = models.part_weights[p].reshape(6, 6, 32) * models.parts["scale"][p]
        cells = (
            (origin + own["y"] * stride + own["x"])[:, None, None]
            + np.arange(6)[:, None] * stride
            + np.arange(6)
        )
        scores = (pyramid.cells[cells] * (mirror(weights) if side else weights)).sum(axis=(1, 2, 3))
        gains = scores - scores.mean() - 0.7 * scores.std()
        for y, x in np.ndindex(*np.subtract(expected.shape, seen.shape_cells) + 1):
            moves = (
                np.stack([own["y"], own["x"]], axis=1) - 2 * np.array([y - 5, x - 5]) - seen.anchors_cells[p]
            )
            costs = seen.deformations[p, :, 0] * moves**2 + seen.deformations[p, :, 1] * moves
            expected[y, x] += (gains - costs.sum(axis=1))[
                (abs(moves) <= 4).all(axis=1) & (gains > costs[:, 0].clip(0))
            ].max(initial=0)
    np.testing.assert_allclose(ballot.total, expected.ravel(), atol=1e-5)
    assert sorted(places) == np.flatnonzero(ballot.total).tolist()


@pytest.mark.parametrize(
    "choices", [{"k": 3}, {"k": 64, "w": 4}, {"m": 0}, {"m": 2, "matches": 3}, {"step": 3}]
)
def test_impossible_settings_are_refused(choices):
    with pytest.raises(SightdbError, match="must be"):
        WtaSettings(**choices)
