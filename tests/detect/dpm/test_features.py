import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sightdb.detect.dpm import hog
from sightdb.detect.dpm.cells import PADDING_CELLS, mirror
from sightdb.detect.dpm.model import FEATURE_GAINS
from sightdb.detect.dpm.pyramid import build_pyramid, feature_levels
from sightdb.detect.dpm.resize import shrink
from sightdb.detect.kernels.channels import FEATURE_MAX
from tests import made, naive

seeds = st.integers(0, 2**32 - 1)


def planes(picture):
    return np.ascontiguousarray(picture.transpose(2, 0, 1), np.float32)


def features(picture, cell):
    return hog.features(hog.gradients(planes(picture)), cell).transpose(1, 2, 0)


@given(seeds, st.integers(20, 37), st.integers(20, 37), st.sampled_from([4, 8]), st.sampled_from([2, 256]))
def test_hog_matches_its_twin(seed, height, width, cell, greys):
    # With two greys, colours and directions often tie.
    picture = np.random.default_rng(seed).integers(0, greys, (height, width, 3)).astype(float)
    np.testing.assert_allclose(features(picture, cell), naive.hog(picture, cell), atol=1e-5)


def test_mirrored_channels_are_those_of_the_flipped_picture():
    picture = np.random.default_rng(0).uniform(0, 255, (48, 64, 3))
    np.testing.assert_allclose(mirror(features(picture, 8)), features(picture[:, ::-1], 8), atol=1e-5)


@given(seeds, st.integers(5, 30), st.integers(5, 30), st.floats(0.5, 1))
def test_shrinking_averages_areas(seed, height, width, factor):
    picture = np.random.default_rng(seed).integers(0, 256, (3, height, width)).astype(np.float32)
    small = shrink(picture, factor)
    _, rows, cols = small.shape
    assert (rows, cols) == (int(height * factor + 0.5), int(width * factor + 0.5))
    enlarged = picture.astype(float).repeat(rows, axis=1).repeat(cols, axis=2)
    np.testing.assert_allclose(
        small, enlarged.reshape(3, rows, height, cols, width).mean(axis=(2, 4)), atol=3e-3
    )


def test_a_flat_picture_has_no_features_at_any_scale():
    assert all(not level.any() for _, _, level in feature_levels(np.full((97, 131, 3), 253, np.uint8), 7))


@pytest.mark.parametrize("size", [(1, 1), (39, 500), (500, 2)])
def test_a_picture_too_small_for_a_root_has_no_levels(size):
    assert len(build_pyramid(np.zeros((*size, 3), np.uint8), 5).levels) == 0


@pytest.mark.parametrize("size", [(40, 40), (45, 300), (200, 160)])
def test_the_pyramid_holds_rounded_features_inside_padding(size):
    picture = np.asarray(made.scene("ring", (4, 4, 36, 36), size))
    pyramid = build_pyramid(picture, 3)
    assert pyramid.cells.max() == FEATURE_MAX
    for index, cell_px, expected in feature_levels(picture, 3):
        origin, stride, rows, cols, level_px = pyramid.levels[index].item()
        ys, xs = (np.arange(1 - PADDING_CELLS, side + PADDING_CELLS + 1) for side in (rows, cols))
        padded = naive.pad(expected.transpose(1, 2, 0), PADDING_CELLS) * FEATURE_GAINS
        np.testing.assert_allclose(pyramid.cells[origin + ys[:, None] * stride + xs], padded, atol=0.501)
        assert level_px == cell_px == pytest.approx(4 * 2 ** (index / 3))


@pytest.mark.parametrize("photo", ["000001", "000004", "000010"])
def test_features_match_the_reference(shared, photo):
    reference = np.load(shared / "reference" / f"hog_{photo}.npz")
    for cell in (4, 8):
        np.testing.assert_allclose(
            features(reference["image"], cell), reference[f"hog_sbin{cell}"], atol=1e-4, rtol=0
        )
    for name, factor in (("resize_half", 0.5), ("resize_2pow_m0p3", 2**-0.3)):
        small = shrink(planes(reference["image"][:61, :83]), factor)
        np.testing.assert_allclose(small.transpose(1, 2, 0), reference[name], atol=3e-3)
