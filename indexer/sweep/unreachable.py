"""Counts the known files that a sweep could not reach, and names the folders that they are in."""

import functools
import logging
import os
from collections import Counter
from pathlib import Path

from sightdb.indexer.media.sources import is_url

log = logging.getLogger(__name__)

_NAMED_FOLDERS = 3


class Unreachable:
    """A tally by folder. Where a drive is away, that is the outermost folder that is gone with it."""

    def __init__(self) -> None:
        self._by_folder = Counter[str]()
        self._outermost = functools.lru_cache(_outermost_absent)

    def add(self, path: str) -> None:
        """Count one file."""
        self._by_folder[self._outermost(os.path.dirname(path))] += 1

    def total(self) -> int:
        """Return the number of files."""
        return self._by_folder.total()

    def warn(self) -> None:
        """Log where the files are, if there are any."""
        if not self._by_folder:
            return
        folders = ", ".join(folder for folder, _ in self._by_folder.most_common(_NAMED_FOLDERS))
        if (others := len(self._by_folder) - _NAMED_FOLDERS) > 0:
            folders += f" and {others:,} more"
        log.warning(
            "Known files that cannot be reached, and were left as they are: %d, in %s; "
            "if they are on a share or a drive, mount it.",
            self.total(),
            folders,
        )


def _outermost_absent(folder: str) -> str:
    absent = (str(above) for above in reversed(Path(folder).parents) if not os.path.isdir(above))
    return folder if is_url(folder) else next(absent, folder)
