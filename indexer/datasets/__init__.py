"""Labelled pictures as people have them. The format is recognised from the files."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sightdb.errors import SightdbError
from sightdb.indexer.datasets import box_table, coco, folders, voc, yolo
from sightdb.indexer.datasets.files import Pictures, files_under
from sightdb.indexer.datasets.labelled import Labelled, Split

TO_TRAIN, TO_EVALUATE = ("trainval", "train", "val"), ("test", "val")
"""The splits that are taken when none is named, best first. With none of them, it is the whole dataset."""

BOX_FORMATS = "VOC XML, COCO JSON, YOLO or a CSV of boxes"

_SYNONYMS = {"valid": "val", "validation": "val", "training": "train", "testing": "test"}


class Dataset(NamedTuple):
    """One split."""

    split: str
    pictures: list[Labelled]
    boxed: bool
    """If not, each picture has one box, the whole of it."""


def read_dataset(
    path: Path, split: str | None, defaults: Sequence[str], images: Path | None = None
) -> Dataset:
    """`path` is a folder or an annotation file, and `images` the pictures' folder if they lie elsewhere."""
    files = files_under(path)
    formats = boxed_formats(path, files, images) or [folders.splits(path, files) if path.is_dir() else []]
    if not formats[0]:
        raise SightdbError(
            f"{path} is not a dataset that sightdb knows: {BOX_FORMATS}, or a folder for each class"
        )
    return choose(path, formats, split, defaults)


def boxed_formats(path: Path, files: list[Path], images: Path | None) -> list[list[Split]]:
    """The splits of each format that `files`, which are those at `path`, hold boxes in."""
    root, pictures = path if path.is_dir() else path.parent, Pictures(path, images)
    found = [own for module in (voc, coco, yolo) if (own := module.splits(root, files, pictures))]
    tables = [] if found and len(files) == 1 else box_table.splits(root, files, pictures)
    return [*found, tables] if tables else found


def choose(path: Path, formats: list[list[Split]], name: str | None, defaults: Sequence[str]) -> Dataset:
    """A dataset may hold its labels twice. The first format that has the split is read."""
    known = {_plain(split.name): split.name for splits in formats[::-1] for split in splits if split.name}
    wanted = (
        _plain(name)
        if name
        else next((key for start in defaults for key in known if key.rstrip("0123456789") == start), "all")
    )
    matching = [
        own for splits in formats if (own := [split for split in splits if _plain(split.name) == wanted])
    ]
    if not matching and wanted != "all":
        listed = sorted({own for own in known.values() if "_" not in own or len(known) < 10} | {"all"})
        raise SightdbError(f"{path} has no split {name!r}; it has {', '.join(listed)}")
    chosen = matching[0] if matching else formats[0]
    pictures = {entry.path: entry for split in chosen for entry in split.read()}
    if not pictures:
        raise SightdbError(f"the split {known.get(wanted, wanted)!r} of {path} lists no pictures")
    return Dataset(known.get(wanted, wanted), [*pictures.values()], chosen[0].boxed)


def _plain(split: str) -> str:
    return _SYNONYMS.get(split.strip().casefold(), split.strip().casefold())
