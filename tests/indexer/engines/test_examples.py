"""Neural classes from examples, and `auto`, with a pretend detector that sees only colours."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image

from sightdb import NewClass, Recipe, UnreadableFileError
from sightdb.detect.geometry import iou
from sightdb.detect.neural.backbone import Backbone
from sightdb.detect.neural.classifiers import EXAMPLE_CLASS
from sightdb.detect.neural.windows import Windows
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.sweep import tasks
from sightdb.indexer.training_runs.choosing import with_engine
from sightdb.store.catalog.registry import Checkpoint
from tests import made
from tests.cli.test_cli import invoke
from tests.detect.neural.test_classifiers import DIMENSIONS

SIDE, TILE_PX = 11, 20
COLOURS = {"red": (250, 20, 20), "green": (20, 250, 20), "blue": (20, 20, 250)}
NEURAL = Recipe(engine="neural", naming="none")


class Tiles:
    """A backbone with a window for each tile. Red is an everyday thing, and blue is never kept."""

    batch_size, kept = 1, Backbone.kept
    things = np.eye(DIMENSIONS, dtype="f4")[:1] - np.eye(DIMENSIONS, dtype="f4")[2]

    def cached_queries(self, names):
        return self.things

    def windows(self, pictures):
        corners = np.indices((SIDE, SIDE)).reshape(2, -1)[::-1].T
        boxes, found = np.hstack([corners, corners + 1]) / SIDE, []
        for pixels in pictures:
            colours = np.reshape(Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BOX), (-1, 3))
            features = np.random.default_rng(pixels.sum()).normal(0, 0.1, (SIDE**2, DIMENSIONS))
            features[:, :3] += (colours - colours.mean(axis=1, keepdims=True)) / 30
            found.append(Windows(features.astype("f4"), np.full(SIDE**2, -4.0), boxes))
        return found


@pytest.fixture(autouse=True)
def tiles(monkeypatch):
    monkeypatch.setattr(checkpoints, "identify", lambda name: Checkpoint(name, None, "tiles", DIMENSIONS))
    monkeypatch.setattr(checkpoints, "load", lambda _: Tiles())


def mosaics(folder, count, seed=0):
    """Each picture has a tile of each colour, whose label is a fifth wider on both sides."""
    folder.mkdir()
    rng, rows = np.random.default_rng(seed), ["filename,class,xmin,ymin,xmax,ymax"]
    for number in range(count):
        picture = Image.new("RGB", (SIDE * TILE_PX,) * 2, "grey")
        for name, (x, y) in zip(COLOURS, rng.permuted([[1, 5, 9]] * 2, axis=1).T * TILE_PX, strict=True):
            picture.paste(COLOURS[name], (x, y, x + TILE_PX, y + TILE_PX))
            rows.append(f"{number}.png,{name},{x - 4},{y},{x + TILE_PX + 4},{y + TILE_PX}")
        picture.save(folder / f"{number}.png")
    (folder / "boxes.csv").write_text("\n".join(rows))
    return folder


def rows_of(library, name):
    query = "select path, score, x0, y0, x1, y1 from detections where class = %s order by 1, 2 desc"
    return library.sql(query, [name]).rows


def test_rows_are_the_same_from_kept_windows_and_from_files(library, tmp_path, monkeypatch):
    examples, album = mosaics(tmp_path / "examples", 4), mosaics(tmp_path / "album", 2, seed=1)
    library.train(examples, classes=["red", "blue"], recipe=NEURAL)
    library.index(album)
    truths = [line.split(",") for line in (album / "boxes.csv").read_text().split()[1:4]]
    for _, name, *box in truths[::2]:
        assert iou(np.array([rows_of(library, name)[0][2:]]), np.array([box], float)) > 0.9

    with monkeypatch.context() as patch:
        patch.setattr(tasks, "Media", None)
        library.add_classes(NewClass("later red", examples, label="red"), recipe=NEURAL)
        library.index()
    library.add_classes(NewClass("later blue", examples, label="blue"), recipe=NEURAL)
    library.index()
    for name in ("red", "blue"):
        assert rows_of(library, f"later {name}") == rows_of(library, name)
    assert library.check() == []


def test_a_pack_holds_the_whole_class_and_is_checked(library, tmp_path):
    examples, pack = mosaics(tmp_path / "examples", 3), tmp_path / "blue.pack"
    library.add_classes(NewClass("blue", examples), recipe=NEURAL)
    before = library.detect(examples / "0.png")
    library.export_classes(pack)
    library.import_classes(pack, replace=True)
    assert library.detect(examples / "0.png") == before != []
    with zipfile.ZipFile(pack) as whole, zipfile.ZipFile(tmp_path / "bad.pack", "w") as damaged:
        assert json.loads(whole.read("sightdb-pack.json"))["format"] == 2
        for name in whole.namelist():
            is_record = name.endswith("example_class")
            damaged.writestr(name, np.ones(1, EXAMPLE_CLASS).tobytes() if is_record else whole.read(name))
    with pytest.raises(UnreadableFileError, match="from examples is not whole"):
        library.import_classes(tmp_path / "bad.pack", replace=True)


def test_marks_lead_a_class_beyond_the_kept_windows(library, tmp_path):
    album = mosaics(tmp_path / "album", 4, seed=1)
    library.add_classes(NewClass("red", mosaics(tmp_path / "examples", 1)), recipe=NEURAL)
    library.index(album)
    frames = dict(library.sql("select path, frame_id from frames").rows)
    for file, name, *box in (line.split(",") for line in (album / "boxes.csv").read_text().split()[1:]):
        library.mark(frames[str(album / file)], "red", [*map(int, box)], right=name != "green")

    def best_iou_with_blue():
        found = library.detect(album / file, min_confidence=0, labels=None)
        return iou(np.array([hit.box for hit in found]), np.array([box], float)).max()

    assert best_iou_with_blue() < 0.3
    result = library.refine("red")
    assert (result.accepted, result.held_out) == (True, 12)
    assert best_iou_with_blue() > 0.8


def test_auto_keeps_the_better_engine_for_each_class_and_says_so(library, tmp_path):
    rings, examples = made.box_table(tmp_path / "rings", {"ring": 4}), mosaics(tmp_path / "examples", 4)
    (manifest := tmp_path / "classes.csv").write_text(f"name,images\nring,{rings}\nblue,{examples}\n")
    result = invoke("class", "add", "--manifest", manifest, "--engine", "auto", "--naming", "none")
    assert {info.name: info.engine for info in library.classes()} == {"ring": "dpm", "blue": "neural"}
    assert "Kept dpm for 'ring': the cross-validated APs on " in result.stderr
    report = library.add_classes(NewClass("single", examples / "0.png", box=(20, 20, 40, 40)))
    assert (report.choices["single"].engine, report.choices["single"].aps) == ("neural", {})


def test_auto_is_the_default_only_where_sweeps_run_the_detector(library, database, tmp_path):
    def default(**options):
        with database.transaction() as connection:
            return with_engine(connection, Recipe(**options))

    examples, mislabelled = mosaics(tmp_path / "examples", 2), mosaics(tmp_path / "mislabelled", 5)
    shutil.copy(mosaics(tmp_path / "others", 5, seed=1) / "boxes.csv", mislabelled)
    assert "--engine auto" in invoke("class", "add", "green", "--images", mislabelled).stderr
    assert default().engine == "dpm"
    library.add_classes(NewClass("red", examples), recipe=NEURAL)
    assert default() == Recipe(engine="auto", naming="none")
    others = default(effort="full"), default(parts=4), default(checkpoint="another"), default(engine="dpm")
    assert {recipe.engine for recipe in others} == {"dpm"}


def test_drawn_boxes_get_the_engine_that_sweeps_run_and_more_can_join(library, tmp_path):
    examples = mosaics(tmp_path / "examples", 2)
    library.add_classes(NewClass("red", examples), recipe=NEURAL)
    library.index(examples, classes="red")
    for red, *_ in library.markables(library.search("red")):
        info = library.teach("drawn", [(red.frame_id, red.box)])
    assert (info.engine, info.version, len(library.class_details("drawn").examples)) == ("neural", 2, 2)
