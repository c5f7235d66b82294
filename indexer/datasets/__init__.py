"""Reads labelled pictures: VOC, COCO, YOLO, tables of boxes and class folders.

Of `indexer`, it imports `media` and `formats`.
"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.datasets import box_table, coco, folders, voc, yolo
from sightdb.indexer.datasets.files import PictureFinder, files_under, head, with_suffix
from sightdb.indexer.datasets.labelled import Labelled, joined, with_orientation_evidence
from sightdb.indexer.datasets.splits import AbsentSplitError, Split, canonical_split

log = logging.getLogger(__name__)

TO_TRAIN, TO_EVALUATE = ("trainval", "train", "val"), ("test", "val")
"""The splits that are taken when none is named, best first. With none of them, it is the whole dataset."""

BOX_FORMATS = "VOC XML, COCO JSON, YOLO or a CSV of boxes"


class Dataset(NamedTuple):
    """The labelled pictures of one split."""

    split: str
    pictures: list[Labelled]
    boxed: bool
    """If not, each picture has one box, the whole of it."""


def read_dataset(
    path: Path, split: str | None, defaults: Sequence[str], images: Path | None = None
) -> Dataset:
    """Read a split, or the first of `defaults` that the dataset has.

    `path` is a folder or an annotation file, and `images` the pictures' folder if they lie elsewhere.
    """
    files = files_under(path)
    formats = boxed_formats(path, files, images) or [folders.splits(path, files) if path.is_dir() else []]
    if not formats[0]:
        raise SightdbError(
            f"{path} is not a dataset that sightdb knows: {BOX_FORMATS}, or a folder for each class"
        )
    return _read(path, formats, split) if split else first_of(path, formats, defaults)


def boxed_formats(path: Path, files: list[Path], images: Path | None) -> list[list[Split]]:
    """Return a list of splits for each format in which `files`, those at `path`, hold boxes."""
    root, pictures = path if path.is_dir() else path.parent, PictureFinder(path, images)
    found = [*filter(None, (module.splits(root, files, pictures) for module in (voc, coco, yolo)))]
    tables = [] if found and len(files) == 1 else box_table.splits(root, files, pictures)
    if not (found or tables):
        labels = [file for file in with_suffix(files, [".txt"]) if file.parent.name.lower() == "labels"]
        for file in with_suffix(files, [".csv", ".tsv", ".json", ".xml"]) + labels:
            if not head(file).strip():  # Its pictures would otherwise pass for some that need no boxes.
                raise UnreadableFileError(file, "it is empty, and no other file holds boxes")
    return [*found, tables] if tables else found


def first_of(path: Path, formats: list[list[Split]], defaults: Sequence[str]) -> Dataset:
    """Read the first of the default splits that is there and has objects, or else everything."""
    names = [split.name for splits in formats for split in splits]
    for name in dict.fromkeys(
        name for start in defaults for name in names if canonical_split(name).rstrip("0123456789") == start
    ):
        try:
            dataset = _read(path, formats, name)
        except AbsentSplitError as error:
            log.warning("The split %r is passed over: %s", name, error)
            continue
        if any(entry.names for entry in dataset.pictures):
            return dataset
        log.warning("The split %r is passed over: it has no objects", name)
    return _read(path, formats, "all")


def _read(path: Path, formats: list[list[Split]], name: str) -> Dataset:
    """A dataset may hold its labels twice. The first format that has the split is read."""
    wanted = canonical_split(name)
    named = ([split for split in splits if canonical_split(split.name) == wanted] for splits in formats)
    matching = [*filter(None, named)]
    if not matching and wanted != "all":
        known = {split.name for splits in formats for split in splits if split.name}
        listed = sorted({other for other in known if "_" not in other or len(known) < 10} | {"all"})
        raise SightdbError(f"{path} has no split {name!r}; it has {', '.join(listed)}")
    chosen, pictures, absent = matching[0] if matching else formats[0], [], []
    for split in chosen:
        try:
            pictures += split.read()
        except AbsentSplitError as error:
            absent.append(error)
    if not pictures:
        raise absent[0] if absent else AbsentSplitError(f"the split {name!r} of {path} lists no pictures")
    for absence in absent:
        log.warning("Part of the split %r is left out: %s", name, absence)
    pictures = with_orientation_evidence(joined(pictures))
    return Dataset(chosen[0].name if matching else "all", pictures, chosen[0].boxed)
