"""Tells a dataset's splits from the names of its files and folders."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from sightdb.errors import SightdbError
from sightdb.indexer.datasets.labelled import Labelled

_NAME = re.compile(r"(train(ing|val)?|val(id(ation)?)?|test(ing)?)(\d*|set)", re.IGNORECASE)
_FILLER = re.compile(r"instances|annotations?|labels?|coco|bbox(es)?|boxes", re.IGNORECASE)
_SYNONYMS = {"valid": "val", "validation": "val", "training": "train", "testing": "test"}


class Split(NamedTuple):
    """Part of a dataset, not yet read."""

    name: str
    read: Callable[[], list[Labelled]]
    boxed: bool = True


class AbsentSplitError(SightdbError):
    """A dataset names a split whose pictures or labels are not there."""


def canonical_split(split: str) -> str:
    """Return the form in which splits' names are compared, such as `val` for `Validation`."""
    name = split.strip().casefold().removesuffix("set")
    return _SYNONYMS.get(name, name)


def named_in(text: str) -> str:
    """Return the split that a name like `seg_train` or `instances_val2017` mentions, or ''."""
    return next(filter(_NAME.fullmatch, re.split(r"[-_. ]+", text)), "")


def of_folder(path: Path, root: Path) -> str:
    """Return the split that a folder between `root` and the file mentions, or ''."""
    folders = path.relative_to(root).parts[:-1] if path.is_relative_to(root) else ()
    return next(filter(None, map(named_in, folders)), "")


def of_file(path: Path, root: Path) -> str:
    """Return an annotation file's split, as in `instances_val2017.json` or `valid/_annotations.csv`."""
    words = [word for word in re.split(r"[-_. ]+", path.stem) if word and not _FILLER.fullmatch(word)]
    return named_in(path.stem) or of_folder(path, root) or "_".join(words)


def by_folder(paths: Iterable[Path], root: Path) -> dict[str, list[Path]]:
    """Group files by their split's folder. Beside folders of no split, one named `train` holds trains."""
    groups = defaultdict(list)
    for path in paths:
        groups[of_folder(path, root)].append(path)
    others = groups.pop("", [])
    are_classes = others and (len(groups) == 1 or len(others) > sum(map(len, groups.values())))
    return {} if are_classes else dict(groups)
