"""A table with a row for each class to add."""

import itertools
from pathlib import Path

from sightdb.errors import UnreadableFileError
from sightdb.indexer import tables
from sightdb.requests import NewClass

_EDGES = ("x0", "y0", "x1", "y1")
_PATHS = ("images", "annotations", "negatives")
_HEADINGS = {
    "name": ("name", "class", "classname"),
    "images": ("images", "image", "folder", "path"),
    **{name: (name,) for name in ("mid", "annotations", "label", "negatives", *_EDGES)},
}
_TITLE_ROWS = 20


def read_manifest(path: Path) -> list[NewClass]:
    """Paths in it count from its own folder."""
    rows = tables.read_rows(path)
    for _, header in itertools.islice(rows, _TITLE_ROWS):
        columns = tables.headings(header, _HEADINGS)
        if {"name", "mid"} & columns.keys() and {"images", "annotations"} & columns.keys():
            break
    else:
        raise UnreadableFileError(path, "it has no header like name,mid,images")
    entries = [*tables.records(rows, header, columns)]
    boxed = {line: row for line, row in entries if any(map(row.get, _EDGES))}
    edges = iter(
        tables.numbers(path, [(line, row.get(edge, "")) for line, row in boxed.items() for edge in _EDGES])
    )
    classes = []
    for line, row in entries:
        if not (row.get("name") or row.get("mid")) or not (row.get("images") or row.get("annotations")):
            raise UnreadableFileError(path, f"line {line} needs a name or a MID, and images or annotations")
        places = {
            name: path.parent / Path(row[name].replace("\\", "/")).expanduser()
            for name in _PATHS
            if row.get(name)
        }
        box = (next(edges), next(edges), next(edges), next(edges)) if line in boxed else None
        classes.append(
            NewClass(
                row.get("name", ""),
                label=row.get("label") or None,
                mid=row.get("mid") or None,
                box=box,
                **places,
            )
        )
    if not classes:
        raise UnreadableFileError(path, "it lists no classes")
    return classes
