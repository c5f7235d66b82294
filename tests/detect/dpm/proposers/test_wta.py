import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sightdb import SightdbError, WtaSettings
from sightdb.detect.dpm.clutter import clutter
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.proposers.sketch.features import atom_filters, responses, sketch_picture
from sightdb.detect.dpm.proposers.wta import proposer as wta
from sightdb.detect.dpm.proposers.wta.buckets import LEFT_OUT, Buckets, join
from sightdb.detect.dpm.proposers.wta.hashing import hash_band, permutation_heads
from sightdb.detect.dpm.pyramid import build_pyramid
from sightdb.detect.dpm.quantise import quantise
from tests import made, naive

seeds = st.integers(0, 2**32 - 1)


def test_the_example_in_the_paper():
    window, keys = np.array([30, 70, 20, 50], np.uint8), np.empty(1, np.uint32)
    # Its permutations [1, 4, 3] and [2, 1, 4] have winners 2 and 1; here they count from 0 and have k = 4.
    hash_band(window, np.array([[0, 3, 2, 2], [1, 0, 3, 3]]), keys, keys.copy())
    assert divmod(keys[0], 4) == (1, 0)


def test_permutations_never_change():
    """Stored buckets were built with them; a change needs a new `bank.FORMAT`."""
    drawn = permutation_heads(512, 16, 3, 160)
    assert all(len(set(places)) == 16 for places in drawn.reshape(-1, 16))
    assert hashlib.sha256(drawn.astype("<i8").tobytes()).hexdigest()[:16] == "87a7c6a761f2a823"


def keys_of(buckets, bands, members):
    """What `Buckets.of` was given."""
    keys = np.full((bands, members), LEFT_OUT)
    bits = np.unpackbits(buckets.occupied.view(np.uint8), bitorder="little").reshape(bands, -1)
    for bucket, (band, key) in enumerate(np.argwhere(bits)):
        keys[band, buckets.members[buckets.starts[bucket] : buckets.starts[bucket + 1]]] = key
    return keys


@given(seeds, st.sampled_from([(2, 1), (4, 4), (16, 2), (64, 1)]), st.integers(1, 150))
def test_keys_are_the_first_winners(seed, k_and_w, count):
    vectors = np.random.default_rng(seed).integers(0, 6, (count, 128), np.uint8)  # With many ties.
    (places,) = permutation_heads(128, *k_and_w, 1)
    keys, strengths = np.empty((2, count), np.uint32)
    hash_band(vectors.T.ravel(), places * count, keys, strengths)
    digits = naive.wta_keys(vectors, places[None])[:, 0]
    assert np.array_equal(keys, digits @ k_and_w[0] ** np.arange(k_and_w[1])[::-1])
    assert np.array_equal(strengths, vectors[:, places].max(axis=2).sum(axis=1))


@given(seeds, st.sampled_from([2, 64, 200]), st.integers(1, 30))
def test_a_join_finds_the_bands_that_agree(seed, key_count, most_windows):
    rng = np.random.default_rng(seed)
    parts, windows = (rng.integers(0, key_count, (5, count), np.uint32) for count in (9, 50))
    parts[rng.random(parts.shape) < 0.3] = LEFT_OUT
    table = Buckets.of(windows, key_count, np.arange(50))
    spans = np.empty((9, 5, 2), "u4")
    counts = np.empty(9, "i4")
    join(Buckets.of(parts, key_count, np.arange(9)), table, most_windows, spans, counts)
    agree = parts[:, :, None] == windows[:, None]
    expected = (agree & (agree.sum(axis=2, keepdims=True) <= most_windows)).sum(axis=0)
    for part, count in enumerate(counts):
        found = [member for begin, end in spans[part, :count] for member in table.members[begin:end]]
        assert np.bincount(found, minlength=50).tolist() == expected[part].tolist()


@pytest.mark.parametrize("entries", [3, 100])
def test_each_match_is_a_vote_for_the_part_s_root(entries):
    rng, settings = np.random.default_rng(entries), WtaSettings(4, 2, 12, entries)
    models = quantise([[made.random_component(rng, (5, 6), parts=3)]])
    scene = Scene(build_pyramid(clutter(1)[:90, :110], 1))
    buckets = wta.hash_parts(models, settings)
    hashed = wta.hash_windows(scene, settings)
    firsts, corners = wta.voter_layout(models)
    voters = wta.Voters(firsts, corners, np.empty((3, 12, 2), np.uint32), np.empty(3, np.int32))
    join(buckets, hashed.buckets, 10**6, voters.spans, voters.counts)
    tally = np.empty(hashed.first_rows[-1] * hashed.stride, np.uint16)
    wta.count_matches(hashed, voters, 0, tally)

    part_keys, sketch = keys_of(buckets, 12, 3), scene.once(sketch_picture)
    assert (part_keys != LEFT_OUT).sum(axis=0).tolist() == [min(entries, 12)] * 3
    planes = responses(sketch, atom_filters(24, 255), 2)
    expected = np.zeros_like(tally)
    for first_row, (side, level) in zip(hashed.first_rows, np.ndindex(2, len(sketch.grids)), strict=False):
        first, stride, rows, cols = sketch.grids[level].item()
        for y, x in np.argwhere(np.ones((rows, cols))) + 5:
            window = planes[side][:, first + y * stride + x + np.array([0, 1, stride, stride + 1])].T.reshape(
                1, -1
            )
            keys = 2 * naive.wta_keys(window, permutation_heads(512, 4, 2, 12))[0] @ [4, 1] + (y + x) % 2
            for (top, left), expected_keys in zip(corners, part_keys.T, strict=True):
                expected[((first_row + y - top) * hashed.stride + x - left) // 2] += (
                    keys == expected_keys
                ).sum()
    assert expected.any()
    assert np.array_equal(tally, expected)


@pytest.mark.parametrize("choices", [{"k": 3}, {"k": 64, "w": 4}, {"m": 0}, {"entries": 0}])
def test_impossible_settings_are_refused(choices):
    with pytest.raises(SightdbError, match="must be"):
        WtaSettings(**choices)


def test_a_picture_too_large_to_hash_is_refused():
    scene = Scene(build_pyramid(np.zeros((1000, 1000, 3), np.uint8), 5))
    with pytest.raises(SightdbError, match="over 2 GB to hash"):
        wta.hash_windows(scene, WtaSettings(m=4000))
