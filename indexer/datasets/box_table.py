"""A table with a row for each box, as TensorFlow's tools, Open Images and labelling programs write it."""

import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from sightdb.detect.geometry import Array
from sightdb.detect.precision import CROWD, DIFFICULT, PLAIN
from sightdb.errors import UnreadableFileError
from sightdb.indexer import tables
from sightdb.indexer.datasets.files import Pictures, head, with_suffix
from sightdb.indexer.datasets.labelled import FURTHEST_SHARE, RELATIVE, Labelled, labelled
from sightdb.indexer.datasets.splits import Split, of_file
from sightdb.indexer.media.pictures import EXTENSIONS

UNNAMED = "object"
"""The label in a table that has no column for one."""

BOX_HEADINGS = {
    **{name: (name,) for name in ("x0", "y0", "x1", "y1", "x2", "y2", "xmin", "ymin", "xmax", "ymax")},
    "x": ("bboxx", "x", "left", "xmin"), "y": ("bboxy", "y", "top", "ymin"),
    "right": ("right",), "bottom": ("bottom",),
    "width": ("bboxwidth", "bboxw", "boxwidth", "w", "width"),
    "height": ("bboxheight", "bboxh", "boxheight", "h", "height"),
}  # fmt: skip
_HEADINGS = BOX_HEADINGS | {
    "picture": ("imagepath", "filepath", "path", "filename", "imagename", "file", "image", "imageid", "img"),
    "label": ("classname", "class", "label", "category", "labelname", "name"),
    "difficult": ("difficult",),
    "crowd": ("isgroupof", "iscrowd"),
    "split": ("split", "subset", "set"),
}
_SIZED = ("x", "y", "width", "height")
_BOXES = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x0", "y0", "x1", "y1"),
    ("x1", "y1", "x2", "y2"),
    ("x", "y", "right", "bottom"),
)
_YES = ("1", "1.0", "true", "yes")


def splits(root: Path, files: list[Path], pictures: Pictures) -> list[Split]:
    """A table that is named outright, or is all that there is, has to be one of boxes."""
    found = with_suffix(files, [".csv", ".tsv", ".txt"] if len(files) == 1 else [".csv", ".tsv"])
    return [
        Split(name or of_file(path, root), functools.partial(_read, path, name, pictures))
        for path in found
        if len(files) == 1 or _mentions_boxes(path)
        for name in _own_splits(path)
    ]


def _mentions_boxes(path: Path) -> bool:
    """A picture beside four numbers counts even with no header, so that reading says what is wrong."""
    with tables.reading(path):
        for _, cells in itertools.islice(tables.split_rows(head(path).splitlines()), tables.TITLE_ROWS):
            has_picture = any(os.path.splitext(cell)[1].lower() in EXTENSIONS for cell in cells)
            if _is_header(cells) or (has_picture and sum(cell[:1].isdigit() for cell in cells) >= 4):
                return True
    return False


def _own_splits(path: Path) -> list[str | None]:
    """The values of its column of splits, or just None."""
    with suppress(UnreadableFileError):  # Said when it is read, if it is.
        header = _header(path, rows := tables.read_rows(path))
        if "split" in (columns := tables.headings(header, _HEADINGS)):
            return [*dict.fromkeys(row["split"].lower() for _, row in tables.records(rows, header, columns))]
    return [None]


def box_fields(header: list[str]) -> tuple[str, ...]:
    """The four of BOX_HEADINGS that give a box, or none."""
    columns = tables.headings(header, BOX_HEADINGS).keys()
    # Beside xmax or ymax, `width` is the picture's, and the other corner's heading is mistyped.
    choices = _BOXES if {"xmax", "ymax"} & columns else (*_BOXES, _SIZED)
    return next((box for box in choices if {*box} <= columns), ())


def read_corners(path: Path, fields: tuple[str, ...], rows: Iterable[tuple[int, dict[str, str]]]) -> Array:
    """(n, 4), from rows with their lines' numbers."""
    corners = np.reshape(
        tables.numbers(path, [(line, row[field]) for line, row in rows for field in fields]), (-1, 4)
    )
    if fields == _SIZED:
        corners[:, 2:] += corners[:, :2]
    return corners


def _is_header(cells: list[str]) -> bool:
    return bool(box_fields(cells)) and "picture" in tables.headings(cells, _HEADINGS)


def _header(path: Path, rows: Iterator[tables.Row]) -> list[str]:
    for _, cells in itertools.islice(rows, tables.TITLE_ROWS):
        if _is_header(cells):
            return cells
    wanted = "filename,class,xmin,ymin,xmax,ymax"
    raise UnreadableFileError(
        path, f"it has no header that says which column is which; add one like {wanted}"
    )


def _read(path: Path, split: str | None, pictures: Pictures) -> list[Labelled]:
    header = _header(path, rows := tables.read_rows(path))
    box, names, kept = box_fields(header), dict[str, bool](), []
    for line, row in tables.records(rows, header, tables.headings(header, _HEADINGS)):
        has_box, name = any(row[field] for field in box), row["picture"]
        if has_box and not (name and row.get("label", UNNAMED)):
            raise UnreadableFileError(path, f"line {line} has a box but no picture or no class")
        if name and (split is None or row["split"].lower() == split):
            if name not in names:
                names[name] = bool(pictures.find(name, path))
            # A table may have millions of rows for pictures that were not fetched.
            if has_box and names[name]:
                kept.append((line, row))
    located = pictures.locate(names, path)
    corners = read_corners(path, box, kept)
    objects = defaultdict(list)
    for (_, row), own in zip(kept, corners.tolist(), strict=True):
        crowd, difficult = (row.get(field, "").lower() in _YES for field in ("crowd", "difficult"))
        kind = CROWD if crowd else DIFFICULT if difficult else PLAIN
        objects[located[row["picture"]]].append((row.get("label", UNNAMED), own, kind))
    frame = RELATIVE if corners.max(initial=0) <= FURTHEST_SHARE else None
    return [labelled(path, picture, objects[picture], frame) for picture in pictures.present(located, path)]
