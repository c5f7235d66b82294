"""Notices indexed files that are gone. They are marked missing; none of their rows is deleted."""

import functools
import logging
import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from sightdb.indexer.media import sources
from sightdb.indexer.sweeping.walk import Walk
from sightdb.store import files
from sightdb.store.database import Database
from sightdb.store.survey import Survey

log = logging.getLogger(__name__)


def looks_unmounted(database: Database, root: str) -> bool:
    """A folder that is absent or has no media may be a share that will come back."""
    return sources.is_absent(root) or next(iter(Walk([root], database.home)), None) is None


def is_in_an_empty_folder(path: str) -> bool:
    """Whether the nearest folder above it that exists is empty, as a mount point is without its drive."""
    if sources.is_url(path):
        return False
    with suppress(OSError), os.scandir(next(own for own in Path(path).parents if own.exists())) as entries:
        return next(entries, None) is None
    return False


def mark_moved(database: Database, survey: Survey) -> None:
    """Check the other paths of the same bytes, which is how a renamed folder loses its old name."""
    is_unplugged = functools.lru_cache(
        lambda folder: not os.path.exists(folder) and is_in_an_empty_folder(folder)
    )
    batches = (
        [path for path in paths if not is_unplugged(os.path.dirname(path))] for paths in survey.other_copies()
    )
    mark_if_gone(database, batches)


def mark_unmet(database: Database, walk: Walk, survey: Survey) -> None:
    """Check the files that a finished walk would have met."""
    for folder in dict.fromkeys(walk.tops):
        if survey.met_any(folder) or not looks_unmounted(database, folder):
            mark_if_gone(database, survey.unmet(folder))
        elif folder in walk.roots:
            log.warning(
                "There are no photos or videos under %s; if it is a share or a drive, mount it.", folder
            )
    mark_if_gone(database, [walk.dangling_targets], quietly=True)


def mark_if_gone(database: Database, batches: Iterable[Sequence[str]], quietly: bool = False) -> None:
    real_folder, count = functools.lru_cache(os.path.realpath), 0

    def is_gone(path: str) -> bool:
        """A path that now leads through a link is gone too: the file is known by its real one."""
        if sources.is_url(path):
            return sources.is_absent(path)
        try:
            is_link = stat.S_ISLNK(os.lstat(path).st_mode)
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)
        folder = os.path.dirname(path)
        return real_folder(folder) != folder or (is_link and os.path.exists(path))

    for paths in batches:
        if gone := [path for path in paths if is_gone(path)]:
            with database.transaction() as connection:
                files.mark_missing(connection, gone)
            count += len(gone)
    if count and not quietly:
        log.warning("Indexed files that are gone, and leave the results: %d", count)
