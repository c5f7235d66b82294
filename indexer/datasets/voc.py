"""Reads PASCAL VOC: an XML file for each picture, and perhaps lists of splits in ImageSets/Main."""

import functools
import logging
import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from sightdb.detect.metrics import DIFFICULT, PLAIN
from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.datasets.files import PictureFinder, head, with_suffix
from sightdb.indexer.datasets.labelled import (
    Labelled,
    Object,
    around_rotated,
    as_canvas,
    as_degrees,
    labelled,
)
from sightdb.indexer.datasets.splits import Split, by_folder
from sightdb.indexer.formats.tables import read_text, reading

log = logging.getLogger(__name__)

_EDGES = ("xmin", "ymin", "xmax", "ymax")
_SAMPLED = 20


def splits(root: Path, files: list[Path], pictures: PictureFinder) -> list[Split]:
    """Return `all`, each listed split and each split with a folder, or [] if the files are not VOC."""
    annotations = with_suffix(files, [".xml"])
    sampled = annotations[:: len(annotations) // _SAMPLED + 1]
    if not any(re.search(r"(?i)<annotation\b", head(path)) for path in sampled):
        return []
    lists = [path for path in with_suffix(files, [".txt"]) if path.parent.name.lower() == "main"]
    if len({path.parent for path in lists}) > 1:
        raise SightdbError(f"{root} holds several VOC datasets; name one, such as {lists[0].parents[2]}")
    folders = by_folder(annotations, root)
    return [
        Split("all", functools.partial(_read_all, root, annotations, pictures)),
        *(Split(path.stem, functools.partial(_read_listed, path, annotations, pictures)) for path in lists),
        *(Split(name, functools.partial(_read, root, paths, pictures)) for name, paths in folders.items()),
    ]


def _read_all(root: Path, annotations: list[Path], pictures: PictureFinder) -> list[Labelled]:
    found = _read(root, annotations, pictures)
    if others := {picture.stem for picture in pictures.all} - {entry.path.stem for entry in found}:
        log.info("Left out %d pictures that have no XML file, such as %s", len(others), min(others))
    return found


def _read_listed(listing: Path, annotations: list[Path], pictures: PictureFinder) -> list[Labelled]:
    """A listed picture with no XML file has no objects."""
    # A class's own list, such as dog_test.txt, has 1, 0 or -1 after each name.
    rows = [line.split() for line in read_text(listing).splitlines() if line.strip()]
    flagged = all(len(row) == 2 and row[1] in ("1", "0", "-1") for row in rows)
    names = dict.fromkeys(row[0] if flagged else " ".join(row) for row in rows)
    by_name = {key: path for path in annotations for key in (path.stem, f"{path.parent.name}/{path.stem}")}
    keys = {name: "/".join(re.split(r"[/\\]", name)[-2:]) for name in names}
    bare = pictures.locate([name for name, key in keys.items() if key not in by_name], listing)
    for name in [name for name, picture in bare.items() if not picture][:1]:
        raise SightdbError(f"{listing} names {name!r}, which has no annotation and no picture")
    found = _read(listing, [by_name[key] for key in keys.values() if key in by_name], pictures)
    return found + [labelled(listing, picture, []) for picture in bare.values() if picture]


def _read(source: Path, annotations: list[Path], pictures: PictureFinder) -> list[Labelled]:
    found, absent, stems = [], [], {path.stem for path in annotations}
    for path, picture in pictures.pair(annotations).items():
        try:
            with reading(path):
                tree = ElementTree.parse(path)
            for element in tree.iter():
                element.tag = element.tag.lower()
            objects = [_object(entry) for entry in tree.findall("object")]
        except (ParseError, ValueError, LookupError) as error:
            raise UnreadableFileError(path, f"not a VOC annotation: {error}") from None
        # <filename> is often left over from before a renaming, so it counts only for a free picture.
        if not picture and Path(name := tree.findtext("filename", "")).stem != path.stem:
            picture = pictures.find(name, path)
            picture = picture if picture and picture.stem not in stems else None
        if picture:
            canvas = as_canvas(tree.findtext("size/width"), tree.findtext("size/height"))
            found.append(labelled(path, picture, objects, canvas))
        else:
            absent.append(path.stem)
    pictures.report_absent(source, absent, len(found))
    return found


def _object(entry: Element) -> Object:
    x0, y0, x1, y1 = (float(_text(entry, f"bndbox/{edge}").replace(",", ".")) for edge in _EDGES)
    difficult = entry.findtext("difficult", "").strip().lower() in ("1", "true")
    corners = [min(x0, x1) - 1, min(y0, y1) - 1, max(x0, x1), max(y0, y1)]  # From 1, with the far edges.
    rotation = entry.findtext("attributes/attribute[name='rotation']/value")
    corners = around_rotated(corners, as_degrees(rotation))
    return _text(entry, "name"), corners, DIFFICULT if difficult else PLAIN


def _text(entry: Element, path: str) -> str:
    if not (text := entry.findtext(path, "").strip()):
        raise ValueError(f"an object has no {path}")
    return text
