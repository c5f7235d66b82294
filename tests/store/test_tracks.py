"""Tracks, from made-up detections."""

import io
import itertools
import json

import numpy as np
import pytest

from sightdb import SightdbError
from sightdb.store.catalog import runs
from sightdb.store.results.contents import Content
from sightdb.store.results.coverage import Scope
from sightdb.store.results.files import WalkedFile
from sightdb.store.results.tracks.frames import video_frame_of
from sightdb.store.results.writing import ScoredChunk, ScoredFrame, write
from tests import generated
from tests.cli.test_cli import invoke
from tests.generated import CLASSES, SIZE, Shown

TRACKS = "select class, start_s, end_s, confidence, frames, time_s, x0 from tracks order by 1, 2, 7"
PARKED = (70, 50, 90, 70)
GREY = np.full((8, 10, 3), 128, np.uint8)


def street(time_s):
    """A car is parked throughout, one passes from 2 s to 7 s, and a dog is imagined at 9 s."""
    objects = [("car", 0.7, PARKED), ("cat", 0.1, (5, 60, 20, 75))]
    if 2 <= time_s <= 7:
        objects.append(("car", 0.9 if time_s == 4 else 0.8, (12 * time_s - 20, 10, 12 * time_s - 4, 25)))
    return objects + [("dog", 0.6, (30, 40, 50, 60))] * (time_s == 9)


@pytest.fixture
def store(library, database):
    """A function that writes some chunks of a video of twelve frames, as some of the classes score them."""
    generated.register(database)

    def write_chunks(path, chunks=(0, 1, 2), names=CLASSES, sampling="--frames 1", step_s=1, cut_s=None):
        content = Content(path.encode(), [0.0, 4.0 * step_s, 8.0 * step_s], b"shown " + path.encode())
        versions = (
            "{" + ",".join(f"[{CLASSES.index(name) + 1},{CLASSES.index(name) + 2})" for name in names) + "}"
        )
        for chunk in chunks:
            frames = [
                ScoredFrame(
                    float(n * step_s), float((n + 1) * step_s), SIZE,
                    generated.records([found for found in street(n) if found[0] in names]),
                    video=video_frame_of(GREY, n == cut_s, (0, 0)),
                )
                for n in range(4 * chunk, 4 * chunk + 4)
            ]  # fmt: skip
            with database.transaction() as connection:
                scope = Scope(runs.settings_id(connection, {}), versions, sampling)
                files = [(WalkedFile(path, "stamp"), content)]
                write(connection, files, [ScoredChunk(content, chunk, scope, frames)], None)
        return [(one.class_name, one.start_s, one.end_s, one.frames) for one in library.tracks(path)]

    return write_chunks


def test_a_track_has_times_a_best_frame_and_a_confidence_from_all_its_frames(library, store):
    assert store("/a.mp4") == [("car", 0, 12, 12), ("car", 1.5, 7.5, 6)]
    assert library.sql(TRACKS).rows == [
        ("car", 0, 12, 0.7, 12, 0, 70),
        ("car", 1.5, 7.5, 0.9, 6, 4, 28),
        ("dog", 8.5, 9.5, pytest.approx(0.27, abs=0.001), 1, 9, 30),
    ]
    joined = (
        "select d.class, count(*), count(t.track_id) from detections d left join tracks t using (track_id)"
    )
    assert library.sql(f"{joined} group by 1 order by 1").rows == [
        ("car", 18, 18),
        ("cat", 12, 0),
        ("dog", 1, 1),
    ]
    (passing,) = json.loads(invoke("tracks", "--min-confidence", 0.75, "--format", "json").stdout)
    frame = library.frame(passing["frame_id"])
    assert (frame.time_s, frame.track_ids[0], passing["seconds"]) == (4, passing["track_id"], 6)


def test_tracks_are_the_same_in_any_order_of_chunks_and_classes(library, store, caplog):
    for number, chunks in enumerate(itertools.permutations(range(3))):
        for names in [[CLASSES], [["dog"], ["car"]], [["car"], CLASSES]][number % 3]:
            store(f"/{number}.mp4", chunks, names)
    everywhere = "select count(*) from tracks group by class, start_s, end_s, confidence, frames, time_s, x0"
    assert library.sql(everywhere).rows == [(6,)] * 3
    caplog.clear()
    assert (store("/half.mp4", [0, 2]), "not linked yet" in caplog.text) == ([], True)
    caplog.clear()
    library.tags(), library.search("car", min_seconds=1), library.export(io.BytesIO(), min_seconds=1)
    assert caplog.text.count("not linked yet") == 3


def test_a_new_class_leaves_the_ids_of_other_tracks_alone(library, store):
    store("/a.mp4", names=["car"])
    before = library.tracks()
    store("/a.mp4")
    assert library.tracks() == before
    library.remove_classes("car")
    assert [one.class_name for one in library.tracks(min_confidence=0)] == ["dog"]


def test_the_best_frame_is_a_large_view_that_a_search_shows(library, database, store):
    views = [(0.45, (0, 30, 6, 50)), (0.32, (0, 30, 16, 50)), (0.29, (4, 30, 26, 50))]
    generated.store(database, [Shown("/a.mp4", n, CLASSES, [("car", *view)]) for n, view in enumerate(views)])
    (car,) = library.tracks()
    assert (car.frames, car.time_s, car.box) == (3, 1, views[1][1])
    assert 0.38 < car.confidence <= 0.45


def test_a_cut_ends_every_track(store):
    assert store("/a.mp4", cut_s=5) == [
        ("car", 0, 5, 5),
        ("car", 1.5, 5, 3),
        ("car", 5, 7.5, 3),
        ("car", 5, 12, 7),
    ]


@pytest.mark.parametrize(
    ("sampling", "seconds"),
    [
        ("--frames shots --longest-gap 5", 1),
        ("--frames keyframes", 1),
        ("--frames 0.5", 5),
        ("--frames motion --longest-gap 120 --max-per-minute 150", 5),
    ],
)
def test_a_frame_counts_for_five_seconds_only_if_those_were_watched(library, store, sampling, seconds):
    store("/a.mp4", sampling=sampling, step_s=5)
    assert [(dog.seconds, round(dog.confidence, 3)) for dog in library.tracks(classes="dog")] == [
        (seconds, 0.6)
    ]


def test_min_seconds_counts_only_objects_that_stay_so_long(library, database, store, tmp_path):
    store("/a.mp4")
    generated.store(database, [Shown("/b.jpg", None, CLASSES, street(4))])

    def spans(query, seconds):
        return [
            (hit.start_s, hit.end_s, len(hit.detections))
            for hit in library.search(query, min_seconds=seconds)
        ]

    assert (spans("car", 6), spans("car", 6.1), spans("car", 13)) == ([(0, 12, 2)], [(0, 12, 1)], [])
    assert (spans("car >= 2", 6), spans("car >= 2", 7), spans("car above car", 7)) == ([(2, 8, 2)], [], [])
    assert (len(library.search("dog")), spans("dog", 0), spans("not dog", 3)) == (1, [], [(0, 12, 0)])
    assert (spans("car and cat[confidence > 0]", 0), spans("car and not dog", 7)) == ([], [(0, 12, 1)])
    assert invoke("search", "car", "--min-seconds", 7, "--format", "paths").stdout == "/a.mp4\n"
    assert library.export(tmp_path / "long.csv", min_seconds=7) == 12
    assert library.export(tmp_path / "one.csv", tracks=[library.tracks()[1].track_id]) == 6
    for wrong in ({"min_seconds": float("nan")}, {"min_seconds": 1, "media": "photo"}, {"tracks": [10**30]}):
        with pytest.raises(SightdbError, match=r"must be from 0|only videos have|there is no track"):
            library.export(tmp_path / "none.csv", **wrong)


def test_one_action_marks_a_track_wrong_and_one_takes_it_back(library, store):
    store("/a.mp4")
    parked, passing = before = library.tracks()
    (row,) = json.loads(invoke("tracks", "--wrong", passing.track_id, "--format", "json").stdout)
    assert (library.tracks(), library.search("car >= 2"), library.check()) == ([parked], [], [])
    assert library.class_details("car").wrong_marks == 1
    with pytest.raises(SightdbError, match=f"there is no track {passing.track_id}"):
        library.mark_track(passing.track_id, right=False)
    invoke("tracks", "--unmark", row["mark_id"])
    assert (library.tracks(), library.sql("table marks").rows) == (before, [])

    library.mark_track(passing.track_id, right=False)
    assert store("/a.mp4", sampling="--frames 1.0") == [("car", 0, 12, 12)]  # It is sampled and scored anew.


def test_a_mark_on_one_box_leaves_the_rest_of_its_track(library, store):
    store("/a.mp4")
    _, passing = library.tracks()
    library.mark(passing.frame_id, "car", passing.box, right=False)
    _, rest = library.tracks()
    assert (rest.track_id, rest.seconds, rest.frames, rest.time_s) == (passing.track_id, 6, 5, 2)
    library.mark_track(rest.track_id, right=True)
    assert (library.tracks()[1], library.class_details("car").right_marks) == (rest, 1)
