"""Renaming a class, and listing, measuring and restoring its versions."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from sightdb import SightdbError, SweepReport
from sightdb.cli import main
from tests import made


def answer(*arguments):
    result = CliRunner().invoke(main, [*map(str, arguments), "--format", "json"], catch_exceptions=False)
    return json.loads(result.stdout)


def test_an_old_version_is_listed_measured_and_restored(shapes, database, photos, tmp_path):
    objects = [("ring", made.BOX, 0)]
    dataset = made.voc_dataset(tmp_path / "VOC", {"a": ("ring", objects), "b": ("ring", objects)})
    (first,) = shapes.classes("ring")
    made.register(database, "cross", names=["ring"], replace=True)
    shapes.set_classes("ring", budget=2, prior=0.5)
    shapes.index(photos)
    assert [Path(hit.path).stem for hit in shapes.search("ring")] == ["cross"]

    assert shapes.evaluate(dataset, classes="ring").map == 0
    assert answer("eval", dataset, "--classes", "ring", "--version", 1)["map"] == 1
    listed = [
        (v["version"], v["active"], v["ap"], v["ap_objects"]) for v in answer("class", "versions", "RING")
    ]
    assert listed == [(1, False, 1, 2), (2, False, None, None), (3, True, 0, 2)]
    assert shapes.sql("select ap, ap_objects from classes where name = 'ring'").rows == [(0, 2)]

    (restored,) = answer("class", "restore", "ring", 1)
    assert (restored["version"], restored["ap"], restored["ap_objects"]) == (4, 1, 2)
    again = shapes.restore_class("ring", 4)
    assert (again.version, again.budget, again.prior, again.floor) == (4, 5, first.prior, first.floor)
    shapes.index()
    assert [Path(hit.path).stem for hit in shapes.search("ring")] == ["ring"]

    with pytest.raises(SightdbError, match="'ring' has no version 9; it has 1 to 4"):
        shapes.restore_class("ring", 9)
    with pytest.raises(SightdbError, match="a version belongs to one class"):
        shapes.evaluate(dataset, version=1)


def test_a_renamed_class_keeps_its_rows_and_needs_no_sweep(shapes, photos):
    shapes.index(photos)
    (hit,) = shapes.search("ring")
    shapes.mark(hit.frame_id, "ring", made.BOX, right=True)
    assert answer("class", "rename", "ring", " hoop ")[0]["name"] == "hoop"
    assert shapes.rename_class("hoop", "Hoop").name == "Hoop"
    (renamed,) = shapes.search("hoop")
    assert (renamed.score, renamed.detections[0].class_name) == (hit.score, "Hoop")
    assert (shapes.count_marks("hoop"), shapes.index()) == (1, SweepReport(unchanged=2))
    for old, new, cause in [
        ("hoop", "CROSS", "already exists"),
        ("hoop", "\n", "cannot name"),
        ("ring", "x", "no class"),
    ]:
        with pytest.raises(SightdbError, match=cause):
            shapes.rename_class(old, new)


def test_the_forest_follows_a_new_name(library):
    library.restore(Path(__file__).parents[1] / "migrations" / "released" / "backup.zip")
    library.rename_class("ring", "hoop")
    library.rename_class("circle", "disc")
    assert library.forest().classes == ["cross", "hoop"]
