"""COCO JSON: one file a split."""

import functools
import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from sightdb.detect.precision import CROWD, PLAIN
from sightdb.errors import UnreadableFileError
from sightdb.indexer.datasets.files import Pictures, with_suffix
from sightdb.indexer.datasets.labelled import Labelled, Split, around, labelled, split_of_file
from sightdb.indexer.tables import read_text, reading

_OWN_KEY = re.compile(rb'"(images|annotations|categories)"\s*:')


def splits(root: Path, files: list[Path], pictures: Pictures) -> list[Split]:
    return [
        Split(split_of_file(path, root), functools.partial(_read, path, pictures))
        for path in with_suffix(files, [".json"])
        if len(files) == 1 or _holds_boxes(path)
    ]


def _holds_boxes(path: Path) -> bool:
    with reading(path), path.open("rb") as file:
        return not path.name.startswith(("captions_", "person_keypoints_")) and bool(
            _OWN_KEY.search(file.read(1 << 20))
        )


def _read(path: Path, pictures: Pictures) -> list[Labelled]:
    try:
        document = json.loads(read_text(path))
        names = {str(category["id"]): str(category["name"]).strip() for category in document["categories"]}
        files = {str(image["id"]): str(image["file_name"]) for image in document["images"]}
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
    located = {key: pictures.find(name, path) for key, name in files.items()}
    found = [labelled(path, picture, objects[key]) for key, picture in located.items() if picture]
    pictures.report_absent(path, [files[key] for key, picture in located.items() if not picture], len(found))
    return found


def _corners(entry: dict[str, Any]) -> list[float]:
    if not entry.get("bbox") and isinstance(entry.get("segmentation"), list):
        points = [float(value) for polygon in entry["segmentation"] for value in polygon]
        if points:
            return around(points)
    x, y, width, height = map(float, entry["bbox"])
    return [x, y, x + width, y + height]
