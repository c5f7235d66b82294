"""A table with a row for each box, as TensorFlow's tools, Open Images and labelling programs write it."""

import csv
import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.metrics import CROWD, DIFFICULT, PLAIN
from sightdb.errors import UnreadableFileError
from sightdb.indexer.datasets.files import Pictures, head, with_suffix
from sightdb.indexer.datasets.labelled import FURTHEST_SHARE, Labelled, as_frame, joined, labelled
from sightdb.indexer.datasets.placement import RELATIVE, Frame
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
    with suppress(csv.Error):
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
            return [
                *dict.fromkeys(row["split"].lower() for _, row in tables.records(path, rows, header, columns))
            ]
    return [None]


def box_fields(header: list[str]) -> tuple[str, ...]:
    """The four of BOX_HEADINGS that give a box, or none."""
    columns = tables.headings(header, BOX_HEADINGS).keys()
    # Beside xmax or ymax, `width` is the picture's, and the other corner's heading is mistyped.
    choices = _BOXES if {"xmax", "ymax"} & columns else (*_BOXES, _SIZED)
    return next((box for box in choices if {*box} <= columns), ())


def read_boxes(
    path: Path, fields: tuple[str, ...], rows: Sequence[tuple[int, dict[str, str]]]
) -> tuple[Array, list[Frame]]:
    """Return the (n, 4) corners of rows with their lines' numbers, and the frame that each was drawn in."""
    corners = np.reshape(
        tables.numbers(path, [(line, row[field]) for line, row in rows for field in fields]), (-1, 4)
    )
    if fields == _SIZED:
        corners[:, 2:] += corners[:, :2]
    in_pixels = corners.max(axis=1) > FURTHEST_SHARE
    if not in_pixels.any():
        return corners, [RELATIVE] * len(rows)
    if (in_shares := ~in_pixels & (corners % 1 > 0).any(axis=1)).any():
        first, second = f"line {rows[in_pixels.argmax()][0]}", f"line {rows[in_shares.argmax()][0]}"
        raise UnreadableFileError(
            path, f"{first} has a box in pixels, and {second} one in shares of the picture; use one unit"
        )
    frames = [as_frame(*map(row.get, SIZE_FIELDS)) for _, row in rows]
    # Columns named `width` and `height` may hold the size of the box, not of the picture.
    sizes = np.array([frame or (np.nan, np.nan) for frame in frames])
    if not (abs(sizes - abs(corners[:, 2:] - corners[:, :2])) > 1).any():
        return corners, [None] * len(rows)
    return corners, frames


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
    corners, frames = read_boxes(path, box, kept)
    objects = defaultdict(list)
    for (_, row), edges, frame in zip(kept, corners.tolist(), frames, strict=True):
        crowd, difficult = (row.get(field, "").lower() in _YES for field in ("crowd", "difficult"))
        kind = CROWD if crowd else DIFFICULT if difficult else PLAIN
        if picture := located[row["picture"]]:
            objects[picture, frame].append((row.get("label", UNNAMED), edges, kind))
    boxed = [labelled(path, picture, entries, frame) for (picture, frame), entries in objects.items()]
    by_path = {entry.path: entry for entry in joined(boxed)}
    return [
        by_path.get(picture) or labelled(path, picture, []) for picture in pictures.present(located, path)
    ]
