"""Reads pictures with no boxes, in a folder for each class, perhaps under a folder for each split."""

import functools
from collections import defaultdict
from pathlib import Path

from sightdb.indexer.datasets.files import with_suffix
from sightdb.indexer.datasets.labelled import Labelled, whole
from sightdb.indexer.datasets.splits import Split, named_in
from sightdb.indexer.media.pictures import EXTENSIONS

Nested = list[tuple[Path, tuple[str, ...]]]
"""Pictures, each with the folders that are left above it."""


def splits(root: Path, files: list[Path]) -> list[Split]:
    """Return the splits under `root`. A picture in no class's folder has no label, and is left out."""
    paths = with_suffix(files, EXTENSIONS)
    pictures = _unwrapped([(path, path.relative_to(root).parts[:-1]) for path in paths])
    tops = defaultdict[str, Nested](list)
    for path, folders in pictures:
        tops[folders[0]].append((path, folders[1:]))
    # A split has folders in it and others like it; a class named `train` does not.
    inner = {top: _unwrapped(nested) for top, nested in tops.items() if named_in(top)}
    found = [(named_in(top), nested) for top, nested in inner.items() if nested]
    if 2 * len(found) < len(tops):
        found = [("", pictures)]
    return [Split(name, functools.partial(_read, nested), boxed=False) for name, nested in found]


def _unwrapped(pictures: Nested) -> Nested:
    """Drop the leading folders that hold all others, such as `images`."""
    pictures = [(path, folders) for path, folders in pictures if folders]
    while len({folders[0] for _, folders in pictures}) == 1 and not named_in(pictures[0][1][0]):
        if not all(len(folders) > 1 for _, folders in pictures):
            break
        pictures = [(path, folders[1:]) for path, folders in pictures]
    return pictures


def _read(pictures: Nested) -> list[Labelled]:
    """A split's folder may hold another of its own name."""
    has_one_top = len({folders[0] for _, folders in pictures}) == 1
    depth = 1 if has_one_top and all(len(folders) > 1 for _, folders in pictures) else 0
    return [whole(path, folders[depth]) for path, folders in pictures]
