"""Sketches, templates, sparse codes and the shortlist, each beside a plain version."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sightdb.detect.dpm.cells import HYPOTHESIS
from sightdb.detect.dpm.clutter import clutter
from sightdb.detect.dpm.detector import search
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.proposers.sketch.cascade import CascadeBudget, top_k_per_group
from sightdb.detect.dpm.proposers.sketch.features import GRID, Sketch, sketch_picture
from sightdb.detect.dpm.proposers.sketch.proposer import (
    SketchProposer,
    accumulate_votes,
    atom_planes,
    sketch_models,
)
from sightdb.detect.dpm.proposers.sketch.shortlist import SPAN, shortlist, start_vote_map, template_scores
from sightdb.detect.dpm.pyramid import build_pyramid
from sightdb.detect.dpm.quantise import quantise
from sightdb.detect.dpm.statistics import statistics
from sightdb.detect.dpm.verify import verify
from sightdb.detect.kernels.channels import MIRRORED_CHANNEL
from tests import made

SEEDS = st.integers(0, 2**32 - 1)


def scene_of(seed, height=70, width=90, per_octave=2):
    return Scene(build_pyramid(clutter(seed % 8)[:height, :width], per_octave))


def vote_map(scene, models, code=None):
    """The spans and votes of the first component, with no handicaps."""
    templates, codes = sketch_models(models)
    sketch, planes = scene.once(sketch_picture), scene.once(atom_planes)
    votes = np.zeros((2, planes.shape[2] + 64 * len(sketch.grids)), np.int8)
    spans = start_vote_map(sketch, models.components[0], templates.table[0], 0.0, votes)
    accumulate_votes(
        sketch.grids, spans[None], planes, codes if code is None else code[None], np.arange(1), votes[None]
    )
    return spans, votes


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


@settings(max_examples=8)
@given(SEEDS, st.booleans())
def test_votes_are_the_sums_of_the_atoms(seed, saturating):
    rng, scene = np.random.default_rng(seed), scene_of(seed)
    models = quantise([[made.random_component(rng, (4, 7))]])
    code = rng.integers(0, [[128], [3], [6]], (3, 64)).astype(np.uint8)
    code = np.tile(code[:, :2], 32) if saturating else code
    (spans, votes), planes = vote_map(scene, models, code), scene.once(atom_planes)
    for span, (first, stride, *_) in zip(spans, scene.once(sketch_picture).grids.tolist(), strict=True):
        cells = (
            first
            + 2 * np.arange(span["end"] - span["begin"])[:, None]
            + code[1].astype(int) * stride
            + code[2]
        )
        for side in (0, 1):
            signed = (planes[code[0], cells % 2, cells // 2] >> 4 * side & 15) * np.tile([1, -1], 32)
            total = 0
            for batch in np.split(signed, 4, axis=1):
                total = (total + batch.sum(axis=1)).clip(-128, 127)
            assert np.array_equal(votes[side, span["begin"] : span["end"]], total)


@given(SEEDS, st.integers(1, 400), st.sampled_from([2, 20, 127]), st.booleans())
def test_the_shortlist_has_the_places_with_most_votes(seed, wanted, spread, mirrored):
    rng = np.random.default_rng(seed)
    component = quantise([[made.random_component(rng, mirrored=mirrored)]]).components[0]
    sketch = Sketch(np.zeros((2, 1, 32), np.uint8), np.array([(0, 9, 1, 1), (1000, 9, 1, 1)], GRID), 1)
    spans = np.array([(0, 130, 0), (192, 220, 0)], SPAN)
    votes = rng.integers(-spread, spread + 1, (2, 256), np.int8)
    places = [
        (grid, side, 1000 * grid + 2 * i, int(votes[side, begin + i]))
        for grid, (begin, end, _) in reversed([*enumerate(spans.tolist())])
        for side in range(1 + mirrored)
        for i in range(end - begin)
    ]
    expected = [place[:3] for place in sorted(places, key=lambda place: -place[3])[:wanted]]
    assert sorted(shortlist(sketch, component, spans, votes, wanted).tolist()) == sorted(expected)


def test_votes_follow_the_template():
    scene, models = scene_of(3, 200, 260), quantise([[made.template("ring")]])
    (spans, votes), sketch = vote_map(scene, models), scene.once(sketch_picture)
    places = shortlist(sketch, models.components[0], spans, votes, 10**5)
    scores = template_scores(sketch, models.components[0], sketch_models(models)[0].weights.ravel(), places)
    at = spans["begin"][places["grid"]] + (places["cell"] - sketch.grids["first"][places["grid"]]) // 2
    assert np.corrcoef(scores, votes[places["side"], at])[0, 1] > 0.8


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
