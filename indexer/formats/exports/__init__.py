"""Writes what a store has found for other programs: as one file, or as a folder."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from sqlalchemy import Connection

from sightdb.errors import SightdbError
from sightdb.indexer.formats.exports import clips, coco, originals, sidecars, tables, yolo
from sightdb.indexer.formats.exports.folder import Folder, FolderOptions
from sightdb.indexer.formats.exports.selection import Selection
from sightdb.outputs import saving_output
from sightdb.requests import PathLike

__all__ = ["FolderOptions", "Selection", "opened"]

Writer = Callable[[Connection, Selection], int]
"""Writes an export, and returns the number of detections, or else of files, clips or sidecars."""

_TABLE_WRITERS = {"csv": tables.write_csv, "parquet": tables.write_parquet}
_FOLDER_WRITERS: dict[str, Callable[[Folder, Connection, Selection], int]] = {
    "coco": coco.write_folder,
    "yolo": yolo.write_folder,
    "files": originals.write_folder,
    "clips": clips.write_folder,
    "tracks": clips.write_track_folder,
    "xmp": sidecars.write_folder,
}
_SUFFIXES = {".json": "coco", ".csv": "csv", ".parquet": "parquet"}


@contextmanager
def opened(target: PathLike | BinaryIO, form: str | None, options: FolderOptions) -> Iterator[Writer]:
    """Yield the writer of a format, which by default is as the name ends. A bad target is refused first."""
    path = Path(target) if isinstance(target, str | os.PathLike) else None
    form = form or _SUFFIXES.get(path.suffix.lower() if path else ".csv", "")
    if form not in (formats := [*_TABLE_WRITERS, *_FOLDER_WRITERS]):
        raise SightdbError(f"name the file {', '.join(_SUFFIXES)}, or give a format: {', '.join(formats)}")
    names_folder = path is not None and (path.is_dir() or str(target).endswith(os.sep))
    is_folder = names_folder if form == "coco" else form in _FOLDER_WRITERS
    if options.link and not (is_folder and form in ("coco", "yolo", "files")):
        raise SightdbError("--link is for a folder in the format files, yolo or coco")
    if options.short_names and form != "xmp":
        raise SightdbError("--short-names is for the format xmp")
    if is_folder:
        if path is None or (path.exists() and not path.is_dir()):
            raise SightdbError(f"the format {form} needs a folder: `sightdb export DIR --format {form}`")
        folder = Folder(path.resolve(), options)
        yield partial(_FOLDER_WRITERS[form], folder)
        folder.require_complete()
    elif isinstance(target, str | os.PathLike):
        with saving_output(Path(target), options.replace, _looks_exported) as file:
            yield _file_writer(form, file, Path(target))
    else:
        yield _file_writer(form, target, None)


def _file_writer(form: str, file: BinaryIO, path: Path | None) -> Writer:
    if form in _TABLE_WRITERS:
        return partial(_TABLE_WRITERS[form], file)
    if path is None or (path.exists() and not path.is_file()):  # A stream lies in no folder.
        return partial(coco.write_file, file, Path.cwd())
    return partial(coco.write_file, file, path.resolve().parent)


def _looks_exported(path: Path) -> bool:
    return coco.looks_exported(path) or tables.looks_exported(path)
