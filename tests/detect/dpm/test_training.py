"""The kernels and solvers behind training, each beside a plain version."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st

from sightdb.detect.dpm.cells import HYPOTHESIS, mirror
from sightdb.detect.dpm.clutter import clutter
from sightdb.detect.dpm.model import FEATURE_GAINS
from sightdb.detect.dpm.proposers.sketch.sparse_code import block_covariance
from sightdb.detect.dpm.pyramid import build_pyramid, feature_levels
from sightdb.detect.dpm.quantise import as_floats, quantise
from sightdb.detect.dpm.statistics import REACH_CELLS, statistics
from sightdb.detect.dpm.training import atoms, dual, layout, lda
from sightdb.detect.dpm.training.bootstrap import bootstrap, first_guess
from sightdb.detect.dpm.training.examples import crop_example, make_view
from sightdb.detect.dpm.training.fit_statistics import fit_statistics
from sightdb.detect.dpm.training.latent import align
from sightdb.detect.dpm.training.patches import Patches, PatchLayout, as_pyramid, cut_patches, mean_sample
from sightdb.detect.dpm.training.quick import initial_model
from sightdb.detect.dpm.verify import verify
from sightdb.detect.geometry import iou
from tests import made

ANY = np.full(1, -np.inf, np.float32)
SEEDS = st.integers(0, 2**32 - 1)


def window(pyramid, level, y, x, rows=6, cols=6):
    origin, stride, *_ = pyramid.levels[level].item()
    return pyramid.cells[origin + (y + np.arange(rows))[:, None] * stride + x + np.arange(cols)]


def test_some_levels_are_the_same_as_those_among_all():
    picture = clutter(0)[:130, :170]
    every = {level: features for level, _, features in feature_levels(picture, 3)}
    some = {level: features for level, _, features in feature_levels(picture, 3, {1, 5, 7})}
    assert some.keys() == {1, 5, 7}
    assert all(np.array_equal(every[level], features) for level, features in some.items())


@given(SEEDS, st.booleans(), st.integers(0, 1))
def test_a_patch_holds_all_that_its_score_needs(seed, root, side):
    rng = np.random.default_rng(seed)
    models = quantise([[replace(made.random_component(rng, root=root), bias=(0, 0))]])
    (component,) = as_floats(models)
    pyramid = build_pyramid(rng.integers(0, 256, (90, 100, 3), np.uint8), 1)
    placed = verify(pyramid, models, np.array([(0, side, 1, *rng.integers(-4, 6, 2), 0)], HYPOTHESIS), 1, ANY)
    patches = cut_patches(pyramid, models, placed)
    weights = np.concatenate(
        [array.reshape(-1, 32) for array in (component.root, component.parts) if array is not None]
    )
    for i, moves in enumerate(patches.moves[:, 0].astype(float)):
        sample = (
            mean_sample(patches.pick(np.s_[i : i + 1]), PatchLayout.of(component)).reshape(-1, 32)
            / FEATURE_GAINS
        )
        bending = (component.deformations[..., 0] * moves**2 + component.deformations[..., 1] * moves).sum()
        assert (weights * sample).sum() - bending == pytest.approx(placed["score"][i], abs=1e-4)
    again = np.array([(0, 0, len(placed) + i, 0, 0, 0) for i in range(len(placed))], HYPOTHESIS)
    assert verify(as_pyramid(patches, component), models, again, 0, ANY)["score"] == pytest.approx(
        placed["score"], abs=1e-5
    )


@settings(max_examples=5)
@given(SEEDS)
def test_the_svm_reaches_the_optimum_with_shared_slack(seed):
    rng, count, cost = np.random.default_rng(seed), 8, 2e-6
    component = made.random_component(rng, (3, 3), 1)
    patches, shape = Patches.blank(count, (3, 3), 1), PatchLayout.of(component)
    patches.cells[:] = rng.integers(0, 64, patches.cells.shape)
    patches.moves[:] = rng.integers(-2, 3, patches.moves.shape)
    patches.duals[:, :2], signs = dual.UNTRIED, np.resize([1.0, -1.0], count)
    centre, free = np.full(shape.weights, 31, np.int8), np.full(6, -np.inf)
    weights = np.concatenate(
        dual.solve(dual.Problem(patches, shape, centre, signs, np.full(count, cost), free), 1, rng)
    )
    for _ in range(40):
        weights = np.concatenate(
            dual.solve(dual.Problem(patches, shape, centre, signs, np.full(count, cost), free), 5, rng)
        )

    def vector(i, slot):
        one = patches.pick(np.s_[i : i + 1])._replace(moves=patches.moves[i : i + 1, slot:].copy())
        moves = patches.moves[i, slot, 0].astype(float)
        bends = np.column_stack([-dual.QUADRATIC_FEATURE * moves**2, -dual.LINEAR_FEATURE * moves]).ravel()
        return signs[i] * np.concatenate([mean_sample(one, shape) - centre, [dual.BIAS_FEATURE, 0], bends])

    vectors = np.array([vector(i, slot) for i in range(count) for slot in range(2)])
    gram = cost * vectors @ vectors.T
    shared = scipy.optimize.LinearConstraint(np.kron(np.eye(count), [1, 1]), 0, 1)
    best = scipy.optimize.minimize(
        lambda a: a @ gram @ a / 2 - a.sum(),
        np.zeros(len(gram)),
        bounds=[(0, 1)] * len(gram),
        constraints=shared,
        tol=1e-10,
    )
    assert vectors @ weights == pytest.approx(gram @ best.x, abs=0.01)


def test_a_discriminant_undoes_the_covariance():
    known = statistics().cell_covariance
    mean = np.random.default_rng(0).normal(0, 0.1, (2, 3, 32)).astype("f4")
    mean[..., -1] = 0
    weights = lda.discriminants(mean[None])[0][0]
    weights[..., -1] = 0
    product = 0.01 * weights
    for y, x, v, u in np.ndindex(2, 3, 2, 3):
        block = known[v - y, u - x + REACH_CELLS - 1] if v >= y else known[y - v, x - u + REACH_CELLS - 1].T
        product[y, x] += block @ weights[v, u]
    assert np.linalg.norm(product - mean) < 0.1 * np.linalg.norm(mean)  # Minor axes are taken as independent.


def test_a_survey_gives_the_moments_of_its_pictures(monkeypatch):
    monkeypatch.setattr(atoms, "_ROUNDS", 1)
    monkeypatch.setattr(atoms, "_TEMPLATES_PER_ROUND", 20)
    pictures = [clutter(seed)[:200, :200] for seed in range(8)]
    fitted, tiles = fit_statistics(pictures), []
    for pyramid in (build_pyramid(picture, 1) for picture in pictures):
        tiles += [
            window(pyramid, i, 1, 1, *level[["rows", "cols"]].item())
            for i, level in enumerate(pyramid.levels[:-1])
        ]
    tiles = [array / FEATURE_GAINS for tile in tiles for array in (tile, mirror(tile))]
    cells = np.concatenate([tile.reshape(-1, 32) for tile in tiles])
    np.testing.assert_allclose(fitted.cell_mean, cells.mean(axis=0), atol=1e-4)
    pairs = sum(
        np.einsum("yxa,yxb->ab", array[:-1, 2:], array[1:, :-2])
        for array in (tile - fitted.cell_mean for tile in tiles)
    )
    np.testing.assert_allclose(fitted.cell_covariance[1, REACH_CELLS - 3], pairs / len(cells), atol=1e-5)
    flat = fitted.atoms.reshape(len(fitted.atoms), -1)
    assert (flat @ block_covariance(fitted.sketch_covariance, 0, 0) * flat).sum(axis=1) == pytest.approx(
        1, abs=0.01
    )
    assert [array.shape for array in fitted] == [array.shape for array in statistics()]


def test_a_plain_background_is_cropped():
    assert iou(first_guess(np.asarray(made.scene("ring")))[None], np.array([made.BOX])) > 0.75
    assert first_guess(clutter(1)).tolist() == [0, 0, 500, 375]


def test_bootstrapping_finds_the_object_in_clutter():
    rng, pictures, truths = np.random.default_rng(0), [], []
    for seed in range(32):
        x, y = rng.integers(0, 40, 2)
        truths.append((x, y, x + 100, y + 100))
        drawn = np.asarray(made.scene("ring", truths[-1], (140, 140), noise=0))
        pictures.append(np.where(drawn < 100, drawn, clutter(4 * seed)[:140, :140] // 2 + 110))
    before, after = (
        iou(boxes, np.array(truths)).diagonal().mean()
        for boxes in (np.array([*map(first_guess, pictures)]), bootstrap(pictures, 32, rng))
    )
    assert after > before + 0.05


def test_an_svm_s_positives_see_no_padding_that_the_picture_lacks():
    rng, box = np.random.default_rng(0), np.array([200.0, 130, 260, 240])
    outlines = layout.outlines(box[None], 1)
    views = [make_view(crop_example(clutter(0), box), outlines, rng, wide=True) for _ in range(6)]
    (component,) = initial_model(outlines, views, 8, root=True)[0]
    component.parts[..., -1] = 10  # It would do anything for padding.
    cells = align([component], views, free=True).components[0].patches.cells
    assert (len(cells), cells[:, 31::32].max()) == (6, 0)
