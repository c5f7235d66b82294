"""What an output may overwrite, what an interrupted one leaves behind, and how names are spelled in it."""

import csv
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image

import sightdb
from sightdb import SightdbError
from sightdb.plotting import curves, dendrogram
from sightdb.plotting.picture_files import require_picture_path
from sightdb.saving import saving
from sightdb.text import as_text
from tests import made
from tests.cli.test_cli import invoke


def test_no_command_overwrites_a_users_file(shapes, tmp_path, monkeypatch):
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    made.scene("ring").save("photo.jpg")
    for name in ("list.csv", "a.pack", "a.zip", "absent.boxes.png"):
        (folder / name).write_text("path,title\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    # The absent inputs show that the refusal comes before any work.
    for command in (
        "search absent --sheet photo.jpg",
        "class show absent --draw photo.jpg",
        "forest show --draw photo.jpg",
        "eval absent --curves photo.jpg",
        "detect absent.jpg --draw .",
        "export list.csv --query absent",
        "class export a.pack --classes absent",
        "backup a.zip",
    ):
        with pytest.raises(SightdbError, match=r"exists.*--replace"):
            invoke(*command.split())
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    for command in (
        "search ring --sheet photo.jpg",
        "export list.csv",
        "class export a.pack",
        "backup a.zip",
    ):
        invoke(*command.split(), "--replace")
    assert [path.name for path in folder.iterdir() if path.read_bytes() == before[path]] == [
        "absent.boxes.png"
    ]
    for write, name in ((shapes.export_classes, "a.pack"), (shapes.backup, "a.zip")):
        with pytest.raises(SightdbError, match="exists"):
            write(name)


@pytest.mark.parametrize(
    "command",
    [
        "export a.csv",
        "export a.json",
        "export a.parquet",
        "search ring --sheet a.jpg",
        "class show ring --draw a.png",
    ],
)
def test_an_output_is_replaced_until_it_is_edited(shapes, tmp_path, command):
    *arguments, name = command.split()
    (folder := tmp_path / "work").mkdir()
    path, copy = folder / name, folder / f"copy-{name}"
    invoke(*arguments, path)
    invoke(*arguments, path)
    assert [*folder.iterdir()] == [path]

    written = shutil.copy(path, copy).read_bytes()  # It has no receipt, like the outputs of earlier versions.
    invoke(*arguments, copy)
    invoke(*arguments, copy)
    assert [kept.read_bytes() for kept in folder.glob("*.bak")] == [written]

    path.write_bytes(written + b"\n")
    with pytest.raises(SightdbError, match="has changed since sightdb wrote it"):
        invoke(*arguments, path)
    assert path.read_bytes() == written + b"\n"


@pytest.mark.parametrize("name", ["plot.png", "plot.jpg"])
def test_plots_without_a_receipt_are_told_from_a_users_plots(tmp_path, name):
    for plot in (curves, dendrogram):
        Figure(plot.figure_inches(20)).savefig(tmp_path / name)
        require_picture_path(tmp_path / name, replace=False)
    Figure().savefig(tmp_path / name)
    with pytest.raises(SightdbError, match="did not write it"):
        require_picture_path(tmp_path / name, replace=False)


def test_a_drawing_that_was_edited_is_kept(photos, tmp_path):
    paths, drawing = [photos / "ring.png"], tmp_path / "ring.boxes.png"
    sightdb.save_drawings(paths, [], tmp_path)
    Image.new("RGB", (9, 9)).save(drawing)
    with pytest.raises(SightdbError, match="has changed"):
        sightdb.save_drawings(paths, [], tmp_path)
    sightdb.save_drawings(paths, [], tmp_path, replace=True)
    with Image.open(drawing) as image:
        assert image.size == made.scene("ring").size


def test_an_empty_list_of_classes_is_not_all_of_them(shapes, tmp_path):
    with pytest.raises(SightdbError, match="list of classes is empty"):
        shapes.export(tmp_path / "a.csv", classes=[])
    with pytest.raises(SightdbError, match="list of classes is empty"):
        shapes.export_classes(tmp_path / "a.pack", [])
    assert (shapes.classes([]), [*tmp_path.glob("a.*")]) == ([], [])


@pytest.mark.parametrize("setup", ["pass", "os.O_TMPFILE = os.O_DIRECTORY"], ids=["O_TMPFILE", "without it"])
def test_a_terminated_save_leaves_only_the_earlier_file(tmp_path, setup):
    (path := tmp_path / "a.zip").write_bytes(b"first")
    path.chmod(0o640)
    script = f"""if True:
        import os, pathlib, signal, sys
        from sightdb.saving import saving
        {setup}
        with saving(pathlib.Path(sys.argv[1])) as file:
            file.write(b"second")
        with saving(pathlib.Path(sys.argv[1])) as file:
            file.write(bytes(100_000))
            signal.raise_signal(signal.SIGTERM)
    """
    assert subprocess.call([sys.executable, "-c", script, path], umask=0o022) == -signal.SIGTERM
    assert ([*tmp_path.iterdir()], path.read_bytes(), path.stat().st_mode & 0o777) == (
        [path],
        b"second",
        0o640,
    )


def test_a_file_may_have_the_longest_name(tmp_path):
    with saving(tmp_path / ("a" * 255)) as file:
        file.write(b"whole")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"whole"]


@given(
    st.lists(st.sampled_from([b"\\", b"x", b"5c", b"e9", b"\xe9", b"\xc3", b"\xa9", b"\\x"])).map(b"".join)
)
@example(rb"\xe9")
@example(rb"\x5cxe9")
def test_a_path_can_be_recovered_from_its_spelling(name):
    spelled = as_text(os.fsdecode(name)).encode()
    assert re.sub(rb"\\x(5c|[89a-f][0-9a-f])", lambda match: bytes([int(match[1], 16)]), spelled) == name


def test_every_format_spells_a_path_alike(shapes, tmp_path):
    spellings = {
        b"caf\xe9.png": r"caf\xe9.png",
        rb"caf\xe9.png": r"caf\x5cxe9.png",
        rb"a\xmas.png": r"a\xmas.png",
        b"a\r=1+1.png": "a\r=1+1.png",
    }
    (folder := tmp_path / "odd").mkdir()
    for name in spellings:
        made.scene("ring").save(folder / os.fsdecode(name))
    shapes.index(folder)
    expected = {f"{folder}/{name}" for name in spellings.values()}
    for command in (["search", "ring"], ["sql", "table files"], ["export"]):
        printed = invoke(*command, "--format", "csv").stdout_bytes.decode()
        assert {row["path"] for row in csv.DictReader(io.StringIO(printed, newline=""))} == expected
    for command in (["search", "ring"], ["sql", "table files"]):
        assert {row["path"] for row in json.loads(invoke(*command, "--format", "json").stdout)} == expected
        table = invoke(*command).stdout
        assert (table.count(r"caf\xe9.png"), table.count(r"caf\x5cxe9.png")) == (1, 1)
