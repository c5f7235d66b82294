"""Labels and lists that are easily misread: each gives what was meant, or a message that says why not."""

import json
import os

import numpy as np
import pytest
from PIL import Image, ImageOps

from sightdb import UnreadableFileError
from sightdb.indexer.datasets import TO_TRAIN, files, read_dataset
from sightdb.indexer.formats import freebase, tables
from sightdb.indexer.media.pictures import read_picture
from sightdb.indexer.sweep.manifest import read_manifest as read_sweep_manifest
from sightdb.indexer.training_runs.manifest import read_manifest as read_class_manifest
from tests.indexer.datasets.test_datasets import (
    APART,
    BESIDE,
    EXPECTED,
    HEADER,
    YOLO,
    coco,
    labels,
    write,
    xml,
)

BOX = [20, 16, 100, 80]
YAML = {"data.yaml": "train: images\nnames: [ring]"}


def boxes(path):
    """The boxes of each picture, placed on the real picture."""
    return [
        entry.boxes(read_picture(entry.path, 100).size).round(3).tolist()
        for entry in read_dataset(path, None, TO_TRAIN).pictures
    ]


def sized_coco(size, *corners):
    """A picture named by its number for each box."""
    return json.dumps(
        {
            "categories": [{"id": 1, "name": "ring"}],
            "images": [
                {"id": n, "file_name": f"{n}.png", "width": size[0], "height": size[1]}
                for n in range(len(corners))
            ],
            "annotations": [
                {"image_id": n, "category_id": 1, "bbox": [x0, y0, x1 - x0, y1 - y0]}
                for n, (x0, y0, x1, y1) in enumerate(corners)
            ],
        }
    )


def save_turned(path, orientation, box=BOX):
    """Save 200x160 pixels with a white box, and return where Pillow shows that box."""
    image = Image.new("L", (200, 160))
    image.paste(255, box)
    (exif := Image.Exif())[0x0112] = orientation
    image.save(path, exif=exif)
    with Image.open(path) as saved:
        return [*ImageOps.exif_transpose(saved).getbbox()]


@pytest.mark.parametrize(
    "table",
    [
        f"width,height,{HEADER}\n400,320,a,ring,40,32,200,160\n,,b",
        "image,label,x,y,w,h,image_width,image_height\na,ring,10,8,40,32,100,80\nb",
        f"width,height,{HEADER}\n80,64,a,ring,20,16,100,80\n,,b",
        f"width,height,{HEADER}\n400,320,a,ring,0.1,0.1,0.5,0.5\n,,b",
    ],
    ids=["shrunk", "enlarged", "the box's own size", "shares"],
)
def test_a_table_s_boxes_follow_a_resized_picture(tmp_path, table):
    assert labels(write(tmp_path, BESIDE | {"x.csv": table})) == EXPECTED


@pytest.mark.parametrize("cells", ["40,32,200,160,400,320", "0.1,0.1,0.5,0.5,,"])
def test_a_class_manifest_s_boxes_do_too(tmp_path, cells):
    save_turned(tmp_path / "a.png", 1)
    write(tmp_path, {"x.csv": f"{HEADER},width,height\na.png,ring,{cells}"})
    assert [[*new.box] for new in read_class_manifest(tmp_path / "x.csv")] == [BOX]


def test_a_box_over_the_edge_is_still_scaled(tmp_path):
    write(tmp_path, {"0.png": "", "x.json": sized_coco((400, 320), (40, 32, 406, 160))})
    assert labels(tmp_path)["0"][0][1] == [20, 16, 203, 80]


def test_coco_boxes_in_shares(tmp_path):
    assert labels(write(tmp_path, BESIDE | {"x.json": coco({"bbox": [0.1, 0.1, 0.4, 0.4]})})) == EXPECTED


@pytest.mark.parametrize(
    ("degrees", "expected"), [(90, [28, 8, 92, 88]), (-30, [9.359, 0.287, 110.641, 95.713])]
)
def test_a_rotated_box_becomes_the_box_around_it(tmp_path, degrees, expected):
    attribute = (
        f"<attributes><attribute><name>rotation</name><value>{degrees}</value></attribute></attributes>"
    )
    write(tmp_path / "voc", BESIDE | {"a.xml": xml().replace("<bndbox>", attribute + "<bndbox>")})
    write(
        tmp_path / "coco",
        BESIDE | {"x.json": coco({"bbox": [20, 16, 80, 64], "attributes": {"rotation": degrees}})},
    )
    assert [labels(tmp_path / name)["a"][0][1] for name in ("voc", "coco")] == [expected] * 2


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_before_the_exif_rotation_are_turned(tmp_path, caplog, orientation):
    expected = save_turned(tmp_path / "0.png", orientation)
    assert boxes(write(tmp_path, {"x.json": sized_coco((400, 320), np.multiply(BOX, 2).tolist())})) == [
        [expected]
    ]
    assert "EXIF rotation, and the boxes fit either way" in caplog.text


def test_boxes_that_fit_only_one_way_need_no_message(tmp_path, caplog):
    expected = save_turned(tmp_path / "0.png", 6, (20, 16, 195, 80))
    save_turned(tmp_path / "1.png", 6)
    write(tmp_path, {"x.csv": f"{HEADER}\n0.png,ring,20,16,195,80"})
    write(tmp_path, {"x.json": sized_coco((200, 160), (20, 16, 80, 195), BOX)})
    assert boxes(tmp_path / "x.csv") == [[expected]]
    assert boxes(tmp_path / "x.json") == [[[20, 16, 80, 195]], [BOX]]  # The first shows how both were drawn.
    assert not caplog.text


@pytest.mark.parametrize("orientation", range(2, 9))
def test_boxes_turn_with_a_sidecar(tmp_path, orientation):
    expected = save_turned(tmp_path / "0.png", orientation)
    save_turned(tmp_path / "0.png", 1)
    sidecar = (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="{orientation}"/>'
        "</rdf:RDF></x:xmpmeta>"
    )
    write(tmp_path, {"0.png.xmp": sidecar, "0.txt": YOLO})
    assert boxes(tmp_path) == [[expected]]


def test_a_size_of_another_shape_is_reported(tmp_path, caplog):
    save_turned(tmp_path / "0.png", 1)
    assert boxes(write(tmp_path, {"x.json": sized_coco((160, 200), BOX)})) == [[BOX]]
    assert "a size of another shape" in caplog.text


@pytest.mark.parametrize("names", [YAML, {"classes.txt": "ring"}], ids=["yaml", "list"])
def test_yolo_names_may_be_percent_encoded(tmp_path, caplog, names):
    pairs = {"my photo": "my%20photo", "caf%C3%A9": "caf\u00e9", "Upper": "upper", "50%25": "50%25"}
    write(tmp_path, names | {"labels/orphan.txt": YOLO})
    for picture, label in pairs.items():
        write(tmp_path, {f"images/{picture}.jpg": "", f"labels/{label}.txt": YOLO})
    assert labels(tmp_path, "all") == {picture.lower(): EXPECTED["a"] for picture in pairs}
    assert "1 label files that have no picture of their own" in caplog.text


@pytest.mark.parametrize(
    "listing",
    [
        {
            "data.yaml": "train: train.txt\nval: images\nnames: [ring]",
            "train.txt": "images/a.jpg\nimages/gone.jpg",
        },
        {
            "data.yaml": "train: [one/images, gone]\nval: images\nnames: [ring]",
            "one/images/a.jpg": "",
            "one/labels/a.txt": YOLO,
        },
        {
            "Annotations/a.xml": xml(),
            "Annotations/gone.xml": xml(),
            "ImageSets/Main/train.txt": "a\ngone",
            "ImageSets/Main/val.txt": "b",
        },
    ],
)
def test_a_split_is_read_without_what_is_absent(tmp_path, caplog, listing):
    dataset = read_dataset(write(tmp_path, APART | {"labels/a.txt": YOLO} | listing), None, TO_TRAIN)
    assert (dataset.split, [entry.path.stem for entry in dataset.pictures]) == ("train", ["a"])
    assert "gone" in caplog.text


def test_passing_over_a_default_split_is_said(tmp_path, caplog):
    write(tmp_path, APART | {"labels/a.txt": YOLO, "data.yaml": "train: gone\nval: images\nnames: [ring]"})
    assert read_dataset(tmp_path, None, TO_TRAIN).split == "val"
    assert "'train' is passed over" in caplog.text


@pytest.mark.parametrize(
    ("listed", "numbers", "names", "is_unsure"),
    [
        ("cat\n\ndog\nowl\n", (0, 3), ["cat", "owl"], False),
        ("cat\n\ndog\n\nowl\n", (1, 2), ["dog", "owl"], False),
        ("cat\n\ndog\nowl\n", (0, 2), ["cat", "dog"], True),
    ],
)
def test_a_blank_line_among_yolo_s_names(tmp_path, caplog, listed, numbers, names, is_unsure):
    write(tmp_path, BESIDE | {"classes.txt": listed, "a.txt": "\n".join(f"{n}{YOLO[1:]}" for n in numbers)})
    assert [name for name, *_ in labels(tmp_path)["a"]] == names
    assert ("line 2 is blank" in caplog.text) == is_unsure


@pytest.mark.parametrize(
    ("rows", "box"),
    [
        ("0 0.5 0.5 0.8 0.4 1 0.6 1 1 0.4 1", [80, 64, 200, 160]),
        ("0 0.5 0.5 0.9 0.9 0.8 0.9 0 0.3 0.2 0\n0 0.1 0.1 0.5 0.1 0.3 0.5", [0, 0, 180, 144]),
        (YOLO + " 0.2 0.2 1 0 0 0", BOX),
    ],
)
def test_a_polygon_on_the_edges_is_told_from_key_points(tmp_path, rows, box):
    assert labels(write(tmp_path, BESIDE | {"a.txt": rows}))["a"][0][1] == box


@pytest.mark.parametrize(
    ("picture", "label"),
    [
        ("{}/images/{}.jpg", "{}/labels/{}.txt"),
        ("images/{}/img1/{}.jpg", "labels/{}/img1/{}.txt"),
        ("{}/obj_train_data/{}.jpg", "{}/obj_train_data/{}.txt"),
        ("{}/JPEGImages/{}.jpg", "{}/Annotations/{}.xml"),
    ],
)
def test_clips_that_reuse_frame_names_take_linear_work(tmp_path, monkeypatch, picture, label):
    calls, folded = [], files.folded
    monkeypatch.setattr(files, "folded", lambda name: calls.append(name) or folded(name))

    def work(clips):
        root = tmp_path / f"of-{clips}"
        for clip, frame in np.ndindex(clips, 2):
            text = (
                xml(more=f"<filename>{frame}.jpg</filename>").replace("ring", str(clip))
                if label.endswith("xml")
                else f"{clip}{YOLO[1:]}"
            )
            write(root, {picture.format(clip, frame): "", label.format(clip, frame): text})
        (root / picture.format(0, 0)).unlink()
        calls.clear()
        pictures = read_dataset(root, "all", ()).pictures
        assert len(pictures) == 2 * clips - 1
        assert all(entry.path == root / picture.format(*entry.names, entry.path.stem) for entry in pictures)
        return len(calls)

    assert work(80) < 2.2 * work(40)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (
            "x.csv",
            f"{HEADER}\na,ring,.1,.1,.5,.5\nb,ring,20,16,100,80",
            "line 3 has a box in pixels, and line 2",
        ),
        ("x.csv", f"{HEADER}\na,ring,20,5,16,5,100,80", "line 2 has more cells"),
        ("x.json", coco().replace('"id": 1', '"id": 0'), "'a.jpg' and 'b.jpg' share the id 0"),
    ],
)
def test_contradictions_are_refused(tmp_path, name, text, cause):
    with pytest.raises(UnreadableFileError, match=cause):
        labels(write(tmp_path, BESIDE | {name: text}))


@pytest.mark.parametrize(
    "rest", ["", "\nb.jpg,ring,1,2,30,40,x", '\nb.jpg,ring,1,2,30,40,"x"\n', "\nb" * 70_000], ids=len
)
@pytest.mark.parametrize("read", [labels, read_class_manifest, lambda path: [*read_sweep_manifest(path)]])
def test_an_unclosed_quote_is_refused_by_its_line(tmp_path, read, rest):
    write(tmp_path, BESIDE | {"x.csv": f'{HEADER},note\na.jpg,ring,1,2,30,40,"open{rest}'})
    with pytest.raises(UnreadableFileError, match=r"x\.csv: line 2: a quote is opened and not closed"):
        read(tmp_path / "x.csv")


def test_a_quoted_cell_may_hold_line_breaks():
    lines = ["a,b\n", '"1" ,"two\n', '""lines"" " \n', "3,4"]
    assert [*tables.split_rows(lines)] == [(1, ["a", "b"]), (2, ["1", 'two\n"lines"']), (4, ["3", "4"])]


@pytest.mark.parametrize(
    "text", ['/m/01,Dog\n/m/02,"Cat\n/m/03,Owl', "/m/01,Dog\nCat,x", "/m/0-1,Dog\n/m/02,Cat"]
)
def test_a_bad_line_among_entities_changes_nothing(library, tmp_path, monkeypatch, text):
    monkeypatch.setattr(freebase, "_FACTS_AT_ONCE", 1)
    with pytest.raises(UnreadableFileError, match=r"line [12]"):
        library.load_entities(write(tmp_path, {"x.csv": text}) / "x.csv")
    assert library.sql("table entities").rows == []


def test_absent_folders_at_the_top_of_a_list_are_reported(tmp_path, caplog):
    write(tmp_path, {"x.txt": "Holiday\nnas/2019\nRome\na.jpg", "x.csv": "where,title\nnas/2019,x\na.jpg,y"})
    listed = [
        [os.path.relpath(path, tmp_path) for path, _ in read_sweep_manifest(tmp_path / name)]
        for name in ("x.txt", "x.csv")
    ]
    assert listed == [["nas/2019", "Rome", "a.jpg"], ["nas/2019", "a.jpg"]]
    assert "line 1 is taken for a title, as there is no folder 'Holiday'" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "dog\nrubber duck\ntench, Tinca tinca\nowl",
        '\ufeffClasses:\r\n\r\n- dog\r\n# later\r\n2. rubber duck\r\n"tench, Tinca tinca"\r\nowl,\r\n',
        "name\ndog\nrubber duck\ntench, Tinca tinca\nowl",
    ],
)
def test_a_plain_list_of_class_names(tmp_path, text):
    classes = read_class_manifest(write(tmp_path, {"x.txt": text}) / "x.txt")
    assert [new.name for new in classes] == ["dog", "rubber duck", "tench, Tinca tinca", "owl"]


def test_a_class_named_like_a_heading_drops_no_others(tmp_path):
    classes = read_class_manifest(write(tmp_path, {"x.txt": "dog\ncat\nowl\nclass\n/m/01"}) / "x.txt")
    assert [new.name or new.mid for new in classes] == ["dog", "cat", "owl", "class", "/m/01"]
