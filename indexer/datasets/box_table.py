"""Reads tables with a row for each box, as TensorFlow's tools, Open Images and labelling programs write."""

import csv
import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from sightdb.detect.arrays import Float64s
from sightdb.detect.metrics import CROWD, DIFFICULT, PLAIN
from sightdb.errors import UnreadableFileError
from sightdb.indexer.datasets.files import PictureFinder, head, with_suffix
from sightdb.indexer.datasets.labelled import MAX_FRACTION, Labelled, as_canvas, joined, labelled
from sightdb.indexer.datasets.placement import RELATIVE, Canvas
from sightdb.indexer.datasets.splits import Split, of_file
from sightdb.indexer.formats import tables
from sightdb.indexer.media.pictures import EXTENSIONS

UNNAMED = "object"
"""The label in a table that has no column for one."""

BOX_HEADINGS = {
    **{name: (name,) for name in ("x0", "y0", "x1", "y1", "x2", "y2", "xmin", "ymin", "xmax", "ymax")},
    "x": ("bboxx", "x", "left", "xmin"), "y": ("bboxy", "y", "top", "ymin"),
    "right": ("right",), "bottom": ("bottom",),
    "width": ("bboxwidth", "bboxw", "boxwidth", "w", "width"),
    "height": ("bboxheight", "bboxh", "boxheight", "h", "height"),
    "picture_width": ("imagewidth", "imgwidth", "imgw", "originalwidth", "width", "w"),
    "picture_height": ("imageheight", "imgheight", "imgh", "originalheight", "height", "h"),
}  # fmt: skip
_HEADINGS = BOX_HEADINGS | {
    "picture": ("imagepath", "filepath", "path", "filename", "imagename", "file", "image", "imageid", "img"),
    "label": ("classname", "class", "label", "category", "labelname", "name"),
    "difficult": ("difficult",),
    "crowd": ("isgroupof", "iscrowd"),
    "split": ("split", "subset", "set"),
}
SIZE_FIELDS = ("picture_width", "picture_height")
_SIZED = ("x", "y", "width", "height")
_BOXES = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x0", "y0", "x1", "y1"),
    ("x1", "y1", "x2", "y2"),
    ("x", "y", "right", "bottom"),
)
_YES = ("1", "1.0", "true", "yes")


def splits(root: Path, files: list[Path], pictures: PictureFinder) -> list[Split]:
    """Return the splits of the tables that hold boxes. A table that is the only file has to hold them."""
    found = with_suffix(files, [".csv", ".tsv", ".txt"] if len(files) == 1 else [".csv", ".tsv"])
    return [
        Split(name or of_file(path, root), functools.partial(_read, path, name, pictures))
        for path in found
        if len(files) == 1 or _mentions_boxes(path)
        for name in _split_names(path)
    ]


def _mentions_boxes(path: Path) -> bool:
    """A picture beside four numbers counts even with no header, so that reading says what is wrong."""
    with suppress(csv.Error):
        for _, cells in itertools.islice(tables.split_rows(head(path).splitlines()), tables.TITLE_ROWS):
            has_picture = any(os.path.splitext(cell)[1].lower() in EXTENSIONS for cell in cells)
            if _is_header(cells) or (has_picture and sum(cell[:1].isdigit() for cell in cells) >= 4):
                return True
    return False


def _split_names(path: Path) -> list[str | None]:
    """Return the values of the table's column of splits, or [None] if it has none."""
    with suppress(UnreadableFileError):  # Reading the split reports it.
        header = _header(path, rows := tables.read_rows(path))
        if "split" in (columns := tables.headings(header, _HEADINGS)):
            records = tables.records(path, rows, header, columns)
            return [*dict.fromkeys(row["split"].lower() for _, row in records)]
    return [None]


def box_fields(header: list[str]) -> tuple[str, ...]:
    """Return the four keys of BOX_HEADINGS that give a box under this header, or ()."""
    columns = tables.headings(header, BOX_HEADINGS).keys()
    # Beside xmax or ymax, `width` is the picture's, and the other corner's heading is mistyped.
    choices = _BOXES if {"xmax", "ymax"} & columns else (*_BOXES, _SIZED)
    return next((box for box in choices if {*box} <= columns), ())


def read_boxes(
    path: Path, fields: tuple[str, ...], rows: Sequence[tuple[int, dict[str, str]]]
) -> tuple[Float64s, list[Canvas]]:
    """Return the (n, 4) corners of (line number, row) pairs, and the canvas that each was drawn on."""
    cells = [(line, row[field]) for line, row in rows for field in fields]
    corners = np.reshape(tables.numbers(path, cells), (-1, 4))
    if fields == _SIZED:
        corners[:, 2:] += corners[:, :2]
    in_pixels = corners.max(axis=1) > MAX_FRACTION
    if not in_pixels.any():
        return corners, [RELATIVE] * len(rows)
    if (in_fractions := ~in_pixels & (corners % 1 > 0).any(axis=1)).any():
        first, second = (f"line {rows[int(flags.argmax())][0]}" for flags in (in_pixels, in_fractions))
        raise UnreadableFileError(
            path, f"{first} has a box in pixels, and {second} one in fractions of the picture; use one unit"
        )
    canvases = [as_canvas(*map(row.get, SIZE_FIELDS)) for _, row in rows]
    # Columns named `width` and `height` may hold the size of the box, not of the picture.
    sizes = np.array([canvas or (np.nan, np.nan) for canvas in canvases])
    if not (abs(sizes - abs(corners[:, 2:] - corners[:, :2])) > 1).any():
        return corners, [None] * len(rows)
    return corners, canvases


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


def _read(path: Path, split: str | None, pictures: PictureFinder) -> list[Labelled]:
    header = _header(path, rows := tables.read_rows(path))
    box, names, kept = box_fields(header), dict[str, bool](), []
    for line, row in tables.records(path, rows, header, tables.headings(header, _HEADINGS)):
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
    corners, canvases = read_boxes(path, box, kept)
    objects = defaultdict(list)
    for (_, row), edges, canvas in zip(kept, corners.tolist(), canvases, strict=True):
        crowd, difficult = (row.get(field, "").lower() in _YES for field in ("crowd", "difficult"))
        kind = CROWD if crowd else DIFFICULT if difficult else PLAIN
        if picture := located[row["picture"]]:
            objects[picture, canvas].append((row.get("label", UNNAMED), edges, kind))
    boxed = [labelled(path, picture, entries, canvas) for (picture, canvas), entries in objects.items()]
    by_path = {entry.path: entry for entry in joined(boxed)}
    present = pictures.present(located, path)
    return [by_path.get(picture) or labelled(path, picture, []) for picture in present]
