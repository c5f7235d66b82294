"""Reads labelled pictures in the layout of PASCAL VOC."""

from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import ElementTree

from sightdb.detect.geometry import Array
from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.pictures import EXTENSIONS


class Labelled(NamedTuple):
    """A picture and its true objects."""

    path: Path
    names: list[str]
    boxes: Array
    difficult: Array


def read_split(dataset: Path, split: str | None) -> tuple[str, list[Labelled]]:
    """The split's name and pictures. By default that is `test`, or else `val`, or else everything."""
    root = _root(dataset)
    listed = {path.stem.lower(): path for path in sorted(root.glob("ImageSets/Main/*.txt"))}
    split = split.lower() if split else next((name for name in ("test", "val") if name in listed), "all")
    labels = {
        path.stem: path for path in sorted(root.glob("Annotations/*.[xX][mM][lL]")) if path.name[0] != "."
    }
    if split in listed:
        stems = _stems(listed[split])
    elif split == "all":
        stems = [*labels]
    else:
        known = ", ".join([*(name for name in listed if "_" not in name), "all"])
        raise SightdbError(f"{dataset} has no split {split!r}; it has {known}")
    if not stems:
        raise SightdbError(f"the split {split!r} of {dataset} lists no pictures")
    pictures = {path.stem: path for path in root.glob("JPEGImages/*") if path.suffix.lower() in EXTENSIONS}
    for stem in stems:
        for folder, found in (("JPEGImages", pictures), ("Annotations", labels)):
            if stem not in found:
                raise SightdbError(f"the split {split!r} names {stem!r}, which is not in {root / folder}")
    return split, [_labelled(pictures[stem], labels[stem]) for stem in stems]


def _root(dataset: Path) -> Path:
    if not dataset.exists():
        raise SightdbError(f"{dataset} does not exist")
    found = [*dataset.glob("JPEGImages")] or [*dataset.glob("*/JPEGImages")]
    if len(found) != 1 or not found[0].with_name("Annotations").is_dir():
        raise SightdbError(
            f"{dataset} is not a VOC dataset; name one folder that has JPEGImages and Annotations"
        )
    return found[0].parent


def _stems(listing: Path) -> list[str]:
    try:
        lines = listing.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UnreadableFileError(listing, "it is not UTF-8 text; save it as that") from None
    # A class's own list, such as dog_test.txt, has 1, 0 or -1 after each name.
    rows = [line.split() for line in lines if line.strip()]
    flagged = all(len(row) == 2 and row[1] in ("1", "0", "-1") for row in rows)
    return list(dict.fromkeys(row[0] if flagged else " ".join(row) for row in rows))


def _labelled(picture: Path, annotation: Path) -> Labelled:
    try:
        objects = ElementTree.parse(annotation).findall("object")
        corners = [
            [float(_text(entry, f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax")]
            for entry in objects
        ]
        names = [_text(entry, "name") for entry in objects]
    except (ParseError, ValueError, LookupError) as error:
        raise UnreadableFileError(annotation, f"not a VOC annotation: {error}") from None
    difficult = [entry.findtext("difficult", "").strip().lower() in ("1", "true") for entry in objects]
    boxes = np.reshape(corners, (-1, 4)) - [1, 1, 0, 0]  # VOC counts from 1 and includes the far edges.
    return Labelled(picture, names, boxes, np.array(difficult, bool))


def _text(entry: Element, path: str) -> str:
    if not (text := entry.findtext(path, "").strip()):
        raise ValueError(f"an object has no {path}")
    return text
