"""Writes COCO JSON, alone or in a folder with its pictures.

An annotation's `score` is its confidence, which compares across classes as COCO's tools expect.
"""

import functools
import itertools
import json
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from sqlalchemy import Connection

from sightdb.indexer.formats.exports.dataset import Numbering, picture_names, save_pictures
from sightdb.indexer.formats.exports.folder import Folder
from sightdb.indexer.formats.exports.selection import Label, LabelledFrame, Selection, rows
from sightdb.indexer.media.sources import is_url
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.search.statements import array_literal
from sightdb.text import as_text

log = logging.getLogger(__name__)

_HEADER = b'{"info": {"description": "Detections by sightdb"}, "licenses": []'
_ANNOTATIONS = "annotations.json"
_BATCH = 1000


def write_file(file: BinaryIO, base: Path, connection: Connection, selection: Selection) -> int:
    """Write JSON that names the originals, by their paths from the folder `base`. Count the annotations."""
    if selection.complete:
        return _write_complete(file, connection, selection)
    numbering = Numbering(selection.named_categories(connection))
    return _write(file, _with_relative_paths(selection.labelled_frames(connection), base), numbering)


def write_folder(folder: Folder, connection: Connection, selection: Selection) -> int:
    """Write a picture for each frame, and the JSON beside them. Count the annotations."""
    frames = picture_names([*selection.labelled_frames(connection)])
    folder.claim(connection, {name: frame.source for name, frame in frames.items()} | {_ANNOTATIONS: None})
    saved = save_pictures(folder, frames)
    with folder.saving(_ANNOTATIONS) as file:
        return _write(file, saved.items(), Numbering(selection.named_categories(connection)))


def looks_exported(path: Path) -> bool:
    """Return whether a file begins as this JSON does."""
    with path.open("rb") as file:
        return file.read(len(_HEADER)) == _HEADER


def _with_relative_paths(frames: Iterable[LabelledFrame], base: Path) -> Iterator[tuple[str, LabelledFrame]]:
    @functools.lru_cache(1000)  # `relpath` takes as long as all else that a frame needs.
    def way_to(folder: str) -> str:
        return f"{os.path.relpath(folder or '/', base)}/".removeprefix("./")

    has_videos = False
    for frame in frames:
        path, has_videos = frame.source.path, has_videos or frame.time_s is not None
        folder, _, name = path.rpartition("/")
        yield as_text(path if is_url(path) else way_to(folder) + name), frame
    if has_videos:
        log.warning(
            "Labelling tools cannot open frames of videos. Export to a folder, DIR/, to get pictures."
        )


def _write(file: BinaryIO, frames: Iterable[tuple[str, LabelledFrame]], numbering: Numbering) -> int:
    """Annotations wait in a temporary file while the images are written, so memory stays small."""
    with tempfile.TemporaryFile("w+") as annotations:

        def images() -> Iterator[str]:
            annotation_id = 0
            for name, frame in frames:
                for label in frame.labels:
                    annotation_id += 1
                    category_id = numbering.of(label.category) + 1
                    print(_annotation(annotation_id, frame.frame_id, category_id, label), file=annotations)
                size = {"width": frame.width, "height": frame.height}
                yield json.dumps({"id": frame.frame_id, "file_name": name, **size, "time_s": frame.time_s})

        file.write(_HEADER)
        _write_section(file, "images", images())
        annotations.seek(0)
        count = _write_section(file, "annotations", map(str.rstrip, annotations))
    categories = (
        json.dumps({"id": number, "name": name, "supercategory": "", "mid": mid})
        for number, (name, mid) in enumerate(numbering.categories, 1)
    )
    _write_section(file, "categories", categories)
    file.write(b"}\n")
    return count


def _annotation(annotation_id: int, image_id: int, category_id: int, label: Label) -> str:
    x0, y0, x1, y1 = label.box
    width, height = round(x1 - x0, 3), round(y1 - y0, 3)
    ids = {"id": annotation_id, "image_id": image_id, "category_id": category_id}
    shape = {"bbox": [x0, y0, width, height], "area": round(width * height, 3), "segmentation": []}
    return json.dumps({**ids, **shape, "iscrowd": 0, "score": label.confidence})


def _write_complete(file: BinaryIO, connection: Connection, selection: Selection) -> int:
    """Write every class and label, with the store's own paths and ids. Postgres formats the entries."""
    among = f"id = ANY({array_literal(selection.classes)})" if selection.classes else "true"
    sections = {
        "categories": f"SELECT id, name, mid FROM {SCHEMA}.class WHERE {among} ORDER BY 1",
        "images": f"""
            SELECT frame_id AS id, path AS file_name, width, height, time_s FROM ({selection.frames}) f
        """,
        "annotations": f"""
            SELECT row_number() OVER () AS id, frame_id AS image_id, class_id AS category_id, 0 AS iscrowd,
                   ARRAY[x0, y0, x1 - x0, y1 - y0] AS bbox, (x1 - x0) * (y1 - y0) AS area,
                   confidence AS score
            FROM ({selection.detections}) detections
        """,
    }
    file.write(_HEADER)
    for name, statement in sections.items():
        entries = rows(connection, f"SELECT row_to_json(entry)::text FROM ({statement}) entry")
        count = _write_section(file, name, (entry for (entry,) in entries))
    file.write(b"}\n")
    return count


def _write_section(file: BinaryIO, name: str, entries: Iterator[str]) -> int:
    file.write(f',\n"{name}": ['.encode())
    count = 0
    while batch := [*itertools.islice(entries, _BATCH)]:
        file.write((("," if count else "") + ",\n".join(batch)).encode())
        count += len(batch)
    file.write(b"]")
    return count
