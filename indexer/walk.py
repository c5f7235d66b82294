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


def walk(roots: Sequence[str], leave_out: Path) -> Iterator[Seen]:
    """Yield each picture once, by its real path. Links are followed; hidden files and folders are not."""
    folders = {str(leave_out)}
    # A file that is named or linked waits until it is known that no walked folder holds it.
    pointed_at = dict.fromkeys(root for root in roots if not os.path.isdir(root))
    pending = [root for root in reversed(roots) if os.path.isdir(root)]
    while pending:
        folder = pending.pop()
        if folder in folders:
            continue
        folders.add(folder)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            log.warning("Skipped the folder %s: %s", folder, error.strerror)
            continue
        below = []
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                below.append(os.path.realpath(entry) if entry.is_symlink() else entry.path)
            elif _is_picture(entry.name) and not entry.is_symlink():
                yield _seen(entry.path)
            elif _is_picture(entry.name):
                pointed_at[os.path.realpath(entry) if os.path.exists(entry) else entry.path] = None
        pending += reversed(below)
    for path in pointed_at:
        folder, name = os.path.split(path)
        if folder not in folders or not _is_picture(name) or os.path.islink(path):
            yield _seen(path)


def _is_picture(name: str) -> bool:
    return not name.startswith(".") and os.path.splitext(name)[1].lower() in EXTENSIONS


def _seen(path: str) -> Seen:
    try:
        return Seen(path, stamp(os.stat(path)))
    except OSError:
        return Seen(path, None)  # Opening it will fail too, and record why.
