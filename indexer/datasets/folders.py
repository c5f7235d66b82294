"""Pictures with no boxes, in a folder for each class, perhaps under a folder for each split."""

import functools
from collections import defaultdict
from pathlib import Path

from sightdb.indexer.datasets.files import with_suffix
from sightdb.indexer.datasets.labelled import SPLIT_NAME, Labelled, Split, whole
from sightdb.indexer.pictures import EXTENSIONS


def splits(root: Path, files: list[Path]) -> list[Split]:
    """A picture that lies in no class's folder has no label, and is left out."""
    by_split = defaultdict(list)
    for path in with_suffix(files, EXTENSIONS):
        folders = path.relative_to(root).parts[:-1]
        split, *names = folders if folders and SPLIT_NAME.fullmatch(folders[0]) else ("", *folders)
        if names:
            by_split[split].append((path, names[0]))
    return [Split(name, functools.partial(_read, own), boxed=False) for name, own in by_split.items()]


def _read(pictures: list[tuple[Path, str]]) -> list[Labelled]:
    return [whole(path, name) for path, name in pictures]
