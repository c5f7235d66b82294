"""The files of a dataset, and which picture an annotation means."""

import functools
import itertools
import logging
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from sightdb.errors import SightdbError
from sightdb.indexer.datasets.labelled import SPLIT_NAME
from sightdb.indexer.pictures import EXTENSIONS
from sightdb.store.names import folded

log = logging.getLogger(__name__)

_LABEL_FOLDER = re.compile(r".*(annotation|label|xml).*|data|ann|gt", re.IGNORECASE)


def files_under(root: Path) -> list[Path]:
    """In order, through links, without hidden ones. A file stands for itself."""
    if not root.exists():
        raise SightdbError(f"{root} does not exist")
    found, seen = [] if root.is_dir() else [root], set()
    for folder, below, names in os.walk(root, onerror=_unless_a_file, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            below.clear()
            continue
        seen.add(real)
        below[:] = sorted(name for name in below if name[0] != "." and name != "__MACOSX")
        found += [Path(folder, name) for name in sorted(names) if name[0] != "."]
    return found


def _unless_a_file(error: OSError) -> None:
    if not isinstance(error, NotADirectoryError):
        raise SightdbError(f"cannot read {error.filename}: {error.strerror}")


def with_suffix(files: Sequence[Path], suffixes: Collection[str]) -> list[Path]:
    return [path for path in files if path.suffix.lower() in suffixes]


class Pictures:
    """Finds pictures by name, whatever their letter case or extension, and however their path was written."""

    def __init__(self, annotations: Path, images: Path | None) -> None:
        folder = annotations if annotations.is_dir() else annotations.parent
        self._roots = [images or folder]
        if not images and _LABEL_FOLDER.fullmatch(folder.absolute().name):
            self._roots.append(Path(os.path.abspath(folder)).parent)
        self._given = images is not None

    @functools.cached_property
    def all(self) -> list[Path]:
        """Those of the folder given, or else of the annotations' folder, or else of the one above it."""
        return next(filter(None, (with_suffix(files_under(root), EXTENSIONS) for root in self._roots)), [])

    @functools.cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self.all:
            index[folded(path.stem)].append(path)
        return dict(index)

    def find(self, name: str, source: Path) -> Path | None:
        """The picture that the annotation file `source` calls `name`."""
        *folders, last = parts = [folded(part) for part in re.split(r"[/\\]", name)]
        stem, suffix = os.path.splitext(last)
        candidates = self._by_stem.get(stem if suffix in EXTENSIONS else last, [])
        if len(candidates) < 2:
            direct = source.parent / name.replace("\\", "/")
            if folders and not self._given and direct.suffix.lower() in EXTENSIONS and os.path.isfile(direct):
                return direct
            return candidates[0] if candidates and not _of_other_split(candidates[0], parts) else None
        around = {*map(folded, source.parts[:-1]), *re.split(r"[-_. ]+", folded(source.stem))}

        def likeness(path: Path) -> tuple[int, ...]:
            own = [folded(part) for part in path.parts]
            return (
                len([*itertools.takewhile(bool, map(str.__eq__, own[-2::-1], folders[::-1]))]),
                path.parent == source.parent,
                len(around.intersection(own[:-1])),
                own[-1] == last,
                path.name == name.rpartition("/")[2],
                "jpegimages" in own,  # VOC keeps its masks under the same names.
            )

        best, second, *_ = sorted(candidates, key=likeness, reverse=True)
        if likeness(best) == likeness(second):
            raise SightdbError(f"{source} names {name!r}, which could be {best} or {second}; give --images")
        return best

    def report_absent(self, source: Path, absent: Sequence[str], found: int) -> None:
        """People often fetch only some of a dataset's pictures."""
        if absent and not found:
            raise SightdbError(
                f"none of the pictures that {source} names, such as {absent[0]!r}, "
                f"is in {self._roots[-1]}; give their folder with --images"
            )
        if absent:
            log.warning(
                "Left out %d pictures that %s names but that are absent, such as %s",
                len(absent),
                source,
                absent[0],
            )


def _of_other_split(path: Path, named: list[str]) -> bool:
    """Whether `train/1.jpg` is named, and only `test/1.jpg` is there."""
    own, wanted = ({*_splits(parts)} for parts in (path.parts[-3:-1], named[-3:-1]))
    return bool(own and wanted and not own & wanted)


def _splits(parts: Sequence[str]) -> Iterator[str]:
    return (part[:3].lower() for part in parts if SPLIT_NAME.fullmatch(part))
