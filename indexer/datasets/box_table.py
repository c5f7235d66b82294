"""A table with a row for each box, as TensorFlow's tools, Open Images and labelling programs write it."""

import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sightdb.detect.precision import CROWD, DIFFICULT, PLAIN
from sightdb.errors import UnreadableFileError
from sightdb.indexer import tables
from sightdb.indexer.datasets.files import Pictures, with_suffix
from sightdb.indexer.datasets.labelled import Labelled, Split, labelled, split_of_file
from sightdb.indexer.pictures import EXTENSIONS

UNNAMED = "object"
"""The label in a table that has no column for one."""

_HEADINGS = {
    "picture": (
        "imagepath",
        "filepath",
        "path",
        "filename",
        "imagename",
        "file",
        "image",
        "imageid",
        "img",
        "picture",
    ),
    "label": ("classname", "class", "label", "category", "labelname", "name"),
    "difficult": ("difficult",),
    "crowd": ("isgroupof", "iscrowd"),
    **{
        name: (name,)
        for name in ("x0", "y0", "x1", "y1", "x2", "y2", "xmin", "ymin", "xmax", "ymax", "right", "bottom")
    },
    "x": ("bboxx", "x", "left", "xmin"),
    "y": ("bboxy", "y", "top", "ymin"),
    "width": ("bboxwidth", "bboxw", "boxwidth", "w", "width"),
    "height": ("bboxheight", "bboxh", "boxheight", "h", "height"),
}
_SIZED = ("x", "y", "width", "height")
_BOXES = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x0", "y0", "x1", "y1"),
    ("x1", "y1", "x2", "y2"),
    ("x", "y", "right", "bottom"),
)
_TITLE_ROWS = 20
_FURTHEST_SHARE = 1.5
_YES = ("1", "1.0", "true", "yes")


def splits(root: Path, files: list[Path], pictures: Pictures) -> list[Split]:
    """A table that is named outright, or is all that there is, has to be one of boxes."""
    found = with_suffix(files, [".csv", ".tsv", ".txt"] if len(files) == 1 else [".csv", ".tsv"])
    return [
        Split(split_of_file(path, root), functools.partial(_read, path, pictures))
        for path in found
        if len(files) == 1 or _mentions_boxes(path)
    ]


def _mentions_boxes(path: Path) -> bool:
    """A picture beside four numbers counts even with no header, so that reading says what is wrong."""
    with tables.reading(path), path.open(encoding="utf-8-sig", errors="replace", newline="") as lines:
        for _, cells in itertools.islice(
            tables.split_rows(line.replace("\0", "") for line in lines), _TITLE_ROWS
        ):
            has_picture = any(os.path.splitext(cell)[1].lower() in EXTENSIONS for cell in cells)
            if _box_fields(cells) or (has_picture and sum(cell[:1].isdigit() for cell in cells) >= 4):
                return True
    return False


def _box_fields(header: list[str]) -> tuple[str, ...]:
    columns = tables.headings(header, _HEADINGS).keys()
    # Beside xmax or ymax, `width` is the picture's, and the other corner's heading is mistyped.
    choices = _BOXES if {"xmax", "ymax"} & columns else (*_BOXES, _SIZED)
    return next((box for box in choices if {"picture", *box} <= columns), ())


def _header(path: Path, rows: Iterator[tables.Row]) -> list[str]:
    for _, cells in itertools.islice(rows, _TITLE_ROWS):
        if _box_fields(cells):
            return cells
    wanted = "filename,class,xmin,ymin,xmax,ymax"
    raise UnreadableFileError(
        path, f"it has no header that says which column is which; add one like {wanted}"
    )


def _read(path: Path, pictures: Pictures) -> list[Labelled]:
    rows = tables.read_rows(path)
    header = _header(path, rows)
    columns, box = tables.headings(header, _HEADINGS), _box_fields(header)
    located: dict[str, Path | None] = {}
    objects, cells = [], list[tuple[int, str]]()
    for line, row in tables.records(rows, header, columns):
        if not (has_box := any(row[field] for field in box)) and not row["picture"]:
            continue
        if not row["picture"] or (has_box and not row.get("label", UNNAMED)):
            raise UnreadableFileError(path, f"line {line} has a box but no picture or no class")
        if row["picture"] not in located:
            located[row["picture"]] = pictures.find(row["picture"], path)
        if has_box and located[row["picture"]]:
            crowd, difficult = (row.get(field, "").lower() in _YES for field in ("crowd", "difficult"))
            kind = CROWD if crowd else DIFFICULT if difficult else PLAIN
            objects.append((located[row["picture"]], row.get("label", UNNAMED), kind))
            cells += [(line, row[field]) for field in box]

    corners = np.reshape(tables.numbers(path, cells), (-1, 4))
    relative = corners.max(initial=0) <= _FURTHEST_SHARE
    if box == _SIZED:
        corners[:, 2:] += corners[:, :2]
    by_picture = defaultdict(list)
    for (picture, name, kind), own in zip(objects, corners.tolist(), strict=True):
        by_picture[picture].append((name, own, kind))
    present = dict.fromkeys(filter(None, located.values()))
    pictures.report_absent(path, [name for name, picture in located.items() if not picture], len(present))
    return [labelled(path, picture, by_picture[picture], bool(relative)) for picture in present]
