"""Reads a class manifest: a table with a row for each class to add, or a list of their names."""

import itertools
import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sightdb.detect.arrays import Float64s
from sightdb.errors import UnreadableFileError
from sightdb.indexer.datasets.box_table import BOX_HEADINGS, SIZE_FIELDS, box_fields, read_boxes
from sightdb.indexer.datasets.placement import Canvas, place
from sightdb.indexer.formats import tables
from sightdb.indexer.media.files import has_media_name
from sightdb.indexer.media.pictures import read_picture
from sightdb.requests import NewClass
from sightdb.results import Box
from sightdb.store.catalog.names import as_id

log = logging.getLogger(__name__)

_PATHS = ("images", "annotations", "negatives")
_HEADINGS = {
    "name": ("name", "class", "classname", "displayname"),
    "images": ("images", "image", "folder", "path", "imagepath", "filepath", "filename", "file"),
    **{name: (name,) for name in ("annotations", "label", "negatives", "words")},
    "mid": ("mid", "labelname"),
    **BOX_HEADINGS,
}
_LIST_HEADING = re.compile(r"(class[ _]?)?names|classes|labels?|categor(y|ies)|.*:", re.IGNORECASE)
_LIST_TITLE_ROWS = 2
_BULLET = re.compile(r"^([-*\N{BULLET}]|\d+[.):])\s+")


def read_manifest(path: Path) -> list[NewClass]:
    """Return a request for each row. Relative paths start from the manifest's folder."""
    header, rows = _header(path)
    columns = tables.headings(header, _HEADINGS)
    entries, fields = [*tables.records(path, rows, header, columns)], box_fields(header)
    unread = BOX_HEADINGS.keys() - {*fields, *SIZE_FIELDS}
    used = {column for field, column in columns.items() if field not in unread}
    if unused := [heading for column, heading in enumerate(header) if heading and column not in used]:
        log.warning("%s: these columns are not used: %s", path, ", ".join(unused))
    boxed = {line: row for line, row in entries if any(map(row.get, fields))}
    boxes = dict(zip(boxed, zip(*read_boxes(path, fields, [*boxed.items()]), strict=True), strict=True))
    classes = []
    for line, row in entries:
        if not (row.get("name") or row.get("mid")):
            raise UnreadableFileError(path, f"line {line} needs a name or a MID")
        if line in boxes and not row.get("images"):
            raise UnreadableFileError(path, f"line {line} has a box but no picture; name its column `images`")
        texts = {field: row[field].replace("\\", "/") for field in _PATHS if row.get(field)}
        paths = {field: path.parent / os.path.expanduser(text) for field, text in texts.items()}
        box = _in_pixels(paths["images"], *boxes[line]) if line in boxes else None
        label, mid = row.get("label") or None, row.get("mid") or None
        words = [row["words"]] if row.get("words") else ()
        classes.append(NewClass(row.get("name", ""), label=label, mid=mid, words=words, box=box, **paths))
    if not classes:
        raise UnreadableFileError(path, "it lists no classes")
    return classes


def _in_pixels(picture: Path, corners: Float64s, canvas: Canvas) -> Box:
    """Convert a box that is in fractions, or that was drawn at another size, to the picture's pixels."""
    if canvas:
        with suppress(UnreadableFileError):  # Training reports it, and leaves it out.
            (corners,) = place(picture, corners[None], canvas, read_picture(picture, 1).size, False)
    x0, y0, x1, y1 = corners.tolist()
    return x0, y0, x1, y1


def _header(path: Path) -> tuple[list[str], Iterator[tables.Row]]:
    """Return the header and the rows below it. A list of names, of MIDs or of both needs none."""
    rows = tables.read_rows(path)
    first = [*itertools.islice(rows, tables.TITLE_ROWS)]
    is_one_column = not any(any(cells[1:]) for _, cells in first)
    for above, (line, cells) in enumerate(first):
        is_header = bool({"name", "mid"} & tables.headings(cells, _HEADINGS).keys())
        # Further down a list, `name` or `class` is one of the classes.
        if is_one_column and above > _LIST_TITLE_ROWS:
            break
        if is_header or (as_id(cells[0]) and not any(cells[2:])):
            if is_one_column and above:
                log.warning("%s: the lines above line %d are taken for a title.", path, line)
            if not is_header:
                return ["mid", "name"], itertools.chain(first[above:], rows)
            if len(cells) == 1:
                return cells, ((number, [name]) for number, name in tables.read_lines(path) if number > line)
            return cells, itertools.chain(first[above + 1 :], rows)
    is_table = sum(any(cells[1:]) for _, cells in first) > len(first) / 2
    if is_table or any(has_media_name(cell) for _, cells in first for cell in cells):
        raise UnreadableFileError(path, "it has no header like name,mid,images")
    return ["mid", "name"], _listed(path)


def _listed(path: Path) -> Iterator[tables.Row]:
    """Yield the name or MID on each line, skipping comments, bullets and a heading."""
    entries = ((line, entry) for line, entry in tables.read_lines(path) if entry[0] != "#")
    for position, (line, entry) in enumerate(entries):
        if position == 0 and _LIST_HEADING.fullmatch(entry):
            log.warning("%s: line %d, %r, is taken for a heading.", path, line, entry)
        else:
            name = _BULLET.sub("", entry)
            yield line, [name] if as_id(name) else ["", name]
