"""COCO and YOLO exports, as supervision, pycocotools and sightdb itself read them."""

import json

import numpy as np
import pytest
import supervision
from PIL import Image
from pycocotools.coco import COCO
from sqlalchemy import update

from sightdb import SightdbError
from sightdb.store.postgres.schema import model_version
from tests import generated, made
from tests.cli.test_cli import invoke
from tests.generated import Shown
from tests.indexer.formats.exports.conftest import NAMES, contents


def read_dataset(form, folder):
    if form == "coco":
        return supervision.DetectionDataset.from_coco(str(folder), str(folder / "annotations.json"))
    parts = (str(folder / name) for name in ("images", "labels", "data.yaml"))
    return supervision.DetectionDataset.from_yolo(*parts)


@pytest.mark.parametrize("form", ["coco", "yolo"])
def test_a_dataset_s_boxes_lie_on_its_pictures(library, album, tmp_path, form):
    made.film(album / "a.mp4", ("nothing", 1), ("cross", 1))
    (album / "empty.jpg").write_bytes((album / "empty.jpg").read_bytes()[:-2])  # It has no end marker.
    library.index(album)
    before = contents(album)
    assert invoke("export", f"{tmp_path}/set/", "--format", form).stderr.endswith("Detections written: 4.\n")
    dataset, shown = read_dataset(form, tmp_path / "set"), []
    for path, boxes in dataset.annotations.items():
        with Image.open(path) as image:  # As it is stored, whatever its EXIF may say.
            assert (image.size, image.getexif().get(0x0112)) == (made.SIZE, None)
            found = library.detect(np.asarray(image))
        assert [dataset.classes[number] for number in boxes.class_id] == [one.class_name for one in found]
        assert np.allclose(boxes.xyxy, np.reshape([one.box for one in found], (-1, 4)), atol=3)
        shown += [one.class_name for one in found]
    assert (len(dataset), sorted(shown)) == (6, sorted(NAMES * 2))
    assert library.evaluate(tmp_path / "set").map == 1
    assert contents(album) == before


def test_coco_json_fits_a_labelling_tool_unless_it_is_complete(library, database, tmp_path):
    names, box = ["unused", "dog", "animal", "ball"], (10, 20, 40, 60)
    made.register(database, *["ring"] * 4, names=names)
    objects = [("animal", 0.6, (11, 20, 40, 61)), ("dog", 0.9, box), ("ball", 0.5, (30, 50, 40, 60))]
    generated.store(database, [Shown(f"{tmp_path}/photos/a.jpg", None, names, objects)], names)

    def exported(**options):
        count, coco = library.export(tmp_path / "a.json", **options), COCO(tmp_path / "a.json")
        labels = [coco.cats[annotation["category_id"]]["name"] for annotation in coco.anns.values()]
        assert count == len(labels)
        categories = {number: category["name"] for number, category in coco.cats.items()}
        return [image["file_name"] for image in coco.imgs.values()], sorted(labels), categories

    assert exported() == (["photos/a.jpg"], ["ball", "dog"], {1: "dog", 2: "ball"})
    assert json.loads((tmp_path / "a.json").read_text())["annotations"][0]["bbox"] == [10, 20, 30, 40]
    assert exported(classes=["unused", "animal"])[1:] == (["animal"], {1: "unused", 2: "animal"})
    everything = [f"{tmp_path}/photos/a.jpg"], ["animal", "ball", "dog"], dict(enumerate(names, 1))
    assert exported(complete=True) == everything
    with database.transaction() as connection:
        connection.execute(update(model_version).filter_by(class_id=4).values(tag_role="scene"))
    assert [exported()[1], exported(classes="ball")[1]] == [["dog"], ["ball"]]


def test_a_dataset_names_an_object_by_its_kind_and_has_no_general_scene(library, database, tmp_path):
    roles = {"dog": "kind", "animal": "general", "room": "general", "hat": "kind", "clothing": None}
    made.register(database, *["ring"] * len(roles), names=[*roles])
    with database.transaction() as connection:
        for version, (name, role) in enumerate(roles.items(), 1):
            connection.execute(update(model_version).filter_by(id=version).values(tag_role=role, tag=name))
    dog, hat, other, whole = (10, 20, 40, 60), (50, 0, 60, 10), (60, 20, 90, 60), (0, 0, *generated.SIZE)
    objects = [("animal", 0.95, dog), ("dog", 0.9, dog), ("animal", 0.8, other), ("room", 0.9, whole)]
    objects += [("clothing", 0.7, hat), ("hat", 0.6, hat)]
    generated.store(database, [Shown("/a.jpg", None, [*roles], objects)], [*roles])
    assert library.export(tmp_path / "a.json") == 3
    assert [entry["name"] for entry in COCO(tmp_path / "a.json").cats.values()] == ["dog", "animal", "hat"]


def test_a_yolo_export_spares_corrected_labels(library, album, tmp_path):
    folder = tmp_path / "set"
    assert [library.export(folder, form="yolo", query="no") for _ in range(2)] == [2, 2]
    label = next((folder / "labels").iterdir())
    label.write_text("")  # Its only box was wrong.
    before = contents(folder)
    with pytest.raises(SightdbError, match="has changed since"):
        library.export(folder, form="yolo")
    with pytest.raises(SightdbError, match="another dataset"):
        library.export(folder, form="yolo", path=album / "empty.jpg", replace=True)
    assert contents(folder) == before
    library.export(folder, form="yolo", classes=NAMES[::-1], replace=True)
    assert (label.read_text()[0], read_dataset("yolo", folder).classes) == ("1", NAMES[::-1])
    assert (folder / "classes.txt").read_text().splitlines() == NAMES[::-1]
