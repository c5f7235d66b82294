"""Adding and training classes through the public API."""

import io
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from PIL import Image, ImageDraw

from sightdb import Library, NewClass, Recipe, Settings, SightdbError, UnreadableFileError
from sightdb.detect.dpm.clutter import clutter
from sightdb.detect.dpm.model import Models
from sightdb.detect.geometry import iou
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog.stored import stored_models
from tests import made

SMALL = Recipe("full", components=1, parts=3)


@pytest.fixture
def dataset(tmp_path):
    return made.box_table(tmp_path / "set", {"ring": 10, "cross": 10})


def stored(library, name):
    with library._database.transaction() as connection:
        return next(stored_models(connection, catalog.class_ids(connection, [name]), examples=True))


def finds(library, photos, **names):
    """Whether all detections in each shape's picture are of the class so named, and the best is in place."""
    found = [library.detect(photos / f"{shape}.png") for shape in names]
    named = [{hit.class_name for hit in each} for each in found] == [{name} for name in names.values()]
    return named and iou(np.array([each[0].box for each in found]), np.array([made.BOX])).min() > 0.7


class TestInThisProcess:
    @pytest.mark.parametrize(
        "recipe", [Recipe(), Recipe(root=False), SMALL, Recipe("full", components=2, root=False)]
    )
    def test_a_dataset_trains_and_the_run_is_recorded(self, library, dataset, photos, recipe):
        report = library.train(dataset, recipe=recipe)
        assert [(info.name, info.ap, info.recall, info.flag) for info in report.classes] == [
            ("cross", 1, 1, None),
            ("ring", 1, 1, None),
        ]
        assert finds(library, photos, ring="ring", cross="cross")
        assert bool(len(Models.from_buffers(*stored(library, "ring").model).root_weights)) == recipe.root
        columns = "outcome, effort, dataset, classes, pictures, objects, seconds > 0, settings -> 'seed'"
        assert library.sql(f"select {columns} from training_runs").rows == [
            ("done", recipe.effort, str(dataset), 2, 20, 20, True, 0)
        ]
        assert library.sql("select distinct split, pictures, run_id from class_ap").rows == [
            ("held out of all", 4, report.run_id)
        ]

    def test_measuring_on_the_training_pictures_is_pointed_out(self, library, dataset, caplog):
        library.train(dataset, classes="ring")
        library.evaluate(dataset)
        assert "trained on the split 'all' of the same pictures" in caplog.text

    def test_one_box_is_enough(self, library, dataset, photos):
        box = next(made.scattered("ring", 1))[1]
        (info,) = library.add_classes(NewClass("hoop", dataset / "ring-0.png", box=box)).classes
        assert (info.ap, info.recall, finds(library, photos, ring="hoop")) == (None, None, True)

    def test_pictures_need_no_boxes(self, library, tmp_path, photos):
        for shape in ("ring", "cross"):
            made.box_table(tmp_path / "set" / shape, {shape: 10}).joinpath("boxes.csv").unlink()
        (alone,) = library.add_classes(NewClass("ring", tmp_path / "set/ring")).classes
        (against,) = library.add_classes(
            NewClass("cross", tmp_path / "set", negatives=tmp_path / "set/ring")
        ).classes
        assert [(alone.ap, alone.recall), (against.ap, against.recall)] == [(None, 1), (1, 1)]
        assert finds(library, photos, ring="ring", cross="cross")
        assert [info.ap for info in library.train(tmp_path / "set", recipe=SMALL, replace=True).classes] == [
            1,
            1,
        ]

    def test_the_seed_and_nothing_else_decides_the_model(self, library, dataset):
        weights = []
        for seed, classes in ((0, None), (0, "RING"), (1, "ring")):
            library.train(dataset, classes=classes, recipe=Recipe("full", 1, 3, seed=seed), replace=True)
            weights.append(Models.from_buffers(*stored(library, "ring").model).part_weights.tobytes())
        assert weights[0] == weights[1] != weights[2]

    def test_a_new_class_changes_no_other(self, shapes, dataset, photos):
        def old_classes():
            shapes.index(photos)
            rows = shapes.sql("select * from detections where class <> 'hoop' order by path, score").rows
            return rows, [
                hit for hit in shapes.detect(photos / "ring.png", min_score=0) if hit.class_name != "hoop"
            ]

        before = old_classes()
        shapes.add_classes(NewClass("hoop", dataset, label="Ring"))
        assert (old_classes(), len(before[0])) == (before, 2)
        assert len(shapes.search("hoop")) == 1

    def test_a_failed_run_leaves_the_old_version_and_a_good_one_keeps_its_examples(
        self, shapes, dataset, tmp_path
    ):
        (tmp_path / "junk").mkdir()
        (tmp_path / "junk" / "a.jpg").write_text("no")
        with pytest.raises(SightdbError, match="already exists; add --replace"):
            shapes.add_classes(NewClass("RING", dataset))
        with pytest.raises(SightdbError, match=r"cannot train 'ring': .*a\.jpg: not a picture"):
            shapes.add_classes(NewClass("ring", tmp_path / "junk"), replace=True)
        assert shapes.classes("ring")[0].version == 1
        assert shapes.add_classes(NewClass("ring", dataset), replace=True).classes[0].version == 2
        assert shapes.sql("select outcome, error is null from training_runs order by run_id").rows == [
            ("failed", False),
            ("done", True),
        ]
        shutil.rmtree(dataset)
        crops = stored(shapes, "ring").examples
        pixels = np.asarray(Image.open(io.BytesIO(crops[0].jpeg)).convert("L"))
        (x0, y0, x1, y1) = np.int_(crops[0].box)
        assert (len(crops), (pixels < 60).sum()) == (10, (pixels[y0:y1, x0:x1] < 60).sum())

    def test_useless_boxes_are_skipped_by_name(self, library, dataset, caplog):
        with (dataset / "boxes.csv").open("a") as table:
            table.write("ring-0.png,ring,5,5,5,90\nring-1.png,ring,5,5,25,25\n")
            table.write("ring-2.png,ring,300,5,400,90\nring-3.png,dot,1,1,4,4\n")
        report = library.train(dataset, classes=["ring", "dot"])
        assert ([info.name for info in report.classes], [*report.failed]) == (["ring"], ["dot"])
        assert all(f"ring-{number}.png: it is too small" in caplog.text for number in range(3))

    def test_thin_objects_train(self, library, tmp_path):
        rows = ["filename,xmin,ymin,xmax,ymax"]
        for number in range(6):
            picture, x = made.scene("nothing", seed=number), 30 + 20 * number
            ImageDraw.Draw(picture).rectangle((x, 20, x + 3, 140), "black")
            picture.save(tmp_path / f"{number}.png")
            rows.append(f"{number}.png,{x},20,{x + 4},141")
        (tmp_path / "poles.csv").write_text("\n".join(rows))
        library.add_classes(NewClass("pole", annotations=tmp_path / "poles.csv"))
        x0, y0, x1, y1 = library.detect(tmp_path / "0.png", min_score=0, settings=Settings(min_pixels=0))[
            0
        ].box
        assert x0 == pytest.approx(30, abs=6)
        assert x1 - x0 == pytest.approx(4, abs=3)
        assert y0 == pytest.approx(20, abs=20)
        assert y1 == pytest.approx(141, abs=20)

    def test_a_class_of_nothing_in_particular_is_flagged(self, library, tmp_path, caplog):
        for seed in range(40):
            Image.fromarray(clutter(200 + seed)[:120, :120]).save(tmp_path / f"{seed}.png")
        (info,) = library.add_classes(NewClass("stuff", tmp_path)).classes
        assert "fires on everything" in info.flag
        assert "'stuff' fires on everything" in caplog.text

    def test_a_manifest_tells_namesakes_apart_and_resumes(self, library, dataset, tmp_path):
        (tmp_path / "names.csv").write_text("/m/01,Jaguar\n/m/02,Jaguar\n/m/03,Wheel\n")
        library.load_entities(tmp_path / "names.csv")
        box = ";".join(map(str, next(made.scattered("ring", 1))[1]))
        rows = ["My classes", "Name;MID;Images;Label;x0;y0;x1;y1", ";/m/01;set;ring", "jaguar;m.02;set;cross"]
        rows += [f"wheel;;set\\ring-0.png;;{box}", "dot;;set/ring-0.png;;1;1;3;3"]
        (tmp_path / "classes.csv").write_text("\r\n".join(rows))
        assert [*library.add_classes(tmp_path / "classes.csv").failed] == ["dot"]
        (tmp_path / "classes.csv").write_text("\r\n".join(rows).replace("1;1;3;3", box))
        report = library.add_classes(tmp_path / "classes.csv")
        assert [(new.name, new.mid, new.version, new.run_id == report.run_id) for new in report.classes] == [
            ("dot", None, 1, True), ("Jaguar (/m/01)", "/m/01", 1, False),
            ("jaguar (/m/02)", "/m/02", 1, False), ("wheel", "/m/03", 1, False),
        ]  # fmt: skip
        later = library.add_classes([NewClass("Wheel", dataset, label="ring", mid="/m/04")], replace=True)
        assert [info.name for info in later.classes] == ["Wheel (/m/04)"]

    def test_mistakes_are_named_before_any_work(self, library, dataset, tmp_path):
        for new, message in [
            (NewClass("square", dataset), "nothing labelled 'square'; its labels are .*ring"),
            (NewClass("ring", tmp_path / "absent"), "absent does not exist"),
            (NewClass("ring", dataset, mid="Ring"), "no loaded entity is named 'Ring'"),
        ]:
            with pytest.raises(SightdbError, match=message):
                library.add_classes(new)
        with pytest.raises(SightdbError, match="needs example pictures"):
            library.add_classes(NewClass("ring"), recipe=Recipe(engine="dpm"))
        for text, message in [
            ("ring,set", "no header like name,mid,images"),
            ("name,photo,x0,y0,x1,y1\nring,a.png,1,1,9,9", "line 2 has a box but no picture"),
        ]:
            (tmp_path / "classes.csv").write_text(text)
            with pytest.raises(UnreadableFileError, match=message):
                library.add_classes(tmp_path / "classes.csv")
        assert library.sql("select * from training_runs").rows == []

    def test_raccoons_from_their_own_split(self, library, shared):
        library.train(shared / "annotated" / "raccoon_voc")
        result = library.evaluate(shared / "annotated" / "raccoon_voc")
        assert (result.split, result.map > 0.4) == ("test", True)


def test_a_killed_run_resumes_to_the_same_model(dask, library, dataset):
    command = [made.PROGRAM, "train", dataset, "--effort", "full", "--components", "1", "--parts", "3"]
    outcomes = "select outcome from training_runs order by run_id"
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True) as run:
        while run.poll() is None and not any(library.home.glob("training/*/model-2-*")):
            time.sleep(0.01)
        assert library.sql(outcomes).rows == [("running",)]
        os.killpg(run.pid, signal.SIGKILL)
    checkpoint = next(library.home.glob("training/*/model-2-*"))
    written, still = checkpoint.stat().st_mtime_ns, []
    library.train(
        dataset,
        recipe=SMALL,
        progress=lambda *_: still.append(checkpoint.exists() and checkpoint.stat().st_mtime_ns),
    )
    assert {*still} - {False} == {written}
    assert library.sql(outcomes).rows == [("interrupted",), ("done",)]
    assert [*library.home.glob("training/*")] == []
    resumed = stored(library, "ring")
    with Library(scheduler="threads") as undisturbed:
        undisturbed.train(dataset, recipe=SMALL, replace=True)
    assert all(map(np.array_equal, stored(library, "ring").model, resumed.model))
