"""The neural engine's arithmetic, and its path through the store, with made-up windows and no extra."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import update

from sightdb import Settings, SweepReport
from sightdb.detect.geometry import iou
from sightdb.detect.neural import classifiers, learning
from sightdb.detect.neural.windows import MIDDLE, Windows, compact, kept_type, rotation
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.scoring.job import create_job
from sightdb.indexer.sweep import tasks
from sightdb.store.catalog import registry
from sightdb.store.postgres.schema import model_version
from tests import made

DIMENSIONS = 64


def random_windows(rng, count, dimensions=DIMENSIONS):
    corners = rng.uniform(0, 0.5, (count, 2))
    boxes = np.hstack([corners, corners + rng.uniform(0.1, 0.5, (count, 2))])
    return Windows(rng.normal(0, 1, (count, dimensions)).astype("f4"), rng.normal(0, 1, count), boxes)


@given(st.integers(0, 2**32), st.integers(1, 110), st.integers(1, 80), st.sampled_from([32, 64, 512]))
def test_the_kernel_agrees_with_plain_sums(seed, count, classes, dimensions):
    rng = np.random.default_rng(seed)
    windows = random_windows(rng, count, dimensions)
    wanted = [
        classifiers.Classifier(rng.normal(0, dimensions**-0.5, dimensions), *rng.normal(0, 1, 2))
        for _ in range(classes)
    ]
    kept = compact(windows, np.arange(count))
    models = classifiers.Classifiers.of(wanted)
    thresholds = np.where(rng.random(classes) < 0.2, np.inf, rng.normal(1, 1, classes)).astype("f4")
    found = classifiers.search(kept, (300, 200), [(7, models, thresholds)])

    rows = kept["cells"].astype(int)
    last = rows[:, 0] // 64 + rows[:, 1] // 64 * 4 + rows[:, 2] // 64 * 16
    features = (np.hstack([*(rows % 64).swapaxes(0, 1), last]) - MIDDLE) * kept["gain"][:, None].astype(float)
    boxes, expected = kept["box"] / 65535 * [300, 200, 300, 200], []
    for number, (classifier, row) in enumerate(zip(wanted, models.table, strict=True)):
        weights = models.weights[number] * float(row["scale"])
        scores = features @ weights + kept["shift"].astype(float) * classifier.shift_weight + classifier.bias
        assert scores == pytest.approx(
            windows.features @ classifier.weights
            + windows.shifts * classifier.shift_weight
            + classifier.bias,
            abs=0.25,
        )
        survivors = []
        for index in np.argsort(-scores):
            if (
                scores[index] >= thresholds[number]
                and not (iou(boxes[[index]], boxes[survivors]) > 0.4999).any()
            ):
                survivors.append(index)
        expected += [(7 + number, pytest.approx(scores[index], abs=1e-4)) for index in survivors]
    assert found[["model", "score"]].tolist() == expected


def test_the_rotation_is_one_and_never_changes():
    assert rotation(512) @ rotation(512).T == pytest.approx(np.eye(512), abs=1e-5)
    assert np.sign(rotation(512)[:16, 0]).tolist() == [1, -1, -1, 1, -1, 1, -1, 1, -1, 1, 1, 1, 1, -1, -1, -1]


def test_without_boxes_the_common_object_is_found():
    rng = np.random.default_rng(0)
    pictures = [random_windows(rng, 20) for _ in range(12)]
    thing = rng.normal(0, 1, DIMENSIONS)
    places = rng.integers(0, 3, 12).tolist()
    for windows, place in zip(pictures, places, strict=True):
        windows.features[place] += 2 * thing
    background = learning.Background(np.zeros(DIMENSIONS + 1), np.eye(DIMENSIONS + 1))
    assert learning.common_object(pictures, background, None) == places


class Pretend:
    """A backbone whose one window has the picture's mean brightness as its first feature."""

    batch_size, looks = 3, 0

    def kept(self, pictures):
        self.looks += len(pictures)
        features = (np.eye(DIMENSIONS, dtype="f4")[:1] * pixels.mean() / 100 for pixels in pictures)
        return [
            compact(Windows(feature, np.zeros(1), np.array([[0, 0, 0.5, 0.5]])), np.arange(1))
            for feature in features
        ]


@pytest.fixture
def pretend(monkeypatch):
    backbone = Pretend()
    monkeypatch.setattr(checkpoints, "load", lambda _: backbone)
    return backbone


def register(database, name, sign=1, digest="one", replace=False):
    """It finds frames that are brighter than 160, or with a sign of -1 darker."""
    model = classifiers.Classifiers.of(
        [classifiers.Classifier(np.eye(DIMENSIONS)[0] * 20 * sign, 1, -32 * sign - 1.5)]
    )
    checkpoint = registry.Checkpoint(f"/models/{digest}", None, digest, DIMENSIONS)
    with database.transaction() as connection:
        new = registry.NewModel(
            name,
            model,
            learning.DEFAULT_CALIBRATION,
            "chosen",
            0.05,
            "tests",
            checkpoint=checkpoint,
            engine="neural",
        )
        registry.register(connection, [new], replace)


def found(library, query):
    return sorted((os.path.basename(hit.path), hit.time_s or 0) for hit in library.search(query))


def test_a_later_class_is_found_without_opening_a_file(shapes, database, photos, pretend, monkeypatch):
    made.shot("ring", 80).save(photos / "dark.png")
    made.film(photos / "a.mp4", ("ring", 70), ("cross", 30), rate=1)
    register(database, "bright")
    assert (shapes.index(photos).frames, pretend.looks) == (6, 6)
    assert found(shapes, "bright and ring") == [("a.mp4", 0), ("ring.png", 0)]
    before = shapes.sql("table detections").rows
    register(database, "dim", -1)
    monkeypatch.setattr(tasks, "Media", None)
    assert (shapes.index(), pretend.looks) == (SweepReport(files=4, frames=6, detections=3), 6)
    assert found(shapes, "dim") == [("a.mp4", 70), ("dark.png", 0)]
    assert {*before} < {*shapes.sql("table detections").rows}
    assert (shapes.index(photos), shapes.check()) == (SweepReport(unchanged=4), [])


def test_frames_past_the_cap_or_of_another_size_or_checkpoint_are_read_again(
    library, database, photos, pretend
):
    register(database, "a")
    library.index(photos / "ring.png")
    assert library.keep_windows(cap_bytes=0).bytes == library.status().kept_windows.bytes > 0
    library.index(photos)
    looks = []
    for name, digest, settings in [
        ("b", "one", Settings()),
        ("c", "two", Settings()),
        ("d", "one", Settings(max_pixels=20_000)),
    ]:
        register(database, name, digest=digest)
        library.index(settings=settings)
        looks.append(pretend.looks)
    assert looks == [3, 5, 9]
    library.keep_windows(clear=True)
    assert len(library.search("a and b and c and d")) == 2


def test_a_box_shows_its_few_best_labels_and_stores_all(library, database, photos, pretend):
    for number in range(6):
        register(database, f"name {number}")
    assert [len(library.detect(photos / "ring.png", labels=most)) for most in (None, 3)] == [6, 3]
    assert library.index(photos).detections == 12
    (first,) = library.detect(photos / "ring.png", labels=1)
    with database.transaction() as connection:
        is_first = model_version.c.class_id == int(first.class_name[-1]) + 1
        connection.execute(update(model_version).where(is_first).values(tag_role="general"))
    assert first not in library.detect(photos / "ring.png", labels=5)


def test_a_class_keeps_its_checkpoint_through_a_pack_and_may_change_engine(
    shapes, database, photos, tmp_path, pretend
):
    register(database, "ring", replace=True)
    before = shapes.detect(photos / "cross.png")
    shapes.export_classes(tmp_path / "a.pack", "ring")
    shapes.remove_classes("ring")
    (info,) = shapes.import_classes(tmp_path / "a.pack")
    assert info.engine == "neural"
    assert info.checkpoint == "/models/one"
    assert shapes.detect(photos / "cross.png") == before
    assert sorted(detection.class_name for detection in before) == ["cross", "ring"]
    assert shapes.draw_class("ring").height > 20


def test_pruning_makes_room_under_the_cap(library, database, photos, pretend):
    register(database, "a")
    library.keep_windows(cap_bytes=2 * kept_type(DIMENSIONS).itemsize)
    kept = "select path from sightdb_store.kept_windows k join frames f using (frame_id)"
    library.index(photos / "ring.png")
    library.index(photos)
    assert library.sql(kept).rows == [(str(photos / "ring.png"),)]
    (photos / "ring.png").unlink()
    library.index(photos)
    library.prune()
    library.index(photos, settings=Settings(max_pixels=20_000))
    assert library.sql(kept).rows == [(str(photos / "cross.png"),)]


def test_neural_classes_leave_the_others_their_floor(shapes, database):
    before = create_job(database, Settings(), None, None).thresholds
    for number in range(30):
        register(database, f"name {number}")
    assert create_job(database, Settings(), None, None).thresholds[:2].tolist() == before.tolist()
