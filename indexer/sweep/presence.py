"""Whether an indexed file is still there, is gone, or may only be out of reach."""

import functools
import os
import stat
from contextlib import suppress
from pathlib import Path

from sightdb.indexer.media import sources


class Presence:
    """It remembers where folders lead, so use one for a single pass over files."""

    def __init__(self) -> None:
        self._real_folder = functools.lru_cache(os.path.realpath)

    def is_gone(self, path: str) -> bool:
        """A path that now leads through a link is gone too: the file is known by its real one."""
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
    """Whether the nearest folder above it that exists is empty, as a mount point is without its drive."""
    if sources.is_url(path):
        return False
    with suppress(OSError), os.scandir(next(own for own in Path(path).parents if own.exists())) as entries:
        return next(entries, None) is None
    return False
