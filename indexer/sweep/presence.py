"""Tells whether an indexed file is still there, is gone, or may only be out of reach."""

import functools
import os
import stat
from contextlib import suppress
from pathlib import Path

from sightdb.indexer.media import sources


class Presence:
    """Checks files on disk. It caches where folders lead, so use one for a single pass."""

    def __init__(self) -> None:
        self._real_folder = functools.lru_cache(os.path.realpath)

    def is_gone(self, path: str) -> bool:
        """Return whether a file is gone. So is one now behind a link: files go by their real paths."""
        if sources.is_url(path):
            return sources.is_absent(path)
        try:
            is_link = stat.S_ISLNK(os.lstat(path).st_mode)
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)
        folder = os.path.dirname(path)
        return self._real_folder(folder) != folder or (is_link and os.path.exists(path))

    def stamp(self, path: str) -> str | None:
        """Return the file's stamp, or None if it is absent or cannot be reached."""
        with suppress(OSError):
            return sources.examine(path)[1]
        return None


def is_in_an_empty_folder(path: str) -> bool:
    """Return whether its nearest existing folder is empty, like a mount point with no drive."""
    if sources.is_url(path):
        return False
    with suppress(OSError), os.scandir(next(filter(Path.exists, Path(path).parents))) as entries:
        return next(entries, None) is None
    return False
