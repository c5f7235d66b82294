"""Every format, as people and their tools save it, gives the same labels."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sightdb import SightdbError, UnreadableFileError
from sightdb.detect.metrics import CROWD, DIFFICULT, PLAIN
from sightdb.indexer.datasets import TO_EVALUATE, TO_TRAIN, read_dataset
from sightdb.indexer.formats import tables
from tests import made

EXPECTED = {"a": [("ring", [20, 16, 100, 80], PLAIN)], "b": []}


def write(root, files):
    """A picture, for reading labels, need only exist."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def labels(path, split=None, images=None):
    return {
        entry.path.stem.lower(): [
            *zip(entry.names, entry.boxes(made.SIZE).round(3).tolist(), entry.kinds.tolist(), strict=True)
        ]
        for entry in read_dataset(path, split, TO_EVALUATE, images).pictures
    }


def xml(box="21 17 100 80", more=""):
    edges = "".join(
        f"<{e}>{v}</{e}>" for e, v in zip(("xmin", "ymin", "xmax", "ymax"), box.split(), strict=True)
    )
    return f"<annotation>{more}<object><name>ring</name><bndbox>{edges}</bndbox></object></annotation>"


def coco(*annotations):
    return json.dumps(
        {
            "categories": [{"id": 0, "name": "ring"}, {"id": 7, "name": "unused"}],
            "images": [{"id": 0, "file_name": "a.jpg"}, {"id": 1, "file_name": "b.jpg"}],
            "annotations": [{"image_id": 0, "category_id": 0, **annotation} for annotation in annotations],
        }
    )


BESIDE, APART = {"a.jpg": "", "b.jpg": ""}, {"images/a.jpg": "", "images/b.JPG": ""}
HEADER, YOLO = "filename,class,xmin,ymin,xmax,ymax", "0 0.3 0.3 0.4 0.4"
LAYOUTS = {
    "xml beside": BESIDE | {"a.xml": xml(), "b.xml": "<annotation/>"},
    "xml with a wrong name": APART
    | {"annotations/a.xml": xml(more="<filename>b.jpg</filename>"), "annotations/b.XML": "<annotation/>"},
    "xml renamed": APART
    | {"xmls/1.xml": xml("100 80,0 21.0 17", "<filename>A.png</filename>"), "xmls/b.xml": "<annotation/>"},
    "coco": BESIDE
    | {"_annotations.coco.json": "\ufeff" + coco({"bbox": [20, 16, 80, 64], "segmentation": []})},
    "coco polygon": APART
    | {"annotations/x.json": coco({"bbox": [], "segmentation": [[20, 16, 100, 30, 50, 80]]})},
    "coco, two years": {
        **{f"{split}/{name}.jpg": "" for split in ("train2017", "val2017") for name in "ab"},
        "annotations/instances_val2017.json": coco({"bbox": ["20", "16", "80", "64"]}),
        "annotations/instances_train2017.json": coco(),
        "annotations/captions_val2017.json": '{"images": []}',
    },
    "yolo": {
        "data.yaml": "train: ../train/images\nval: ../valid/images\nnames: ['ring']",
        **{"valid/" + name: "" for name in APART},
        "valid/labels/a.txt": f"\r\n{YOLO}\r\n\r\n",
    },
    "yolo from another machine": {
        "set.yml": "path: C:\\Users\\me\\set\nval: images/val\nnames:\n  0: ring\n  1: no",
        "images/val/a.jpg": "",
        "images/val/b.jpg": "",
        "labels/val/b.txt": "",
        "labels/val/a.txt": "0 0.1 0.1 0.5 0.2 0.3 0.5 0.2 0.4 0.15 0.3",
    },
    "yolo with key points": BESIDE | {"classes.txt": "ring\n", "a.txt": YOLO + " 0.9 0.9 2 0 0 0"},
    "csv": APART | {"data/labels.csv": f"{HEADER}\na.jpg,ring,20,16,100,80\nb.jpg,,,,,"},
    "csv from a spreadsheet": BESIDE
    | {
        "boxes.CSV": "\ufeffMy boxes, checked;;\r\n;;\r\nFile Name;Class;XMin;YMin;XMax;YMax\r\n\r\n"
        " A.JPG ;ring;20,0;16;100;80\r\nb.jpg\r\n"
    },
    "csv with sizes": BESIDE
    | {"x.tsv": "label\tx\ty\tw\th\timage\nring\t20\t16\t80\t64\tC:\\p\\a.jpg\n\t\t\t\t\tb"},
    "open images": APART
    | {
        "sub-annotations-bbox.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf,ClassName\n"
        "a,/m/01,0.1,0.5,0.1,0.5,0,ring\nb,,,,,,,\nnot-fetched,/m/01,0,1,0,1,0,ring"
    },
    "a file for each class": BESIDE
    | {"ring.csv": f"{HEADER}\na,ring,20,16,100,80", "x.csv": f"{HEADER}\na\nb"},
    "csv with splits": BESIDE
    | {"c.jpg": "", "x.csv": f"split,{HEADER}\nTEST,a,ring,20,16,100,80\ntest,b\ntrain,c"},
    "csv of which some were fetched": {
        "one/a.jpg": "",
        "one/b.jpg": "",
        "x.csv": f"{HEADER}\none/a.jpg,ring,20,16,100,80\ntwo/a.jpg,ring,1,1,9,9\none/b.jpg",
    },
    "xml of pictures since shrunk": BESIDE
    | {
        "a.xml": xml("41 33 200 160", "<size><width>400</width><height>320</height></size>"),
        "b.xml": "<annotation/>",
        "orphan.xml": xml("1 1 9 9", "<filename>a.jpg</filename>"),
    },
    "xml with a list": APART | {"Annotations/s/a.xml": xml(), "ImageSets/Main/val.txt": "s/a\nb"},
    "darknet": {
        "obj/A.jpg": "",
        "obj/b.jpg": "",
        "obj/c.jpg": "",
        "obj/a.txt": "1.0" + YOLO[1:],
        "obj/c.txt": YOLO,
        "obj.names": "other\nring",
        "train.txt": "data/obj/c.jpg",
        "test.txt": "data/obj/a.jpg\ndata/obj/b.jpg",
    },
    "yolo with a list in each folder": {
        "x/a.jpg": "",
        "x/a.txt": YOLO,
        "x/classes.txt": "ring",
        "cat/b.jpg": "",
        "cat/classes.txt": "cat",
    },
    "yolo pose, with no test folder": {
        "data.yaml": "Validation: images\ntest: gone/x\nkpt_shape: [1, 2]\nnames: [ring]",
        "labels/a.txt": YOLO + " 0.9 0.9",
        **APART,
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    assert labels(write(tmp_path, LAYOUTS[layout])) == EXPECTED


@pytest.mark.parametrize(
    ("layout", "file"),
    [
        ("csv", "data/labels.csv"),
        ("coco polygon", "annotations/x.json"),
        ("yolo", "data.yaml"),
        ("xml renamed", "xmls"),
    ],
)
def test_the_annotations_may_be_named_in_place_of_the_folder(tmp_path, layout, file):
    assert labels(write(tmp_path, LAYOUTS[layout]) / file) == EXPECTED


def test_pictures_may_lie_elsewhere(tmp_path):
    write(tmp_path, {"here/x.json": coco({"bbox": [20, 16, 80, 64]}), "there/a.jpg": "", "there/b.jpg": ""})
    with pytest.raises(
        SightdbError, match=r"none of the pictures that .*x\.json names, such as 'a\.jpg'.*--images"
    ):
        labels(tmp_path / "here/x.json")
    assert labels(tmp_path / "here/x.json", images=tmp_path / "there") == EXPECTED


def test_a_name_that_fits_two_pictures_is_not_guessed(tmp_path):
    write(tmp_path, {"x.csv": f"{HEADER}\na.jpg,ring,1,2,30,40", "one/a.jpg": "", "two/a.jpg": ""})
    with pytest.raises(SightdbError, match=r"could be .*one/a\.jpg or .*two/a\.jpg"):
        labels(tmp_path)


def test_crowds_difficult_objects_and_boxes_over_the_edge(tmp_path):
    write(tmp_path / "c", BESIDE | {"x.json": coco({"bbox": [0, 0, 9, 9], "iscrowd": 1})})
    write(tmp_path / "v", BESIDE | {"a.xml": xml().replace("<name>", "<difficult>1</difficult><name>")})
    write(tmp_path / "y", BESIDE | {"a.txt": "3 0.5 0.5 1.03 0.5"})
    assert [labels(tmp_path / name)["a"] for name in "cvy"] == [
        [("ring", [0, 0, 9, 9], CROWD)],
        [("ring", [20, 16, 100, 80], DIFFICULT)],
        [("3", [0, 40, 200, 120], PLAIN)],
    ]


def test_splits_go_by_the_dataset_s_own_names(tmp_path):
    dataset = made.voc_dataset(
        tmp_path / "VOC", {stem: ("nothing", [("ring", made.BOX, 0)]) for stem in ("a", "b b", "c")}
    )
    write(
        dataset,
        {
            "ImageSets/Main/Valid.txt": "\ufeff\r\n a \r\n\r\nb b\r\na\r\n",
            "ImageSets/Main/ring_val.txt": "a  1\nc -1\n",
        },
    )
    write(dataset, {"SegmentationClass/a.png": "", "train_labels.csv": f"{HEADER}\nc.jpg,ring,1,2,30,40"})
    assert [[*labels(dataset, split)] for split in ("VAL", "ring_val", "all")] == [
        ["a", "b b"],
        ["a", "c"],
        ["a", "b b", "c"],
    ]
    assert [read_dataset(dataset, None, wanted).split for wanted in (TO_TRAIN, TO_EVALUATE)] == [
        "train",
        "test",
    ]
    assert read_dataset(dataset, "val", ()).pictures[0].path == dataset / "JPEGImages/a.jpg"


@pytest.mark.parametrize(
    "files",
    [
        ["bus/a.jpg", "train/b.jpg"],
        ["images/bus/a.jpg", "images/train/b.jpg", "cover.jpg"],
        ["data/train/bus/a.jpg", "data/train/train/b.jpg", "data/test/bus/c.jpg"],
        [
            "seg_train/seg_train/bus/a.jpg",
            "seg_train/seg_train/train/b.jpg",
            "seg_test/bus/c.jpg",
            "seg_pred/d.jpg",
        ],
    ],
)
def test_class_folders_however_they_are_wrapped(tmp_path, files):
    strays = {
        "a.txt": "A bus.",
        "1.xml": "<x/>",
        "2.xml": "<x/>",
        "3.xml": "<x/>",
        "data.yaml": b"names: \xff",
    }
    write(tmp_path, dict.fromkeys(files, "") | strays | {"meta.json": '{"categories": []}'})
    pictures = read_dataset(tmp_path, None, TO_TRAIN).pictures
    assert [(entry.path.stem, entry.names) for entry in pictures] == [("a", ["bus"]), ("b", ["train"])]


def test_a_split_s_picture_is_not_taken_from_another(tmp_path):
    write(tmp_path, {"train/a.jpg": "", "val/b.jpg": "", "instances_val.json": coco({"bbox": [1, 1, 9, 9]})})
    assert labels(tmp_path, "val") == {"b": []}


def test_class_folders(tmp_path):
    write(
        tmp_path,
        {"Train/ring/deep/a.jpg": "", "Train/cross/a.jpg": "", "val/ring/b.png": "", "val/.hidden/c.png": ""},
    )
    dataset = read_dataset(tmp_path, None, TO_TRAIN)
    assert dataset.split == "Train"
    assert not dataset.boxed
    assert [entry.names for entry in dataset.pictures] == [["cross"], ["ring"]]
    assert labels(tmp_path) == labels(tmp_path / "val") == {"b": [("ring", [0, 0, 200, 160], PLAIN)]}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.csv", "a.jpg,1,2,30,40,ring", "no header"),
        ("x.csv", f"{HEADER}\na.jpg,ring,1,2,nan,40", "line 2: 'nan' is not a plain number"),
        ("x.csv", f'{HEADER}\na.jpg,ring,1,2,"1,300",40', "line 2: 1,300 may be a decimal or thousands"),
        ("x.csv", f"{HEADER}\na.jpg,,1,2,30,40", "line 2 has a box but no picture or no class"),
        ("x.csv", f"{HEADER}\na.jpg,ring,1,2,30,40".encode("utf-16"), "not UTF-8"),
        ("x.json", coco({"bbox": [1, 2, 3]}), "not COCO JSON"),
        ("x.json", coco({"bbox": [1, 2, 3, 4], "category_id": 5}), "unknown category_id 5"),
        ("x.json", coco({"bbox": [1, 2, 3, float("inf")]}), "not a number"),
        ("x.json", coco()[:-9], "not COCO JSON"),
        ("a.txt", "0 20 16 80 64", "line 1 is not a YOLO label: .* from 0 to 1"),
        ("a.xml", xml("1 2 x 4"), "not a VOC annotation"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, name, content, cause):
    with pytest.raises(UnreadableFileError, match=f"{name}: .*{cause}"):
        labels(write(tmp_path, BESIDE | {name: content}))


CELLS = st.text("ab é'\"=,;|", min_size=1, max_size=6).filter(lambda cell: cell == cell.strip())


@given(
    st.lists(st.lists(CELLS, min_size=3, max_size=3), max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_a_table_reads_back_whatever_its_separator(rows, separator, ending):
    rows = [["one", "two", "three"], *rows]
    lines = [separator.join('"' + cell.replace('"', '""') + '"' for cell in row) + ending for row in rows]
    assert [cells for _, cells in tables.split_rows([ending, *lines, separator * 2])] == rows


def test_public_datasets(shared):
    def counted(path, split):
        pictures = read_dataset(shared / path, split, ()).pictures
        return len(pictures), sum(len(entry.names) for entry in pictures)

    assert [counted("annotated/raccoon_voc", split) for split in ("all", "train", "test")] == [
        (200, 217),
        (160, 173),
        (40, 44),
    ]
    assert [counted("annotated/empire_yolo", split)[0] for split in ("train", "valid", "test", "all")] == [
        63,
        6,
        4,
        73,
    ]
    assert [counted("annotated/chess_coco", split)[0] for split in ("valid", "test")] == [58, 29]
    assert counted("caltech", "val") == (272, 272)
    from_xml, from_csv = (
        {
            entry.path: entry.corners
            for entry in read_dataset(shared / "annotated/raccoon_voc", split, ()).pictures
        }
        for split in ("all", "raccoon")
    )
    assert all(np.allclose(from_xml[path], corners, atol=1) for path, corners in from_csv.items())
