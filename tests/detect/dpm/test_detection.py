import csv
import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sightdb.detect.dpm.boxes import refined_boxes
from sightdb.detect.dpm.cells import HYPOTHESIS
from sightdb.detect.dpm.detector import detect, detect_in
from sightdb.detect.dpm.model import FEATURE_GAINS
from sightdb.detect.dpm.proposers.exact import ExactProposer
from sightdb.detect.dpm.proposers.interface import Scene
from sightdb.detect.dpm.proposers.sketch.cascade import CascadeBudget
from sightdb.detect.dpm.proposers.sketch.proposer import SketchProposer, sketch_models
from sightdb.detect.dpm.proposers.wta.proposer import WtaProposer, hash_parts
from sightdb.detect.dpm.pyramid import build_pyramid
from sightdb.detect.dpm.quantise import quantise
from sightdb.detect.dpm.verify import verify
from sightdb.detect.geometry import iou
from sightdb.detect.nms import enclosing_duplicates, nms
from sightdb.detect.settings import WtaSettings
from sightdb.indexer.formats.voc5 import read_model
from sightdb.indexer.media.pictures import read_picture
from tests import made, naive

BUDGET = CascadeBudget.of(5)


def wta(models, **choices):
    hashing = WtaSettings(**choices)
    return WtaProposer(models, sketch_models(models)[0], hash_parts(models, hashing), hashing, BUDGET)


def sketch(models):
    return SketchProposer.of(models, BUDGET)


def as_quantised(component):
    """The component with the weights that kernels see, to be used on integer features."""
    stored = quantise([[component]])
    parts = (stored.part_weights * stored.parts["scale"][:, None]).reshape(-1, 6, 6, 32).astype(float)
    root = None if component.root is None else stored.root_weights.reshape(component.root.shape).astype(float)
    root = None if root is None else root * stored.components["root_scale"][0] * FEATURE_GAINS
    return replace(component, parts=parts * FEATURE_GAINS, root=root)


def plain_levels(pyramid):
    return [
        (
            cell_px,
            pyramid.cells[origin + np.arange(1, rows + 1)[:, None] * stride + np.arange(1, cols + 1)]
            / FEATURE_GAINS.astype(float),
        )
        for origin, stride, rows, cols, cell_px in pyramid.levels.tolist()
    ]


def odd_models(rng):
    return [
        [made.random_component(rng), made.random_component(rng, mirrored=False)],
        [made.random_component(rng, root=False)],
        [made.random_component(rng, parts=0, shape=(1, 2)), made.random_component(rng, shape=(3, 24))],
    ]


@given(st.integers(0, 2**32 - 1), st.integers(40, 110), st.integers(40, 110), st.integers(1, 3))
def test_scores_and_boxes_match_the_twin(seed, height, width, per_octave):
    rng = np.random.default_rng(seed)
    picture = rng.integers(0, 256, (height, width, 3), np.uint8)
    floats = odd_models(rng)
    pyramid, everything = build_pyramid(picture, per_octave), np.full(3, -np.inf)
    found = detect(picture, [ExactProposer(quantise(floats))], everything, per_octave)
    rounded = [[as_quantised(component) for component in model] for model in floats]
    expected = naive.detect(plain_levels(pyramid), (width, height), rounded, everything, per_octave)
    for model, (scores, boxes) in enumerate(expected):
        detections = found[found["model"] == model]
        np.testing.assert_allclose(detections["score"][:50], scores[:50], atol=1e-4)
        for score, box in zip(scores[:50], boxes, strict=False):
            tied = detections[np.abs(detections["score"] - score) < 1e-4]  # These may come in any order.
            assert np.abs(tied["box"] - box).max(axis=1).min() < 1e-3


def twin_score_maps(pyramid, floats):
    """The twin's scores, by (component, side, level)."""
    sides = {
        (index, side): as_quantised(component).mirror_image() if side else as_quantised(component)
        for index, component in enumerate(itertools.chain(*floats))
        for side in range(1 + component.mirrored)
    }
    features, octave, maps = [features for _, features in plain_levels(pyramid)], pyramid.per_octave, {}
    for level in range(octave, len(features)):
        scores = naive.score_maps(
            features[level], features[level - octave], sides.values(), level < 2 * octave
        )
        maps |= {(*key, level): score_map for key, score_map in zip(sides, scores, strict=True)}
    return maps


@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1))
def test_the_places_around_any_proposal_get_the_twin_s_scores(seed):
    rng = np.random.default_rng(seed)
    floats, everything = odd_models(rng), np.full(3, -np.inf, np.float32)
    models, pyramid = quantise(floats), build_pyramid(rng.integers(0, 256, (90, 70, 3), np.uint8), 2)
    maps, first = twin_score_maps(pyramid, floats), 1 - naive.OVERHANG

    def twin_scores(hypotheses, reach):
        expected = {}
        for component, side, level, y, x, _ in hypotheses.tolist():
            scores = maps[component, side, level]
            for dy, dx in itertools.product(range(-reach, reach + 1), repeat=2):
                row, col = y + dy - first, x + dx - first
                if 0 <= row < scores.shape[0] and 0 <= col < scores.shape[1]:
                    expected[component, side, level, y + dy, x + dx] = scores[row, col]
        return pytest.approx(expected, abs=1e-4)

    def by_place(records):
        return {record[:5]: record[5] for record in records[[*HYPOTHESIS.names]].tolist()}

    for proposer in (ExactProposer(models), wta(models, m=20), sketch(models)):
        hypotheses, reach = proposer.propose(Scene(pyramid), everything), proposer.reach_cells
        verified = by_place(verify(pyramid, models, hypotheses, reach, everything))
        assert verified
        assert verified == twin_scores(hypotheses, reach)
        if isinstance(proposer, ExactProposer):
            assert by_place(hypotheses) == verified


def test_boxes_follow_the_parts_and_mirror_with_them():
    rng = np.random.default_rng(3)
    plain = made.random_component(rng, (5, 7), 4, mirrored=False)
    pulled = replace(plain, edges_cells=np.array([1, 0.5, -0.25, 0]), pulls=rng.normal(0, 0.05, (4, 2, 4)))
    pyramid = build_pyramid(rng.integers(0, 256, (120, 160, 3), np.uint8), 1)
    anything = np.full(1, -np.inf, "f4")

    def placed(component, side):
        models = quantise([[replace(component, mirrored=True)]])
        place = verify(pyramid, models, np.array([(0, side, 1, 4, 6, 0)], HYPOTHESIS), 0, anything)
        return place["moves"][0, :4], refined_boxes(pyramid, models, place)[0]

    moves, box = placed(pulled, 0)
    assert moves.any()
    assert placed(plain, 0)[1].tolist() == [48, 32, 104, 72]
    shifts = pulled.edges_cells + (moves[:, :, None] * pulled.pulls).sum(axis=(0, 1))
    np.testing.assert_allclose(box, [48, 32, 104, 72] + 8 * shifts, atol=1e-3)
    np.testing.assert_allclose(placed(pulled.mirror_image(), 1)[1], box, atol=1e-3)


@pytest.fixture(params=["exact", "sketch", "wta"])
def propose(request):
    return {"exact": ExactProposer, "sketch": sketch, "wta": wta}[request.param]


@pytest.mark.parametrize(("box", "size"), [((30, 20, 158, 148), (220, 170)), ((0, 0, 96, 96), (96, 96))])
def test_a_shape_is_found_even_if_it_touches_every_edge(propose, box, size):
    models = quantise([[made.template("cross")], [made.template("ring")]])
    found = detect(np.asarray(made.scene("ring", box, size)), [propose(models)], np.full(2, 0.4), 5)
    assert found["model"].tolist() == [1]
    assert iou(found["box"], np.array([box])) > 0.75


def test_a_model_s_detections_do_not_depend_on_its_company(propose):
    rng, picture = np.random.default_rng(1), np.asarray(made.scene("ring"))
    floats = [[made.template("ring")], *odd_models(rng)]
    alone = detect(picture, [propose(quantise(floats[:1]))], np.array([0.1]), 5)
    segments = [propose(quantise(floats[1:2])), propose(quantise([floats[2], floats[0], floats[3]]))]
    together = detect(picture, segments, np.array([0, np.inf, 0.1, 0]), 5)
    assert 1 not in together["model"]
    assert len(alone) > 1
    assert np.array_equal(together[together["model"] == 2][["score", "box"]], alone[["score", "box"]])


def test_threads_share_a_picture_and_change_nothing(propose):
    rng, picture = np.random.default_rng(2), np.asarray(made.scene("ring"))
    segments = [propose(quantise([model])) for model in odd_models(rng)]
    thresholds = np.zeros(3)
    with ThreadPoolExecutor(3) as threads:
        found = detect_in(Scene(build_pyramid(picture, 5)), segments, thresholds, threads.map)
    assert {*found["model"].tolist()} == {0, 1, 2}
    assert np.array_equal(found, detect(picture, segments, thresholds, 5))


def test_a_model_with_no_parts_is_found(propose):
    rigid = replace(
        made.template("ring"),
        parts=np.empty((0, 6, 6, 32)),
        anchors_cells=np.empty((0, 2), int),
        deformations=np.empty((0, 2, 2)),
    )
    found = detect(np.asarray(made.scene("ring")), [propose(quantise([[rigid]]))], np.array([0.4]), 5)
    assert found["box"].tolist() == [list(made.BOX)]


def test_a_tiny_picture_gives_nothing(propose):
    proposer = propose(quantise([[made.template("ring")]]))
    assert len(detect(np.zeros((5, 9, 3), np.uint8), [proposer], np.array([-np.inf]), 5)) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"anchors_cells": np.full((4, 2), 11)}, "anchored outside"),
        ({"bias": (np.nan, 0)}, "not finite"),
        ({"shape_cells": (8, 9)}, "differs in size"),
        ({"shape_cells": (8, 49)}, "1 to 48 cells"),
    ],
)
def test_unsafe_models_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        quantise([[replace(made.template("ring"), **change)]])


def test_the_reference_detections_are_found(shared):
    names = ["bicycle", "car", "person"]
    models = quantise(
        [read_model(shared / "reference" / "models" / f"{name}_final.mat")[1] for name in names]
    )
    with (shared / "reference" / "voc5_detections.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if float(row["score"]) > -0.5]
    found = {}
    for photo in {row["image"] for row in rows}:
        pixels = read_picture(shared / "voc2007" / "JPEGImages" / f"{photo}.jpg", 10**6).pixels
        found[photo] = detect(pixels, [ExactProposer(models)], np.full(3, -0.6), 10)
    assert len(rows) == 20
    for row in rows:
        detections = found[row["image"]][found[row["image"]]["model"] == names.index(row["class"])]
        box = np.array([[float(row[edge]) for edge in ("x1", "y1", "x2", "y2")]]) - [1, 1, 0, 0]
        overlap = iou(box, detections["box"])[0]
        assert overlap.max() >= 0.8
        assert detections["score"][overlap.argmax()] == pytest.approx(float(row["score"]), abs=0.1)


def test_each_rule_of_suppression():
    boxes = np.array([[10, 10, 20, 20], [8, 8, 28, 28], [12, 12, 16, 16], [11, 10, 21, 20]], np.float32)
    kept = [nms(np.zeros(4, np.int32), boxes, rule).tolist() for rule in range(2)]
    assert kept == [[0, 1], [0, 1, 2]]
    for sure, model, flagged in [(1, [0, 0, 0, 0], [1, 3]), (0, [0, 0, 0, 0], []), (4, [0, 1, 1, 1], [3])]:
        flags = enclosing_duplicates(np.array(model, np.int32), boxes, np.arange(4) < sure)
        assert np.flatnonzero(flags).tolist() == flagged
