"""Lists the files of a dataset, and finds the picture that an annotation refers to."""

import functools
import itertools
import logging
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from sightdb.errors import SightdbError
from sightdb.indexer.datasets.splits import AbsentSplitError, canonical_split, named_in
from sightdb.indexer.formats.tables import reading
from sightdb.indexer.media.pictures import EXTENSIONS
from sightdb.store.catalog.names import folded

log = logging.getLogger(__name__)

_LABEL_FOLDER = re.compile(r".*(annotation|label|xml).*|data|ann|gt", re.IGNORECASE)
_FEW_NAMESAKES = 16
"""Up to so many pictures with one name are all compared with an annotation's path."""


def files_under(root: Path) -> list[Path]:
    """Return a folder's files in order, following links and skipping hidden ones, or just a file."""
    if not root.exists():
        raise SightdbError(f"{root} does not exist")
    found, visited = [] if root.is_dir() else [root], set()
    for folder, below, names in os.walk(root, onerror=_unless_a_file, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            below.clear()
            continue
        visited.add(real)
        below[:] = sorted(name for name in below if name[0] != "." and name != "__MACOSX")
        found += [Path(folder, name) for name in sorted(names) if name[0] != "."]
    return found


def _unless_a_file(error: OSError) -> None:
    if not isinstance(error, NotADirectoryError):
        raise SightdbError(f"cannot read {error.filename}: {error.strerror}")


def with_suffix(files: Sequence[Path], suffixes: Collection[str]) -> list[Path]:
    """Return the files that have one of these lower-case suffixes, in any case."""
    return [path for path in files if path.suffix.lower() in suffixes]


def head(path: Path) -> str:
    """Return enough of a file's text to tell its format by, whatever its encoding."""
    with reading(path), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(1 << 20).replace("\0", "")


class PictureFinder:
    """Finds pictures by name, whatever their letter case or extension, and however their path was written."""

    def __init__(self, annotations: Path, images: Path | None) -> None:
        folder = annotations if annotations.is_dir() else annotations.parent
        self._roots = [images or folder]
        if not images and _LABEL_FOLDER.fullmatch(folder.absolute().name):
            self._roots.append(Path(os.path.abspath(folder)).parent)
        self._has_images_folder = images is not None
        self._folder_names = dict[Path, tuple[str, ...]]()

    @functools.cached_property
    def all(self) -> list[Path]:
        """Return the pictures of the folder given, else of the annotations' folder, else of its parent."""
        return next(filter(None, (with_suffix(files_under(root), EXTENSIONS) for root in self._roots)), [])

    @functools.cached_property
    def _index(self) -> dict[tuple[str | None, str], list[Path]]:
        """Index the pictures by (None, stem) and by (folder name, stem)."""
        index = defaultdict[tuple[str | None, str], list[Path]](list)
        for path in self.all:
            for key in itertools.product((None, folded(path.parent.name)), {*spellings(path.stem)}):
                index[key].append(path)
        return dict(index)

    @functools.cached_property
    def _under(self) -> dict[str, dict[str, list[Path]]]:
        """Index the pictures by the name of any folder above them, and then by stem."""
        index = defaultdict[str, dict[str, list[Path]]](dict)
        for path in self.all:
            for folder, stem in itertools.product({*self._folders(path)}, {*spellings(path.stem)}):
                index[folder].setdefault(stem, []).append(path)
        return dict(index)

    @functools.cached_property
    def _split_folders(self) -> set[str]:
        found = _splits({folder for path in self.all for folder in self._folders(path)})
        return found if len(found) > 1 else set()

    def _folders(self, path: Path) -> tuple[str, ...]:
        """Return the folders above a file that lie within the dataset, or else just its parent."""
        if (parent := path.parent) not in self._folder_names:
            root = next((root for root in self._roots[::-1] if path.is_relative_to(root)), None)
            names = path.relative_to(root).parts[:-1] if root else path.parts[-2:-1]
            self._folder_names[parent] = tuple(map(folded, names))
        return self._folder_names[parent]

    def pair(self, annotations: Sequence[Path]) -> dict[Path, Path | None]:
        """Find the picture of each annotation file that is named after it.

        Clips reuse their frames' names, so a file in `clip2` is not given the picture of another clip.
        """
        paired = {}
        for source in annotations:
            shared = {name for name in self._folders(source) if name in self._under}
            shared = {*itertools.filterfalse(_LABEL_FOLDER.fullmatch, shared)}
            paired[source] = self.find(source.stem, source, shared) if shared else None
        settled, taken = {source.parent for source in paired if paired[source]}, {*paired.values()}
        for source in annotations:
            if source.parent not in settled and (picture := self.find(source.stem, source)) not in taken:
                paired[source] = picture
        return paired

    def find(self, name: str, source: Path, under: Collection[str] = ()) -> Path | None:
        """Return the picture that the annotation file `source` calls `name`, below folders `under`."""
        found = self._find(name, source, under)
        return found or (self._find(unquote(name), source, under) if "%" in name else None)

    def _find(self, name: str, source: Path, under: Collection[str]) -> Path | None:
        *folders, last = _parts(name)
        stem, suffix = os.path.splitext(last)
        direct = source.parent / name.replace("\\", "/")
        stem = stem if suffix in EXTENSIONS else last
        if folders and suffix in EXTENSIONS and not self._has_images_folder and os.path.isfile(direct):
            return Path(os.path.normpath(direct))
        near = folders[-1] if folders else folded(source.parent.name)
        candidates = self._index.get((near, stem)) or self._index.get((None, stem), [])
        source_stem = folded(source.stem)
        context = {*map(folded, source.parts[:-1]), source_stem, *re.split(r"[-_. ]+", source_stem)}
        if under:
            fewest = min((self._under[folder].get(stem, []) for folder in under), key=len)
            candidates = [path for path in fewest if {*under} <= {*self._folders(path)}]
        elif len(candidates) > _FEW_NAMESAKES:
            candidates = self._in_telling_folders(stem, {*folders, *context}) or candidates
        # Where each split has its own folder, a picture is not looked for in another's.
        wanted = _splits([*folders[-2:], *self._folders(source), source.stem if last != source_stem else ""])
        if wanted & self._split_folders:
            candidates = [path for path in candidates if _splits(self._folders(path)) & wanted]
        if len(candidates) < 2:
            return candidates[0] if candidates else None

        def likeness(path: Path) -> tuple[int, ...]:
            parts = [folded(part) for part in path.parts]
            return (
                len([*itertools.takewhile(bool, map(str.__eq__, parts[-2::-1], folders[::-1]))]),
                path.parent == source.parent,
                parts[-2:-1] == [near],
                len(context.intersection(parts[:-1])),
                parts[-1] == last,
                path.name == name.rpartition("/")[2],
                "jpegimages" in parts,  # VOC keeps its masks under the same names.
            )

        best, second, *_ = sorted(candidates, key=likeness, reverse=True)
        if likeness(best) == likeness(second):
            raise SightdbError(f"{source} names {name!r}, which could be {best} or {second}; give --images")
        return best

    def _in_telling_folders(self, stem: str, folders: Iterable[str]) -> list[Path]:
        """Return the pictures of a common stem under the rarer of these folders, such as a clip's."""
        groups = [group for folder in folders if (group := self._under.get(folder, {}).get(stem))]
        most = max(_FEW_NAMESAKES, min(map(len, groups), default=0))
        return sorted({path for group in groups if len(group) <= most for path in group})

    def locate(self, names: Iterable[str], source: Path) -> dict[str, Path | None]:
        """Map names to pictures. `two/a.jpg` is absent if its only match is also called `one/a.jpg`."""
        located = {name: self.find(name, source) for name in names}
        claims = defaultdict(set)
        for name, picture in located.items():
            claims[picture].update(_parts(name)[-2:-1])
        for name, picture in located.items():
            if picture and len(claims[picture]) > 1 and _parts(name)[-2:-1] != [folded(picture.parent.name)]:
                located[name] = None
        return located

    def present(self, located: dict[str, Path | None], source: Path) -> dict[Path, None]:
        """Return the distinct pictures that were found, in order, and report the others."""
        found = dict.fromkeys(filter(None, located.values()))
        self.report_absent(source, [name for name, picture in located.items() if not picture], len(found))
        return found

    def report_absent(self, source: Path, absent: Sequence[str], found: int) -> None:
        """Warn of absent pictures, as people often fetch only some. Raise if all are absent."""
        if absent and not found:
            raise AbsentSplitError(
                f"none of the pictures that {source} names, such as {absent[0]!r}, "
                f"is in {self._roots[-1]}; give their folder with --images"
            )
        warn_of_absent(source, absent)


def warn_of_absent(source: Path, absent: Sequence[str]) -> None:
    """Log how many of the pictures that `source` names are absent, if any are."""
    if absent:
        message = "Left out %d pictures that %s names but that are absent, such as %s"
        log.warning(message, len(absent), source, absent[0])


def spellings(stem: str) -> tuple[str, str]:
    """Return the forms in which a file's name is compared. Some tools write a space as %20."""
    return folded(stem), folded(unquote(stem))


def _parts(name: str) -> list[str]:
    return [folded(part) for part in re.split(r"[/\\]", name) if part != "."] or [""]


def _splits(names: Iterable[str]) -> set[str]:
    return {canonical_split(split).rstrip("0123456789") for split in map(named_in, names) if split}
