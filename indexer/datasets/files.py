"""The files of a dataset, and which picture an annotation means."""

import functools
import itertools
import logging
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from sightdb.errors import SightdbError
from sightdb.indexer.datasets.splits import AbsentSplitError, named_in, plain
from sightdb.indexer.media.pictures import EXTENSIONS
from sightdb.indexer.tables import reading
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


def head(path: Path) -> str:
    """Enough of a file to tell its format by, whatever its encoding."""
    with reading(path), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(1 << 20).replace("\0", "")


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
    def _index(self) -> dict[tuple[str | None, str], list[Path]]:
        """By stem, alone and with the folder's name."""
        index = defaultdict[tuple[str | None, str], list[Path]](list)
        for path in self.all:
            for folder in (None, folded(path.parent.name)):
                index[folder, folded(path.stem)].append(path)
        return dict(index)

    @functools.cached_property
    def _split_folders(self) -> set[str]:
        found = _splits({folder for path in self.all for folder in self._folders(path)})
        return found if len(found) > 1 else set()

    def _folders(self, path: Path) -> tuple[str, ...]:
        """Those above a file that lie within the dataset, or else its own."""
        root = next((root for root in self._roots[::-1] if path.is_relative_to(root)), None)
        return path.relative_to(root).parts[:-1] if root else path.parts[-2:-1]

    def find(self, name: str, source: Path) -> Path | None:
        """The picture that the annotation file `source` calls `name`."""
        *folders, last = _parts(name)
        stem, suffix = os.path.splitext(last)
        direct = source.parent / name.replace("\\", "/")
        stem = stem if suffix in EXTENSIONS else last
        if folders and suffix in EXTENSIONS and not self._given and os.path.isfile(direct):
            return Path(os.path.normpath(direct))
        near = folders[-1] if folders else folded(source.parent.name)
        candidates = self._index.get((near, stem)) or self._index.get((None, stem), [])
        # Where each split has its own folder, a picture is not looked for in another's.
        wanted = _splits(
            [*folders[-2:], *self._folders(source), source.stem if last != folded(source.stem) else ""]
        )
        if wanted & self._split_folders:
            candidates = [path for path in candidates if _splits(self._folders(path)) & wanted]
        if len(candidates) < 2:
            return candidates[0] if candidates else None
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

    def locate(self, names: Iterable[str], source: Path) -> dict[str, Path | None]:
        """As `find`, but `two/a.jpg` is absent if the only such picture is also called `one/a.jpg`."""
        located = {name: self.find(name, source) for name in names}
        claims = defaultdict(set)
        for name, picture in located.items():
            claims[picture].update(_parts(name)[-2:-1])
        for name, picture in located.items():
            if picture and len(claims[picture]) > 1 and _parts(name)[-2:-1] != [folded(picture.parent.name)]:
                located[name] = None
        return located

    def present(self, located: dict[str, Path | None], source: Path) -> dict[Path, None]:
        """The distinct pictures that were found, in order. The others are reported."""
        found = dict.fromkeys(filter(None, located.values()))
        self.report_absent(source, [name for name, picture in located.items() if not picture], len(found))
        return found

    def report_absent(self, source: Path, absent: Sequence[str], found: int) -> None:
        """People often fetch only some of a dataset's pictures."""
        if absent and not found:
            raise AbsentSplitError(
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


def _parts(name: str) -> list[str]:
    return [folded(part) for part in re.split(r"[/\\]", name) if part != "."] or [""]


def _splits(names: Iterable[str]) -> set[str]:
    return {plain(split).rstrip("0123456789") for split in map(named_in, names) if split}
