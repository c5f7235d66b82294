"""The naming stage with the real models, on real photos. It needs the hub or its cache."""

import json
import shutil
import zipfile

import numpy as np
import pytest

from sightdb import Library, NewClass, Recipe, SightdbError
from sightdb.indexer.engines.neural import checkpoints, from_words
from sightdb.indexer.execution.executor import THREADS, Workers
from sightdb.indexer.sweep import tasks
from sightdb.indexer.training_runs.training_set import ClassExamples
from sightdb.store.catalog.versions import fingerprint
from tests.migrations.test_upgrade import media, released  # noqa: F401 - They are fixtures.

DOG_AND_MAN, RED_CAR, GREY_CAR, RIDER = "000001", "000007", "000012", "000017"


@pytest.fixture(scope="module", autouse=True)
def siglip():
    try:
        checkpoints.locate(checkpoints.OWL_VIT), checkpoints.locate(checkpoints.SIGLIP)
    except SightdbError as error:
        pytest.skip(str(error))


@pytest.fixture
def copy(shared, tmp_path):
    """A function that copies photos of VOC2007 into a folder, and returns that."""
    (folder := tmp_path / "voc").mkdir()

    def copy_photos(*stems):
        for stem in stems:
            shutil.copy(shared / "voc2007" / "JPEGImages" / f"{stem}.jpg", folder)
        return folder

    return copy_photos


def stems(library, query, **options):
    return [hit.path[-10:-4] for hit in library.search(query, **options)]


def test_kinds_scenes_and_later_names_are_found_and_shared(library, copy, tmp_path, monkeypatch):
    library.add_classes([*map(NewClass, ["Person", "man", "animal", "dog", "aeroplane", "horseback riding"])])
    library.index(copy(DOG_AND_MAN, RED_CAR, GREY_CAR, RIDER))
    assert sorted(stems(library, "person")) == sorted(stems(library, "animal")) == [DOG_AND_MAN, RIDER]
    assert (stems(library, "dog"), stems(library, "aeroplane")) == ([DOG_AND_MAN], [])
    best = "select max(confidence) from detections where class_key = %s and path like '%%000001.jpg'"
    assert library.sql(best, ["person"]).rows >= library.sql(best, ["man"]).rows > [(0.3,)]
    (scene,) = library.search('"horseback riding"')
    assert scene.detections[0].box == (0, 0, *scene.size)

    with monkeypatch.context() as patch:
        patch.setattr(tasks, "Media", None)
        library.add_classes([*map(NewClass, ["red car", "submarine pen"])])
        library.index()
    assert stems(library, '"red car"', min_confidence=0.5) == [RED_CAR]
    assert stems(library, '"submarine pen"') == []
    assert stems(library, "xqzjv", min_confidence=0.3) == []
    assert stems(library, "a crimson automobile")[0] == RED_CAR
    of_rider = {tag.name: tag.role for tag in library.tags(tmp_path / "voc" / f"{RIDER}.jpg")}
    assert of_rider.items() >= {"person": "kind", "animal": "general", "horseback riding": "scene"}.items()

    before = library.detect(tmp_path / "voc" / f"{RED_CAR}.jpg", classes="red car")
    library.export_classes(tmp_path / "names.pack")
    assert json.loads(zipfile.Path(tmp_path / "names.pack", "sightdb-pack.json").read_text())["format"] == 2
    library.remove_classes([info.name for info in library.classes()])
    library.import_classes(tmp_path / "names.pack")
    assert library.detect(tmp_path / "voc" / f"{RED_CAR}.jpg", classes="red car") == before
    assert library.check() == []


def test_a_distant_airliner_is_no_toy(library, copy):
    library.add_classes([NewClass("toy airplane"), NewClass("airplane")])
    assert {found.class_name for found in library.detect(copy("000032") / "000032.jpg")} == {"airplane"}


def test_a_withheld_name_labels_no_one_until_it_is_added_by_itself(library, copy, tmp_path):
    (tmp_path / "names.csv").write_text("/m/01,Caucasian\n/m/02,Gorilla\n/m/01g317,Person\n")
    library.load_entities(tmp_path / "names.csv")
    assert library.add_entities().withheld == {"Caucasian": "never", "Gorilla": "not on people"}
    photo = copy(DOG_AND_MAN) / f"{DOG_AND_MAN}.jpg"
    assert library.detect(photo, classes="Caucasian", min_confidence=0) == []
    library.add_classes(NewClass("Caucasian"), replace=True)
    assert library.detect(photo, classes="Caucasian", min_confidence=0)


def test_an_everyday_class_is_refined_and_a_scene_says_why_not(library, copy):
    library.add_classes([NewClass("dog"), NewClass("beach")])
    library.index(copy(DOG_AND_MAN))
    (hit,) = library.search("dog")
    for name in ("dog", "beach"):
        library.mark(hit.frame_id, name, hit.detections[0].box, right=True)
    library.refine("dog")
    library.index()
    assert library.search("dog")[0].detections[0].confidence > hit.detections[0].confidence
    with pytest.raises(SightdbError, match="'beach' is a scene"):
        library.refine("beach")


def test_a_released_store_gains_the_stage_at_its_next_sweep(media, caplog):  # noqa: F811
    rows = "select path, version from detections where class = 'circle' group by 1, 2"
    with Library() as library:
        before = dict(library.sql(rows).rows)
        assert "circle" not in {tag.class_name for tag in library.tags()}
        library.index(media / "ring.jpg")
        assert "must read their files again" in caplog.text
        assert dict(library.sql(rows).rows) == before | {str(media / "ring.jpg"): 2}
        assert library.sql("select count(*) from sightdb_store.frame_views").rows == [(1,)]
        caplog.clear()
        assert (library.index(media / "ring.jpg").unchanged, caplog.text) == (1, "")
        restored = library.restore_class("circle", 1)
        library.index(media / "cross.jpg", classes="ring")
        assert library.classes("circle") == [restored]


def test_a_released_class_from_other_words_stays_as_it_is(media, released, caplog):  # noqa: F811
    released.execute("UPDATE class SET name = 'Rex', folded_name = 'rex' WHERE name = 'circle'")
    with Library() as library:
        library.add_classes(NewClass("mine", words=["circle"]), recipe=Recipe(naming="none"))
        library.index(media / "cross.jpg", classes="ring")
        assert "such as 'Rex'" in caplog.text
        assert [info.version for info in library.classes(["Rex", "mine"])] == [1, 1]


def test_names_are_embedded_on_dask_s_workers_in_order(monkeypatch):
    monkeypatch.setattr(from_words, "_BATCH_SIZE", 1)
    checkpoint = checkpoints.OWL_VIT._replace(naming=checkpoints.SIGLIP)
    classes = [
        ClassExamples(name, None, name, [], [], [name]) for name in ("saguaro", "dog", "macaw", "kepi")
    ]
    here, there = (
        [
            (new.tag, fingerprint(new.model))
            for (new,) in from_words.word_models(checkpoint, classes, True, on)
        ]
        for on in (Workers(1, THREADS), Workers(1))
    )
    assert here == there


def test_names_are_embedded_as_they_would_be_with_all_their_padding():
    model, names = checkpoints.load_image_text(), ["dog", "tulip tree", "ab cd ef gh ij kl mn op qr st uv"]
    exact = model.embed_texts([f"a photo of a {name}" for name in names])
    assert np.all((model.embed_names(names) * exact).sum(axis=1) > 0.99)
