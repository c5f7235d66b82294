"""The view `tags`, on made-up detections."""

import json

import pytest
from sqlalchemy import select, update

from sightdb import SightdbError
from sightdb.store.browsing import common_tags
from sightdb.store.postgres.schema import model_version
from tests import generated, made
from tests.cli.test_cli import invoke
from tests.generated import Shown

CLASSES = {
    "Dog": ("kind", "dog"), "dog (/wn/n1)": ("kind", "dog"), "cat": ("kind", None),
    "beagle": ("finer", None), "pug": ("finer", None), "beach": ("scene", None), "sea": ("scene", None),
    "animal": ("general", None), "nose": (None, None),
}  # fmt: skip
LEFT, NEARLY_LEFT, RIGHT, WHOLE = (0, 0, 40, 80), (1, 2, 41, 80), (50, 0, 100, 80), (0, 0, 100, 80)


@pytest.fixture
def show(library, database):
    """A function that stores frames, each given as its path, its time and its objects."""
    made.register(database, *["ring"] * len(CLASSES), names=[*CLASSES])
    with database.transaction() as connection:
        for version, (role, tag) in enumerate(CLASSES.values(), 1):
            connection.execute(update(model_version).filter_by(id=version).values(tag_role=role, tag=tag))
    return lambda *frames: generated.store(
        database, [Shown(path, time_s, [*CLASSES], objects) for path, time_s, objects in frames], [*CLASSES]
    )


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([("Dog", 0.9, LEFT), ("cat", 0.8, NEARLY_LEFT), ("animal", 0.95, LEFT)], ["dog"]),
        ([("Dog", 0.9, LEFT), ("cat", 0.8, RIGHT)], ["dog", "cat"]),
        ([("Dog", 0.9, LEFT), ("dog (/wn/n1)", 0.9, LEFT)], ["dog"]),
        ([("Dog", 0.9, LEFT), ("beagle", 0.85, NEARLY_LEFT), ("pug", 0.84, LEFT)], ["dog", "beagle"]),
        ([("Dog", 0.9, LEFT), ("beagle", 0.7, LEFT)], ["dog"]),
        ([("Dog", 0.4, LEFT), ("animal", 0.9, LEFT), ("nose", 0.99, RIGHT)], ["animal"]),
        ([("beach", 0.9, WHOLE), ("sea", 0.8, WHOLE)], ["beach", "sea"]),
    ],
)
def test_an_object_has_one_kind_and_a_finer_name_only_if_it_is_sure(library, show, objects, expected):
    show(("/a.jpg", None, objects))
    assert [tag.name for tag in library.tags()] == expected


def test_a_video_s_tags_are_its_tracks_and_each_second_counts_once(library, show):
    """Two dogs overlap in time. One is taken for a cat in two frames, and the sea is seen in one."""
    frames = [("/a.mp4", time_s, []) for time_s in range(12)]
    for time_s in range(6):
        frames[time_s][2].append(("Dog", 0.8, LEFT))
        frames[time_s + 3][2].append(("dog (/wn/n1)", 0.9, RIGHT))
    for time_s in range(3):
        frames[time_s][2].append(("cat", 0.95 if time_s else 0.3, NEARLY_LEFT))
    frames[10][2].append(("sea", 0.99, WHOLE))
    show(*frames, ("/b.jpg", None, frames[4][2]))
    assert library.sql("select path, class, confidence, seconds from tags order by 1, 2").rows == [
        ("/a.mp4", "Dog", 0.9, 8.5),
        ("/b.jpg", "Dog", 0.9, None),
    ]
    printed = json.loads(invoke("tags", "/a.mp4", "--format", "json").stdout)
    assert [(row["tag"], row["seconds"]) for row in printed] == [("dog", 8.5)]


def test_a_class_is_published_under_the_name_that_it_is_given(library, database, show, tmp_path):
    show(("/a.jpg", None, [("Dog", 0.9, LEFT)]))
    library.export_classes(tmp_path / "dog.pack", "Dog")
    library.rename_class("Dog", "Hund")
    assert [tag.name for tag in library.tags()] == ["Hund"]
    library.import_classes(tmp_path / "dog.pack", name="chien")
    with database.transaction() as connection:
        assert connection.scalar(select(model_version.c.tag).filter_by(id=len(CLASSES) + 1)) is None


def test_a_blocked_name_goes_with_its_synonyms_and_leaves_no_runner_up(library, show):
    show(("/a.jpg", None, [("dog (/wn/n1)", 0.9, LEFT), ("cat", 0.8, LEFT), ("sea", 0.8, WHOLE)]))
    assert "dog" in invoke("tags", "--block", " DOG").stdout
    assert ([tag.name for tag in library.tags()], len(library.search("cat"))) == (["sea"], 1)
    with pytest.raises(SightdbError, match="'sea' is not blocked"):
        library.unblock_tags(["dog", "sea"])
    library.unblock_tags("Dog")
    assert ([tag.name for tag in library.tags()], library.blocked_tags()) == (["dog", "sea"], [])


def test_the_commonest_tags_are_the_view_s_and_each_has_a_cover_of_its_own(library, show):
    assert library.common_tags() == []
    show(
        ("/small.jpg", None, [("Dog", 0.9, (0, 0, 9, 9)), ("nose", 0.9, RIGHT), ("sea", 0.9, WHOLE)]),
        ("/large.jpg", None, [("Dog", 0.8, WHOLE), ("cat", 0.7, WHOLE), ("sea", 0.95, WHOLE)]),
        ("/other.jpg", None, [("dog (/wn/n1)", 0.6, LEFT)]),
        *(("/a.mp4", n, [("cat", 0.9 if n == 2 else 0.8, LEFT)]) for n in range(9)),
    )
    tags = library.common_tags()
    assert [(tag.name, tag.class_name, tag.files, tag.path, tag.time_s, tag.is_estimate) for tag in tags] == [
        ("dog", "Dog", 3, "/large.jpg", None, False),
        ("sea", "sea", 2, "/small.jpg", None, False),
        ("cat", "cat", 1, "/a.mp4", 2, False),
    ]
    assert [library.frame(tag.frame_id).path for tag in tags] == [tag.path for tag in tags]
    library.block_tags("dog")
    assert [tag.name for tag in library.common_tags(limit=1)] == ["sea"]
    printed = json.loads(invoke("tags", "--common", "--format", "json").stdout)
    assert [(row["tag"], row["files"]) for row in printed] == [("sea", 2), ("cat", 1)]


def test_a_sample_s_photos_and_videos_are_each_scaled_up(library, show, monkeypatch):
    photos = [(f"/{n}.jpg", None, [("Dog", 0.9, LEFT)]) for n in range(80)]
    show(*photos, *((f"/{n}.mp4", time_s, [("cat", 0.9, LEFT)]) for n in range(40) for time_s in range(3)))
    monkeypatch.setattr(common_tags, "_SAMPLED_FILES", 60)
    monkeypatch.setattr(common_tags, "_MAX_CHUNKS", 5)
    assert [(tag.name, tag.files, tag.is_estimate) for tag in library.common_tags()] == [
        ("dog", pytest.approx(80, abs=15), True),
        ("cat", pytest.approx(40, abs=15), True),
    ]
