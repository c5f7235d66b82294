"""The installed program, as users run it."""

import csv
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from sightdb.cli import main
from tests import made


def invoke(*arguments, **options):
    """Run a command in this process, which saves its start-up."""
    return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False, **options)


def answer(*arguments):
    result = made.run(*arguments, "--format", "json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_the_main_job(dask, library, tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    labels = {shape: (shape, [(shape, made.BOX, 0)]) for shape in ("ring", "cross")}
    dataset = made.voc_dataset(tmp_path / "voc", labels)
    photos, sheet = dataset / "JPEGImages", tmp_path / "sheet.png"
    (photos / "caf\u00e9.jpeg").write_text("not a picture")
    models = [made.save_model(tmp_path / f"{shape}.mat", shape) for shape in labels]
    assert [row["name"] for row in answer("class", "import", *models)] == ["cross", "ring"]

    swept = made.run("index", photos, "--search", "wta", "--format", "json")
    report = json.loads(swept.stdout)
    assert report | {"detections": 0} == {
        "files": 2,
        "frames": 2,
        "detections": 0,
        "unchanged": 0,
        "failed": 1,
        "unreachable": 0,
    }
    assert "caf\u00e9.jpeg: not a picture" in swept.stderr
    assert "Indexing 3/3 files" in swept.stderr
    assert answer("index", photos, "--search", "wta")["unchanged"] == 3

    best = answer("search", "ring", "--sheet", sheet)[0]
    assert list(best)[:4] == ["path", "time_s", "score", "detections"]
    assert best["path"] == str(photos / "ring.jpg")
    assert best["detections"][0] == answer("detect", photos / "ring.jpg")[0]
    assert list(best["detections"][0]) == ["path", "class", "score", "confidence", "box"]
    assert best["detections"][0]["box"] == list(made.BOX)
    assert np.ptp(np.asarray(Image.open(sheet)), axis=2).max() > 100  # The photo is grey; its box is not.

    assert answer("sql", "select count(*) from detections") == [{"count": report["detections"]}]
    assert answer("eval", dataset, "--split", "test") == {
        "map": 1,
        "classes": {"cross": 1, "ring": 1},
        "objects": {"cross": 1, "ring": 1},
    }
    assert answer("status")["collections"] == [{"name": "default", "indexed": 2, "failed": 1, "missing": 0}]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["search", "rign"], 1, "did you mean 'ring'"),
        (["detect", "absent.jpg"], 1, "absent.jpg: No such file"),
        (["search", "ring", "--sheet", "absent/a.png"], 2, "there is no folder absent"),
        (["search", "ring", "--sheet", "a.txt"], 2, "must end in"),
        (["index", ".", "--wta", "k=5"], 2, "power of two"),
        (["index", ".", "--levels", "0"], 2, "from 1 to 20"),
    ],
)
def test_errors_are_a_line_and_a_status(shapes, arguments, status, message):
    result = made.run(*arguments)
    assert result.returncode == status
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_drawings_overwrite_no_input_and_no_other(shapes, photos):
    made.scene("ring").save(photos / "ring.jpg")
    made.scene("cross").save(photos / "ring.boxes.png")
    inputs = {path: path.read_bytes() for path in photos.iterdir()}
    listed = invoke(
        "detect", *inputs, "--draw", photos, "--min-score", 0.6, "--classes", "RING, cross", "--format", "csv"
    )
    assert len(listed.stdout.splitlines()) == 5
    assert inputs == {path: path.read_bytes() for path in inputs}
    assert len(list(photos.iterdir())) == 8


def test_the_life_of_a_class(library, tmp_path):
    def printed(*arguments):
        return json.loads(invoke(*arguments, "--format", "json").stdout)

    rings = made.box_table(tmp_path / "rings", {"ring": 10})
    drawn = tmp_path / "drawn.png"
    (tmp_path / "names.csv").write_text("/m/01,Ring\n/m/02,Ring road")
    assert printed("entities", "load", tmp_path / "names.csv")[0]["facts"] == 2
    (added,) = printed("class", "add", "ring", "--images", rings, "--parts", 3, "--prior", "dataset")
    assert (added["mid"], added["parts"], added["ap"]) == ("/m/01", 3, 1)
    assert [entity["classes"] for entity in printed("entities", "find", "ring")] == [["ring"], []]
    assert (
        printed("class", "link", "ring", "ring road")[0]["mid"] == printed("entities", "show", "m.02")["mid"]
    )

    measured = printed("eval", rings, "--coco", "--precision", 0.8, "--curves", drawn)
    assert (measured["map"], measured["recall"], measured["coco_map"] > 0.5) == (1, {"ring": 1}, True)
    curves = Image.open(drawn).size
    library.index(rings)
    assert printed("class", "show", "ring", "--draw", drawn)["prior"] == 1
    assert Image.open(drawn).size != curves

    invoke("class", "export", tmp_path / "a.pack")
    assert printed("class", "import", tmp_path / "a.pack", "--name", "hoop")[0]["mid"] == "/m/02"


def test_remove_counts_and_asks(shapes, photos):
    shapes.index(photos)
    assert json.loads(invoke("class", "show", "ring", "--format", "json").stdout)["detections"] == 1
    refused = invoke("class", "remove", "ring", input="n\n")
    assert (refused.exit_code, len(shapes.classes())) == (1, 2)
    assert "Remove ring and 1 detections?" in refused.stderr
    invoke("class", "remove", "ring", input="y\n")
    assert invoke("class", "list").stdout.split()[10:] == ["cross", "dpm", "1", "1", "4"]


def test_text_stays_text(library):
    query = r"select '=1+1' as a, -1.5 as a, E'\x1b[2J' as b, 'NaN'::real as c, null as d"
    query += ", 12345678901234567890 as e"
    assert list(csv.reader(invoke("sql", query, "--format", "csv").stdout.splitlines()))[1][:2] == [
        "'=1+1",
        "-1.5",
    ]
    assert "0001-01-01 00:00:00" in invoke("sql", "select '0001-01-01'::timestamp").stdout
    assert r"\x1b[2J" in invoke("sql", query).stdout
    assert json.loads(invoke("sql", query, "--format", "json").stdout) == [
        {"a": "=1+1", "a_2": -1.5, "b": "\x1b[2J", "c": "nan", "d": None, "e": 12345678901234567890}
    ]


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "sqlalchemy", "rich"}),
        (["search", "ring"], {"numba", "onnxruntime", "distributed", "alembic", "scipy"}),
    ],
)
def test_light_commands_import_nothing_heavy(shapes, arguments, unwanted):
    result = made.run(*arguments, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & unwanted


def test_only_the_first_run_says_that_it_is_compiling(tmp_path):
    script = (
        "import logging; logging.basicConfig(level='INFO');"
        "from sightdb.detect.kernels.products import spaced; spaced(0, 1, 1, 1, 1)"
    )
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    runs = [
        subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True) for _ in range(2)
    ]
    assert [(run.returncode, b"Compiling" in run.stderr) for run in runs] == [(0, True), (0, False)]
