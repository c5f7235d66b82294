"""Finds the pictures under folders."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from sightdb.errors import SightdbError
from sightdb.indexer.pictures import EXTENSIONS
from sightdb.store.files import Seen

log = logging.getLogger(__name__)


def resolve_roots(paths: Sequence[str | os.PathLike[str]]) -> list[str]:
    for path in paths:
        if not os.path.exists(path):
            raise SightdbError(f"{path} does not exist; if it is a share or a drive, mount it first")
    return list(dict.fromkeys(os.path.realpath(path) for path in paths))


def stamp(status: os.stat_result) -> str:
    """The change time catches an edit that kept the size and put the modification time back."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class Walk:
    """Yields each picture once, by its real path. Links are followed; names with a leading dot are not."""

    def __init__(self, roots: Sequence[str], leave_out: Path) -> None:
        self.roots = roots
        self.tops = [root for root in roots if os.path.isdir(root)]
        """The named folders, and those that links have led to."""
        self.dangling_targets: list[str] = []
        self._folders = {str(leave_out)}
        # A file that is named or linked waits until it is known that no walked folder holds it.
        self._pointed_at = dict.fromkeys(root for root in roots if not os.path.isdir(root))

    def __iter__(self) -> Iterator[Seen]:
        for top in self.tops:  # It grows on the way.
            pending = [top]
            while pending:
                folder = pending.pop()
                if folder not in self._folders:
                    self._folders.add(folder)
                    pictures, below = self._list(folder)
                    yield from map(_seen, pictures)
                    pending += reversed(below)
        for path in self._pointed_at:
            folder, name = os.path.split(path)
            if folder not in self._folders or not _is_picture(name) or os.path.islink(path):
                yield _seen(path)

    def _list(self, folder: str) -> tuple[list[str], list[str]]:
        """A folder's own pictures and folders."""
        try:
            entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
        except OSError as error:
            log.warning("Skipped the folder %s: %s", folder, error.strerror)
            return [], []
        pictures, below = [], []
        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.is_symlink():
                self._follow(entry.path)
            elif entry.is_dir():
                below.append(entry.path)
            elif _is_picture(entry.name):
                pictures.append(entry.path)
        return pictures, below

    def _follow(self, link: str) -> None:
        target = os.path.realpath(link)
        if os.path.isdir(target):
            if target not in self._folders:
                self.tops.append(target)
        elif _is_picture(os.path.basename(link)):
            self._pointed_at[target if os.path.exists(target) else link] = None
            if not os.path.lexists(target):
                self.dangling_targets.append(target)


def _is_picture(name: str) -> bool:
    return not name.startswith(".") and os.path.splitext(name)[1].lower() in EXTENSIONS


def _seen(path: str) -> Seen:
    try:
        return Seen(path, stamp(os.stat(path)))
    except OSError:
        return Seen(path, None)  # Opening it will fail too, and record why.
