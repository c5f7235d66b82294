"""Marking hits as actions that can be undone, and listing marks."""

import io
import json
import random
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from sightdb import Library, Markable, SightdbError
from sightdb.store.results import mark_actions
from tests import generated, made
from tests.cli.test_cli import invoke
from tests.generated import CLASSES, Shown
from tests.store.test_tracks import street


def state(library):
    """Every column of every mark, and all that searches can see."""
    with library._database.session() as session:
        rows = session.execute("SELECT * FROM sightdb_store.mark ORDER BY id").fetchall()
    return rows, sorted(library.sql("table detections").rows, key=repr), library.tracks(min_confidence=0)


@pytest.fixture
def cars(library, database):
    """The parked car, the passing one and a photo's, as objects to mark."""
    generated.register(database)
    video = [Shown("/a.mp4", n, CLASSES, street(n)) for n in range(12)]
    generated.store(database, [*video, Shown("/b.jpg", None, CLASSES, street(0))])
    (passing, parked), (in_photo,) = library.markables(library.search("car"))
    return parked, passing, in_photo


def test_a_video_s_hit_gives_its_tracks_with_their_boxes(library, cars):
    parked, passing, in_photo = cars
    hit = library.search("car")[0]
    assert [parked.track_id, passing.track_id, in_photo.track_id] == [
        *(track.track_id for track in library.tracks()), None
    ]  # fmt: skip
    assert [(car.frame_id, car.box) for car in (passing, parked)] == [
        (hit.frame_id, found.box) for found in hit.detections
    ]
    hits = library.search("dog or car[confidence < 0.85]", media="video")
    assert (hits[0].time_s, library.markables(hits)[0][0].frame_id) == (9, passing.frame_id)
    with pytest.raises(SightdbError, match="the whole page"):
        library.markables(library.search("car")[:1])


def test_marking_all_of_a_hit_s_objects_wrong_removes_it(library, database):
    rng = random.Random(3)
    generated.register(database)
    generated.store(database, generated.random_frames(rng, 12))
    before, marked = state(library), 0
    for query in ("dog", "animal >= 2", "dog above cat", "car or cat", "cat[confidence > 0.01] and not car"):
        hits = library.search(query, limit=4)
        objects = [item for items in library.markables(hits) for item in items]
        library.set_marks(objects, False, action=query)
        assert library.marks_on(objects) == [False] * len(objects)
        for hit in library.search(query, limit=0):
            assert not any(
                hit.path == old.path and (hit.time_s is None or old.start_s <= hit.time_s < old.end_s)
                for old in hits
            )
        assert library.undo_marks(query)
        marked += len(objects)
    assert (marked > 30, state(library), library.check()) == (True, before, [])


def test_each_undo_puts_back_exactly_what_was_there(library, cars):
    rng = random.Random(0)
    boxes = [replace(car, track_id=None) for car in cars[:2]]
    states = []
    for number in range(16):
        states.append(state(library))
        objects, verdict = rng.sample([*cars, *boxes], rng.randint(1, 2)), rng.choice([True, False, None])
        library.set_marks(objects, verdict, action=str(number))
        assert library.marks_on(objects) == [verdict] * len(objects)
    for number in reversed(range(16)):
        assert library.undo_marks(str(number))
        assert state(library) == states[number]
    assert library.check() == []


def test_requests_that_are_repeated_late_or_faulty_change_nothing(library, cars, monkeypatch):
    library.set_marks(cars, True, action="first")
    right = state(library)
    library.set_marks(cars, False, action="first")
    assert [library.undo_marks("late"), library.undo_marks("late")] == [False, False]
    library.set_marks(cars, False, action="late")
    for faulty in ({"frame_id": 10**30}, {"class_name": "n\0ne"}, {"track_id": 99, "frame_id": 0}):
        assert library.marks_on([replace(cars[2], **faulty)]) == [None]
        with pytest.raises(SightdbError, match=r"there is no|cannot name"):
            library.set_marks([cars[0], replace(cars[2], **faulty)], False, action="faulty")
    assert (state(library), library.undo_marks("faulty")) == (right, False)

    library.set_marks(cars, False, action="second")
    assert (library.search("car"), library.undo_marks("second"), state(library)) == ([], True, right)
    library.set_marks(cars, None, action="third")
    assert (library.undo_marks("second"), library.marks("car")) == (True, [])
    monkeypatch.setattr(mark_actions, "_KEPT_ACTIONS", 1)
    library.set_marks([], None, action="fourth")
    assert not library.undo_marks("third")


def test_a_track_is_listed_as_one_mark_and_can_be_removed(library, cars):
    parked, passing, in_photo = cars
    library.set_marks(cars, False, action="all")
    listed = library.marks("car")
    assert [(mark.path, mark.time_s, mark.is_track) for mark in listed] == [
        ("/b.jpg", None, False), ("/a.mp4", 4, True), ("/a.mp4", 0, True)
    ]  # fmt: skip
    assert (listed[1].frame_id, listed[1].box) == (passing.frame_id, passing.box)
    assert library.marks("car", limit=1, after=listed[0].mark_id) == listed[1:2]
    with pytest.raises(SightdbError, match="'dog' has no mark"):
        invoke("class", "marks", "dog", "--remove", listed[2].mark_id)
    left = invoke("class", "marks", "car", "--remove", listed[2].mark_id, "--format", "json").stdout
    assert (len(json.loads(left)), library.marks_on([parked, in_photo])) == (2, [None, False])
    library.mark(passing.frame_id, "car", passing.box, right=True)  # The rest of its track stays wrong.
    assert [mark.is_track for mark in library.marks("car")] == [False, False, True]


def test_an_undo_brings_back_a_mark_s_picture_with_its_file_away(shapes, photos, new_database_url, tmp_path):
    shapes.index(photos)
    ring = Markable(shapes.search("ring")[0].frame_id, "ring", made.BOX)
    shapes.set_marks([ring], True, action="right")
    (mark,) = shapes.marks("ring")
    jpeg, before = shapes.mark_picture(mark.mark_id), state(shapes)
    around = made.scene("ring").crop(np.add(made.BOX, [-7, -7, 7, 7]).tolist()).convert("L").resize((12, 12))
    shown = Image.open(io.BytesIO(jpeg)).convert("L").resize((12, 12))
    assert np.corrcoef(np.ravel(around), np.ravel(shown))[0, 1] > 0.9
    shapes.set_marks([ring], None, action="none")
    (photos / "ring.png").unlink()
    shapes.backup(tmp_path / "all.zip")
    with Library(tmp_path / "new", new_database_url()) as new:
        new.restore(tmp_path / "all.zip")
        new.unmark(other := new.mark(ring.frame_id, "cross", made.BOX, right=False))
        assert (other > mark.mark_id, new.undo_marks("none"), state(new)) == (True, True, before)
        assert (new.mark_picture(mark.mark_id), new.refine("ring").right) == (jpeg, 1)
