"""PASCAL VOC: an XML file for each picture, and perhaps lists of splits in ImageSets/Main."""

import functools
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from sightdb.detect.precision import DIFFICULT, PLAIN
from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.datasets.files import Pictures, with_suffix
from sightdb.indexer.datasets.labelled import Labelled, Split, labelled, split_of_folder
from sightdb.indexer.tables import read_text, reading

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def splits(root: Path, files: list[Path], pictures: Pictures) -> list[Split]:
    annotations, by_folder = with_suffix(files, [".xml"]), defaultdict(list)
    for path in annotations:
        by_folder[split_of_folder(path, root)].append(path)
    if len(annotations) < 3 and not any(
        b"<annotation" in path.read_bytes()[:4096].lower() for path in annotations
    ):
        return []
    lists = [path for path in with_suffix(files, [".txt"]) if path.parent.name.lower() == "main"]
    if len({path.parent for path in lists}) > 1:
        raise SightdbError(f"{root} holds several VOC datasets; name one, such as {lists[0].parents[2]}")
    return [
        Split("all", functools.partial(_read, root, annotations, pictures)),
        *(Split(path.stem, functools.partial(_read_listed, path, annotations, pictures)) for path in lists),
        *(
            Split(name, functools.partial(_read, root, own, pictures))
            for name, own in by_folder.items()
            if name
        ),
    ]


def _read_listed(listing: Path, annotations: list[Path], pictures: Pictures) -> list[Labelled]:
    # A class's own list, such as dog_test.txt, has 1, 0 or -1 after each name.
    rows = [line.split() for line in read_text(listing).splitlines() if line.strip()]
    flagged = all(len(row) == 2 and row[1] in ("1", "0", "-1") for row in rows)
    stems = dict.fromkeys(row[0] if flagged else " ".join(row) for row in rows)
    by_stem = {path.stem: path for path in annotations}
    for stem in stems:
        if stem not in by_stem:
            raise SightdbError(f"{listing} names {stem!r}, which has no annotation")
    return _read(listing, [by_stem[stem] for stem in stems], pictures)


def _read(source: Path, annotations: list[Path], pictures: Pictures) -> list[Labelled]:
    found, absent = [], []
    for path in annotations:
        try:
            with reading(path):
                tree = ElementTree.parse(path)
            for element in tree.iter():
                element.tag = element.tag.lower()
            objects = [_object(entry) for entry in tree.findall("object")]
        except (ParseError, ValueError, LookupError) as error:
            raise UnreadableFileError(path, f"not a VOC annotation: {error}") from None
        # The file's own name comes first, since <filename> is often left over from before a renaming.
        if picture := pictures.find(path.stem, path) or pictures.find(tree.findtext("filename", ""), path):
            found.append(labelled(path, picture, objects))
        else:
            absent.append(path.stem)
    pictures.report_absent(source, absent, len(found))
    return found


def _object(entry: Element) -> tuple[str, list[float], int]:
    x0, y0, x1, y1 = (float(_text(entry, f"bndbox/{edge}").replace(",", ".")) for edge in _EDGES)
    difficult = entry.findtext("difficult", "").strip().lower() in ("1", "true")
    corners = [min(x0, x1) - 1, min(y0, y1) - 1, max(x0, x1), max(y0, y1)]  # From 1, with the far edges.
    return _text(entry, "name"), corners, DIFFICULT if difficult else PLAIN


def _text(entry: Element, path: str) -> str:
    if not (text := entry.findtext(path, "").strip()):
        raise ValueError(f"an object has no {path}")
    return text
