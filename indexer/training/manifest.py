"""A table with a row for each class to add."""

import itertools
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from sightdb.errors import UnreadableFileError
from sightdb.indexer import tables
from sightdb.indexer.datasets.box_table import BOX_HEADINGS, box_fields, read_corners
from sightdb.requests import NewClass
from sightdb.store.names import as_mid

log = logging.getLogger(__name__)

_PATHS = ("images", "annotations", "negatives")
_HEADINGS = {
    "name": ("name", "class", "classname", "displayname"),
    "images": ("images", "image", "folder", "path", "imagepath", "filepath", "filename", "file"),
    **{name: (name,) for name in ("annotations", "label", "negatives", "words")},
    "mid": ("mid", "labelname"),
    **BOX_HEADINGS,
}


def read_manifest(path: Path) -> list[NewClass]:
    """Paths in it count from its own folder."""
    header, rows = _header(path)
    columns = tables.headings(header, _HEADINGS)
    entries, fields = [*tables.records(rows, header, columns)], box_fields(header)
    used = {column for field, column in columns.items() if field in fields or field not in BOX_HEADINGS}
    if unused := [heading for column, heading in enumerate(header) if heading and column not in used]:
        log.warning("%s: these columns are not used: %s", path, ", ".join(unused))
    boxed = {line: row for line, row in entries if any(map(row.get, fields))}
    boxes = dict(zip(boxed, map(tuple, read_corners(path, fields, boxed.items()).tolist()), strict=True))
    classes = []
    for line, row in entries:
        if not (row.get("name") or row.get("mid")):
            raise UnreadableFileError(path, f"line {line} needs a name or a MID")
        if line in boxes and not row.get("images"):
            raise UnreadableFileError(path, f"line {line} has a box but no picture; name its column `images`")
        places = {
            name: path.parent / os.path.expanduser(row[name].replace("\\", "/"))
            for name in _PATHS
            if row.get(name)
        }
        classes.append(
            NewClass(
                row.get("name", ""),
                label=row.get("label") or None,
                mid=row.get("mid") or None,
                words=[row["words"]] if row.get("words") else (),
                box=boxes.get(line),
                **places,
            )
        )
    if not classes:
        raise UnreadableFileError(path, "it lists no classes")
    return classes


def _header(path: Path) -> tuple[list[str], Iterator[tables.Row]]:
    """With the rows below it. A list of MIDs needs none, with their names or without."""
    rows = tables.read_rows(path)
    for line, cells in itertools.islice(rows, tables.TITLE_ROWS):
        if {"name", "mid"} & tables.headings(cells, _HEADINGS).keys():
            return cells, rows
        if as_mid(cells[0]) and not any(cells[2:]):
            return ["mid", "name"], itertools.chain([(line, cells)], rows)
    raise UnreadableFileError(path, "it has no header like name,mid,images")
