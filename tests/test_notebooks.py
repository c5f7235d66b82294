"""The Python API as a notebook uses it: pictures in memory, tables, SQL parameters and rich display."""

import base64
import io
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from PIL import Image

import sightdb
from sightdb import SightdbError, UnreadableFileError
from sightdb.indexer.media.inputs import as_picture
from tests import made
from tests.cli.test_cli import invoke


def test_every_form_of_a_picture_gives_the_same_pixels(photos):
    path = photos / "ring.png"
    pixels, written = np.asarray(Image.open(path)), io.BytesIO()
    written.write(path.read_bytes())
    with path.open("rb") as file:
        forms = [
            *(path, str(path), path.read_bytes(), memoryview(path.read_bytes()), file, written),
            *(Image.open(path), Image.open(path).convert("RGBA"), pixels, pixels.astype(int)),
            *(pixels / 255, pixels.astype(np.float32), pixels.astype(np.uint16) * 257),
            (pixels / np.float32(255)).transpose(2, 0, 1),
            pixels[..., ::-1].copy()[..., ::-1],
        ]
        for form in forms:
            assert np.array_equal(as_picture(form, 10**6).pixels, pixels)
        assert not file.closed
    for grey in (pixels[..., 0], pixels[..., :1], pixels[None, ..., 0]):
        assert np.array_equal(as_picture(grey, 10**6).pixels, pixels[..., [0, 0, 0]])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_an_image_is_turned_as_its_file_is_and_keeps_its_size(tmp_path, suffix):
    exif, path = Image.Exif(), tmp_path / f"turned.{suffix}"
    exif[0x0112] = 6
    made.scene("ring").save(path, exif=exif)
    image = Image.open(path)
    assert as_picture(image, 1000).size == made.SIZE[::-1]
    assert np.array_equal(as_picture(image, 10**6).pixels, as_picture(path, 10**6).pixels)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "empty"),
        (b"words", "not a picture"),
        (io.StringIO("words"), "mode 'rb'"),
        (np.zeros((9, 9, 7)), r"shaped \(9, 9, 7\)"),
        (np.zeros((0, 9, 3)), "shaped"),
        (np.linspace(-2, 2, 81).reshape(9, 9), "not from -2 to 2"),
        (np.full((9, 9, 3), np.nan), "nan"),
        (Image.new("RGB", (0, 0)), "no pixels"),
        (None, "not NoneType"),
    ],
)
def test_a_bad_picture_is_named_by_its_position(source, cause):
    with pytest.raises(UnreadableFileError, match=f"<picture 2>: .*{cause}"):
        as_picture(source, 10**6, position=2)


def test_detect_like_and_draw_take_pictures_in_memory(shapes, photos):
    ring, cross, errors = made.scene("ring"), np.asarray(made.scene("cross")), []
    found = shapes.detect([ring, b"junk", cross, photos / "ring.png"], on_error=errors.append)
    assert found.to_pandas()[["path", "class"]].values.tolist() == [
        ["<picture 0>", "ring"],
        ["<picture 2>", "cross"],
        [str(photos / "ring.png"), "ring"],
    ]
    assert ([error.path for error in errors], found[0].box) == (["<picture 1>"], found[2].box)
    assert [len(shapes.detect(pictures)) for pictures in (cross, np.stack([cross] * 2))] == [1, 2]
    assert sightdb.draw(ring, found[:1]) == sightdb.draw(photos / "ring.png", found[:1]) != ring
    shapes.index(photos)
    for example in (cross, Image.fromarray(cross), (photos / "cross.png").read_bytes()):
        assert shapes.search(like=example)[0].path == str(photos / "cross.png")


def test_every_list_of_results_becomes_a_table(shapes, photos, tmp_path):
    shapes.index(photos)
    hits, status = shapes.search("ring or cross"), shapes.status()
    frame = shapes.frame(hits[0].frame_id)
    dataset = made.voc_dataset(tmp_path / "voc", {"a": ("ring", [("ring", made.BOX, 0)])})
    for results, column, length in [
        (hits[1:], "x1", 1),
        (hits[0].detections, "class", 1),
        (pickle.loads(pickle.dumps(shapes.classes())), "name", 2),
        (shapes.find_classes("absent"), "name", 0),
        (shapes.find_entities("absent"), "mid", 0),
        (shapes.detect(made.scene("nothing")), "y1", 0),
        (shapes.check(), "problem", 0),
        (shapes.evaluate(dataset, classes="ring"), "ap", 1),
        (status.collections, "indexed", 1),
        (status.latest_sweeps, "outcome", 1),
        (status.latest_failures, "error", 0),
        (frame.detections, "x0", 1),
        (frame.marks, "is_right", 0),
        (frame.timeline, "start_s", 0),
    ]:
        assert len(results.to_pandas()[column]) == length
    assert tuple(frame.detections.to_pandas().loc[0, "x0":"y1"]) == frame.detections[0].box


def test_sql_parameters_stay_values(shapes):
    odd = "it's 100%; %s"
    assert shapes.sql("select %s, '5%%'", [odd]).rows == [(odd, "5%")]
    assert shapes.sql("select '5%'").rows == [("5%",)]
    named = {"names": np.array(["ring", odd]), "version": np.int64(1), "path": Path("/a")}
    statement = "select name, %(path)s from classes where name = any(%(names)s) and version = %(version)s"
    assert shapes.sql(statement, named).rows == [("ring", "/a")]
    printed = invoke("sql", "select %s, %s + 1", "--param", odd, "--param", 2, "--format", "csv")
    assert printed.stdout.splitlines()[1] == f"{odd},3"
    for parameters in ("r", 5, [], [1, 2], {"name": 1}, [object()], ["\0"], ["\udce9"]):
        with pytest.raises(SightdbError):
            shapes.sql("select %s", parameters)


def test_hits_show_as_pictures(shapes, photos):
    shapes.index(photos)
    hits = shapes.search("ring or cross")

    def shown(value):
        html = DisplayFormatter().format(value)[0]["text/html"]
        return Image.open(io.BytesIO(base64.b64decode(re.search('base64,([^"]*)', html)[1]))), html

    sheet = sightdb.contact_sheet(hits)
    assert np.abs(np.asarray(shown(hits)[0], int) - np.asarray(sheet)).mean() < 4
    assert shown(hits[0])[0].size == shown(hits[:1])[0].size != sheet.size
    assert "first 20 of 22" in shown(sightdb.Hits(hits * 11))[1]
