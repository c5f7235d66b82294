"""Sketches, templates, sparse codes and the shortlist, each beside a plain version."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sightdb.detect.calibration import CALIBRATION
from sightdb.detect.dpm.cells import HYPOTHESIS
from sightdb.detect.dpm.clutter import clutter
from sightdb.detect.dpm.detector import search
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.proposers.sketch.cascade import CascadeBudget, Search, top_k_per_group
from sightdb.detect.dpm.proposers.sketch.features import sketch_picture
from sightdb.detect.dpm.proposers.sketch.proposer import SketchProposer, atom_planes, sketch_models
from sightdb.detect.dpm.proposers.sketch.shortlist import (
    PLACE,
    VoteRow,
    best_places,
    new_shortlists,
    offer,
    restart,
    template_scores,
    vote_count,
)
from sightdb.detect.dpm.proposers.sketch.votes import new_vote_map, vote
from sightdb.detect.dpm.pyramid import build_pyramid
from sightdb.detect.dpm.quantise import quantise
from sightdb.detect.dpm.statistics import statistics
from sightdb.detect.dpm.verify import verify
from sightdb.detect.kernels.channels import MIRRORED_CHANNEL
from tests import made

SEEDS = st.integers(0, 2**32 - 1)


def scene_of(seed, height=70, width=90, per_octave=2):
    return Scene(build_pyramid(clutter(seed % 8)[:height, :width], per_octave))


def votes_on(scene, grid, component, code, gate=-np.inf):
    """The votes on both sides of one grid with a penalty of 8 votes, and whether any may pass the gate."""
    planes, count = scene.once(atom_planes), vote_count(grid, component)
    vote_map = new_vote_map(planes)
    vote_map.votes[:] = 99
    may_pass = vote(planes, code, grid, count, 0.5, gate, vote_map)
    return vote_map.votes[:, :count], may_pass


@pytest.mark.parametrize("side", [0, 1])
def test_a_sketch_cell_is_the_basis_times_its_cells(side):
    scene, known = scene_of(1, 100, 140), statistics()
    pyramid, sketch = scene.pyramid, sketch_picture(scene)

    def cell(level, y, x):
        found = pyramid.cells[pyramid.levels[level]["origin"] + y * pyramid.levels[level]["stride"] + x]
        return found[MIRRORED_CHANNEL if side else slice(None)].astype(int)

    for index, (first, stride, rows, cols) in enumerate(sketch.grids.tolist()):
        for y, x in [(1, 1), (rows, cols), (2, cols - 1), (-3, 2), (2, cols + 3)]:
            source = cols + 1 - x if side else x
            finer = sum(cell(index, 2 * y + dy, 2 * source + dx) for dy, dx in np.ndindex(2, 2)) // 2
            expected = (known.sketch_basis * [cell(index + 2, y, source), finer]).sum(
                axis=(1, 2)
            ) - known.sketch_mean
            actual = sketch.cells[side, first + (y + 5) * stride + x + 5]
            np.testing.assert_allclose(actual, (32 + expected * known.sketch_steps).clip(0, 63), atol=2)


def test_atom_planes_hold_both_sides_in_four_bits_each():
    scene, known = scene_of(2), statistics()
    sketch, planes = scene.once(sketch_picture), atom_planes(scene)
    first, stride, rows, _ = sketch.grids[1].item()
    cells = first + np.arange((rows + 12) * stride)
    for side in (0, 1):
        under = (sketch.cells[side, cells[:, None] + [0, 1, stride, stride + 1]] - 32.0) / known.sketch_steps
        expected = 7.5 + 2.4 * under.reshape(len(cells), -1) @ known.atoms.reshape(len(known.atoms), -1).T
        np.testing.assert_allclose(
            planes[:, cells % 2, cells // 2].T >> 4 * side & 15, expected.clip(0, 15), atol=0.9
        )


@settings(max_examples=16)
@given(SEEDS, st.booleans(), st.sampled_from([-np.inf, 1.0, 2.5, 4.0]))
def test_votes_are_the_sums_of_the_atoms_until_a_block_is_given_up(seed, saturating, gate):
    rng, scene = np.random.default_rng(seed), scene_of(seed)
    (component,) = quantise([[made.random_component(rng, (4, 7))]]).components
    code = rng.integers(0, [[128], [3], [6]], (3, 64)).astype(np.uint8)
    code = np.tile(code[:, :2], 32) if saturating else code
    planes = scene.once(atom_planes)
    needed = np.trunc((gate + 0.5 + np.array([1.5, 0.5, -0.2, -0.8])) * [4, 8, 12, 16] - 8)
    for grid in scene.once(sketch_picture).grids:
        votes, may_pass = votes_on(scene, grid, component, code, gate)
        expected, passed = [], []
        for block in range(0, votes.shape[1], 64):
            corners = grid["first"] + 2 * np.arange(block, block + 64)[:, None]
            cells = corners + code[1].astype(int) * grid["stride"] + code[2]
            both = planes[code[0], cells % 2, cells // 2]
            signed, total = np.stack([both & 15, both >> 4]) * np.tile([1, -1], 32), -8
            for batch, least in zip(np.split(signed, 4, axis=2), needed, strict=True):
                total = (total + batch.sum(axis=2)).clip(-128, 127)
                if total.max() < least:
                    break
            expected.append(total)
            passed.append(total.max() >= least)
        assert np.array_equal(votes, np.hstack(expected)[:, : votes.shape[1]])
        assert may_pass == any(passed)


@given(
    SEEDS,
    st.integers(1, 400),
    st.sampled_from([2, 20, 127]),
    st.sampled_from([-np.inf, 0.0, 15.0, 500.0]),
    st.sampled_from([np.int8, np.uint8, np.uint16]),
)
def test_the_shortlist_has_the_places_with_most_votes(seed, wanted, spread, least_vote, dtype):
    rng, lists, places = np.random.default_rng(seed), new_shortlists(2, wanted), []
    restart(lists, 1, least_vote)
    for grid, side, count in [(2, 0, 0), (1, 0, 28), (1, 1, 64), (0, 0, 700), (0, 1, 130)]:
        values = rng.integers(-spread, spread + 1, 704).astype(dtype)
        gain, offset = int(rng.choice([3, 256, 700])), int(rng.integers(-9000, 9000))
        offer(lists, 1, values, count, VoteRow(grid, side, 1000 * grid, gain, offset))
        votes = np.minimum((gain * values[:count].astype(int) + offset) // 256, 127)
        places += [(grid, side, vote, 1000 * grid + 2 * i) for i, vote in enumerate(votes.tolist())]
    places = [place for place in places if place[2] >= np.clip(least_vote, -127, 127)]
    expected = sorted(places, key=lambda place: -place[2])[:wanted]
    assert sorted(best_places(lists, 1).tolist()) == sorted(expected)


@pytest.mark.parametrize("count", [0, 1, 6, 8])
def test_template_scores_are_plain_products(count):
    rng, sketch = np.random.default_rng(count), scene_of(count).once(sketch_picture)
    (component,) = quantise([[made.random_component(rng, (4, 7))]]).components
    weights, places = rng.integers(-63, 64, (4, 7, 32), np.int8), np.zeros(count, PLACE)
    places["grid"], places["side"] = rng.integers(2, size=(2, count))
    places["cell"] = sketch.grids["first"][places["grid"]] + rng.integers(100, size=count)
    ys, xs = np.indices((4, 7))
    expected = [
        (sketch.cells[side, cell + ys * sketch.grids["stride"][grid] + xs].astype(int) * weights).sum()
        for grid, side, _, cell in places.tolist()
    ]
    assert template_scores(sketch, component, weights.ravel(), places).tolist() == expected


def test_votes_follow_the_template():
    scene, models = scene_of(3, 200, 260), quantise([[made.template("ring")]])
    (templates, codes), sketch = sketch_models(models), scene.once(sketch_picture)
    votes, _ = votes_on(scene, sketch.grids[0], models.components[0], codes[0])
    places = np.zeros(votes.shape, PLACE)
    places["side"], places["cell"] = [[0], [1]], 2 * np.arange(votes.shape[1])
    scores = template_scores(sketch, models.components[0], templates.weights.ravel(), places.ravel())
    assert np.corrcoef(scores, votes.ravel())[0, 1] > 0.8


def test_a_gate_rises_with_rarity_up_to_a_limit_and_falls_with_the_budget():
    models = quantise([[made.template("ring")]] * 4)
    calibration, thresholds = np.array([(0, 1, 0, 1)] * 4, CALIBRATION), np.array([-np.inf, 0, 2, 1e6], "f4")

    def gates(budget, calibration):
        budget = CascadeBudget.of(budget)
        return Search.of(scene_of(0), models, sketch_models(models)[0], thresholds, budget, calibration).gates

    assert (np.diff(gates(1, calibration)) > 0).all()
    assert gates(1, calibration).max() == 4
    assert gates(5, calibration).max() == 0
    assert (gates(1, None) == -np.inf).all()


def test_a_gate_leaves_out_poor_matches_and_keeps_the_object():
    scene = Scene(build_pyramid(np.asarray(made.scene("ring")), 5))
    models, low = quantise([[made.template("ring")]]), np.array([-0.5], np.float32)
    rarely_reached = np.array([(-2, 0.01, 0, 1)], CALIBRATION)
    everything, gated = (
        search(scene, SketchProposer.of(models, CascadeBudget.of(1), calibration), low)
        for calibration in (None, rarely_reached)
    )
    assert gated[0] == everything[0]
    assert len(gated) < len(everything)


@settings(max_examples=8)
@given(SEEDS)
def test_an_estimate_is_close_below_the_exact_score(seed):
    rng = np.random.default_rng(seed)
    scene = scene_of(seed)
    anything = np.full(1, -np.inf, np.float32)
    component = made.random_component(rng)
    models = quantise([[replace(component, deformations=component.deformations + np.array([0.05, 0]))]])
    peaks = SketchProposer.of(models, CascadeBudget.of(1)).propose(scene, anything)
    peaks = peaks[np.argsort(peaks["side"], kind="stable")]
    gaps = verify(scene.pyramid, models, peaks, 0, anything)["score"] - peaks["score"]
    assert gaps.min() > -1e-4
    assert np.median(gaps) < 0.1


def test_a_crowd_is_found_whole_on_the_lowest_default_budget():
    ring = np.asarray(made.scene("ring", (8, 8, 72, 72), (80, 80)))
    scene = Scene(build_pyramid(np.tile(ring, (5, 6, 1)), 5))
    models = quantise([[made.template("ring")]])
    assert (
        len(search(scene, SketchProposer.of(models, CascadeBudget.of(1)), np.array([0.6], np.float32))) == 30
    )


def test_the_best_of_each_owner():
    hypotheses = np.zeros(5, HYPOTHESIS)
    hypotheses["score"] = 1, 5, 3, 2, 4
    assert top_k_per_group(hypotheses["score"], np.array([7, 7, 7, 0, 7]), 2).tolist() == [
        False,
        True,
        False,
        True,
        True,
    ]
