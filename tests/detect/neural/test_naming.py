"""The naming stage's arithmetic, on made-up frames and with no model."""

import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit, logsumexp

from sightdb.detect.calibration import confidence
from sightdb.detect.geometry import iou
from sightdb.detect.interface import Description
from sightdb.detect.neural import classifiers, kinds, named_search, vocabulary
from sightdb.detect.neural.classifiers import (
    EVERYDAY,
    NAME,
    OTHER_NAME,
    PHRASE,
    REFINED_EVERYDAY,
    SILENT,
    Classifiers,
)
from sightdb.detect.neural.named_frames import NAMED_WINDOWS, UNITS, frame_type
from sightdb.detect.neural.named_search import NamedSegment
from sightdb.detect.neural.padding import fit_interpolation
from sightdb.detect.neural.reference import SHIPPED, Reference
from sightdb.detect.neural.views import baselines, round_embeddings, view_type
from sightdb.detect.neural.weights import fitted
from sightdb.detect.neural.windows import compact
from sightdb.indexer.engines.neural.checkpoints import SIGLIP
from sightdb.indexer.engines.neural.from_words import NAMED_CALIBRATION
from tests.detect.neural.test_classifiers import DIMENSIONS, random_windows

WIDTH = 32


def unit_rows(rng, count, width=WIDTH):
    rows = rng.normal(0, 1, (count, width))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def random_frame(rng):
    frame, views = np.zeros((), frame_type(DIMENSIONS)), np.zeros(3, view_type(WIDTH))
    notes = frame["notes"]
    windows = random_windows(rng, len(notes))
    frame["windows"] = compact(windows._replace(shifts=windows.shifts - 4), np.arange(NAMED_WINDOWS))
    notes["box"] = windows.boxes * UNITS
    notes["entries"] = rng.integers(0, 40, notes["entries"].shape)
    notes["probabilities"] = rng.dirichlet(np.full(7, 0.1), len(notes))[:, :-1] * UNITS
    notes["best"], notes["on_person"] = rng.normal(-2, 1, len(notes)), rng.random(len(notes)) < 0.3
    notes["view_number"] = rng.integers(-1, 3, len(notes))
    views["cells"], views["gain"] = round_embeddings(20 * unit_rows(rng, 3))
    views["reference"], views["everyday"] = rng.normal(4, 1, (2, 3))
    views["window"] = -1, 3, 5
    return frame, views


def plain_scores(frame, views, model, is_thorough):
    """Return one class's log odds in each window, and last in the whole frame."""
    (name,), notes, weights = model.names, frame["notes"], fitted().names
    scores = np.full(len(notes), -np.inf)
    rows = frame["windows"]["cells"].astype(int)
    last = rows[:, 0] // 64 + rows[:, 1] // 64 * 4 + rows[:, 2] // 64 * 16
    features = (np.hstack([*(rows % 64).swapaxes(0, 1), last]) - 32) * frame["windows"]["gain"][
        :, None
    ].astype(float)
    detector = features @ model.weights[0] * model.table["scale"] + frame["windows"]["shift"]
    if name["mode"] in (EVERYDAY, REFINED_EVERYDAY):
        is_member = np.isin(notes["entries"], range(name["first"], name["end"]))
        probabilities = (notes["probabilities"] * is_member).sum(axis=1) / (UNITS + 1)
        with np.errstate(divide="ignore"):
            scores = np.log(probabilities / (1 - probabilities))
        if name["mode"] == REFINED_EVERYDAY:
            scores[:NAMED_WINDOWS] = scores[:NAMED_WINDOWS].clip(-8) + detector
    elif name["mode"] != SILENT:
        logits = views["cells"] @ model.texts[0].astype(float) * views["gain"] * name["scale"]
        verdicts = weights.evidence * (logits - views["reference"])
        if name["mode"] == PHRASE:
            verdicts = fitted().phrases.evidence * (logits - baselines(views))
        verdicts[0] = -np.inf if name["avoids_people"] and notes["on_person"][-1] else verdicts[0]
        margin, view_of = detector - notes["best"][:NAMED_WINDOWS], notes["view_number"][:NAMED_WINDOWS]
        if is_thorough:
            by_window = (
                weights.window_bias + weights.window_detector * detector + weights.window_margin * margin
            )
            everyday = notes["probabilities"][:NAMED_WINDOWS].sum(axis=1) / UNITS
            trust = (1 - 0.85 * everyday) * (0.5 if name["mode"] == PHRASE else 1)
            scores[:NAMED_WINDOWS] = np.where(
                view_of < 0, logit(trust * expit(by_window.clip(max=10))), -np.inf
            )
        for view in {0, *view_of} - {-1}:
            best = np.where((view_of == view) | (view == 0), detector, -np.inf).argmax()
            log_odds = name["prior"] + verdicts[view]
            log_odds += weights.detector * min(detector[best], 1) + weights.margin * min(margin[best], 1)
            place = -1 if view == 0 and detector[best] < named_search.SCENE_SCORE else best
            scores[place] = max(scores[place], log_odds)
    return np.where(notes["on_person"] & name["avoids_people"], -np.inf, scores)


@given(st.integers(0, 2**32))
def test_the_kernel_agrees_with_plain_sums(seed):
    rng, count = np.random.default_rng(seed), 16
    frame, views = random_frame(rng)
    names = np.zeros(count, NAME)
    names["mode"] = rng.choice([REFINED_EVERYDAY, EVERYDAY, OTHER_NAME, PHRASE, SILENT], count)
    names["first"], names["prior"] = rng.integers(0, 30, count), rng.normal(0, 1, count)
    names["end"], names["avoids_people"] = names["first"] + rng.integers(1, 9, count), rng.random(count) < 0.3
    names["prior"] += 8 * (names["mode"] == PHRASE)  # Their baselines are higher.
    texts, names["scale"] = round_embeddings(unit_rows(rng, count))
    queries = unit_rows(rng, count, DIMENSIONS) * rng.uniform(0.01, 1, (count, 1))
    models = Classifiers.of([*map(classifiers.Classifier, queries)])._replace(names=names, texts=texts)
    thresholds = np.where(rng.random(count) < 0.1, np.inf, rng.normal(-3, 1, count)).astype("f4")
    segment = NamedSegment(5, models, thresholds, rng.random(count) < 0.5)
    found = named_search.searcher([segment], fitted())(Description(frame.tobytes(), views.tobytes()), (1, 1))

    boxes, expected = frame["notes"]["box"] / UNITS, []
    for number, model in enumerate(models.singles()):
        scores, kept = plain_scores(frame, views, model, segment.is_thorough[number]), []
        for window in np.argsort(-scores)[: (scores >= thresholds[number]).sum()]:
            kept += [] if (iou(boxes[[window]], boxes[kept]) > 0.4999).any() else [window]
        expected += [(5 + number, pytest.approx(scores[window], abs=1e-3)) for window in kept]
    assert found[["model", "score"]].tolist() == expected


@given(st.integers(0, 2**32))
def test_a_window_s_kinds_share_one_probability(seed):
    rng, entries = np.random.default_rng(seed), len(kinds.groups())
    scores = rng.normal(-3, 2, (9, entries)), rng.normal(-8, 4, (9, entries))
    candidates = kinds.Candidates.of(
        *scores, rng.normal(-9, 3, entries), rng.random(9), rng.integers(0, 2, 9)
    )
    of_things = kinds.kind_probabilities(candidates, fitted().kinds)
    of_scenes = kinds.scene_probabilities(rng.normal(0, 4, (9, len(vocabulary.entries()))), fitted().scenes)
    for probabilities in (of_things, of_scenes):
        assert probabilities.min() >= 0
        assert probabilities.sum(axis=1).max() <= 1 + 1e-6


def test_the_rounded_reference_keeps_its_log_sum_exps():
    rng = np.random.default_rng(0)
    everyday, fine, views = (unit_rows(rng, count, 768) for count in (50, 2000, 5))
    whole, common = Reference.of(everyday, fine, views).log_sum_exps(*round_embeddings(60 * views))
    assert common == pytest.approx(logsumexp(60 * views @ everyday.T, axis=1), abs=0.1)
    assert whole == pytest.approx(logsumexp(60 * views @ np.vstack([everyday, fine]).T, axis=1), abs=0.3)


def test_the_shipped_statistics_fit_the_vocabulary_and_ten_megabytes():
    assert Reference.shipped(SIGLIP.digest).everyday.shape == (len(vocabulary.entries()), SIGLIP.dimensions)
    assert Reference.shipped("another") is None
    assert sum(path.stat().st_size for path in SHIPPED.parents[1].rglob("*.npz")) < 10e6
    # A name with little evidence is skipped on the strength of these signs.
    assert min(fitted().names.evidence, fitted().names.detector, fitted().names.margin) >= 0


def test_interpolation_finds_the_positions_that_the_others_follow():
    rng = np.random.default_rng(0)
    follows = rng.integers(0, 3, 12)
    follows[[0, 11]] = 0, 1
    sources = rng.normal(0, 1, (2, 3, 30, 2, 3, 8))
    states = sources[..., follows, :] * rng.uniform(0.5, 2, (12, 1)) + rng.normal(0, 1, (12, 8))
    positions, mixing, offsets = fit_interpolation(states, np.array([0, 11]), 3)
    assert sorted(follows[positions]) == [0, 1, 2]
    keys = states[1, 1]
    assert mixing[2] @ keys[..., positions, :] + offsets[2] == pytest.approx(keys, abs=1e-2)


def test_the_naming_stage_s_scores_are_log_odds():
    scores = np.linspace(-6, 6, 25)
    assert confidence(NAMED_CALIBRATION, scores) == pytest.approx(expit(scores), abs=0.03)


def test_the_entries_keep_their_places():
    """Stored frames, classes and packs hold these positions, so a change needs a migration of all three."""
    places = repr([(entry.name, entry.end) for entry in vocabulary.entries()])
    assert hashlib.sha256(places.encode()).hexdigest()[:16] == "8f54a4017415ad77"
