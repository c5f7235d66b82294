"""Reads COCO JSON, which has one file for each split."""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sightdb.detect.metrics import CROWD, PLAIN
from sightdb.errors import UnreadableFileError
from sightdb.indexer.datasets.files import PictureFinder, head, with_suffix
from sightdb.indexer.datasets.labelled import (
    MAX_FRACTION,
    Labelled,
    around,
    around_rotated,
    as_canvas,
    as_degrees,
    labelled,
)
from sightdb.indexer.datasets.placement import RELATIVE
from sightdb.indexer.datasets.splits import Split, of_file
from sightdb.indexer.formats.tables import read_text

_COCO_KEY = re.compile(r'"(file_name|category_id)"\s*:')


def splits(root: Path, files: list[Path], pictures: PictureFinder) -> list[Split]:
    """Return a split for each COCO file. Beside `instances_` files, captions and the like are ignored."""
    found = with_suffix(files, [".json"])
    found = [path for path in found if len(files) == 1 or _COCO_KEY.search(head(path))]
    found = [path for path in found if path.name.startswith("instances_")] or found
    return [Split(of_file(path, root), functools.partial(_read, path, pictures)) for path in found]


def _read(path: Path, pictures: PictureFinder) -> list[Labelled]:
    try:
        document = json.loads(read_text(path))
        names = _by_id("categories", ((entry["id"], _name(entry)) for entry in document["categories"]))
        images = document["images"]
        files = _by_id("images", ((image["id"], str(image["file_name"])) for image in images))
        canvases = {str(image["id"]): as_canvas(image.get("width"), image.get("height")) for image in images}
        objects = defaultdict(list)
        for entry in document.get("annotations", []):
            for field, known in (("category_id", names), ("image_id", files)):
                if str(entry[field]) not in known:
                    raise ValueError(f"an annotation has the unknown {field} {entry[field]}")
            kind = CROWD if int(entry.get("iscrowd") or 0) else PLAIN
            objects[str(entry["image_id"])].append((names[str(entry["category_id"])], _corners(entry), kind))
    except KeyError as error:
        raise UnreadableFileError(path, f"not COCO JSON: {error} is missing") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise UnreadableFileError(path, f"not COCO JSON: {error}") from None
    if all(max(box) <= MAX_FRACTION for entries in objects.values() for _, box, _ in entries):
        canvases = dict.fromkeys(canvases, RELATIVE)
    located = pictures.locate(files.values(), path)
    pictures.present(located, path)
    paths = {key: located[name] for key, name in files.items()}
    return [labelled(path, picture, objects[key], canvases[key]) for key, picture in paths.items() if picture]


def _name(category: dict[str, Any]) -> str:
    if category["name"] is None or not (name := str(category["name"]).strip()):
        raise ValueError(f"the category {category['id']} has no name")
    return name


def _by_id(section: str, entries: Iterable[tuple[object, str]]) -> dict[str, str]:
    """Files that were merged carelessly give one id to two things."""
    names = dict[str, str]()
    for key, name in entries:
        if names.setdefault(str(key), name) != name:
            raise ValueError(f"the {section} {names[str(key)]!r} and {name!r} share the id {key}")
    return names


def _corners(entry: dict[str, Any]) -> list[float]:
    if not entry.get("bbox") and isinstance(entry.get("segmentation"), list):
        points = [float(value) for polygon in entry["segmentation"] for value in polygon]
        if points:
            return around(points)
    x, y, width, height = map(float, entry["bbox"])
    attributes = entry["attributes"] if isinstance(entry.get("attributes"), dict) else entry
    return around_rotated([x, y, x + width, y + height], as_degrees(attributes.get("rotation")))
