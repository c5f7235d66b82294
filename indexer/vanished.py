"""Notices indexed files that are gone. They are marked missing; none of their rows is deleted."""

import functools
import logging
import os
import stat
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection

from sightdb.indexer.walk import Walk
from sightdb.store import files
from sightdb.store.database import Database

log = logging.getLogger(__name__)


def looks_unmounted(database: Database, root: str) -> bool:
    """A folder that is absent or has no pictures may be a share that will come back."""
    return not os.path.exists(root) or next(iter(Walk([root], database.home)), None) is None


def mark_unmet(database: Database, walk: Walk) -> None:
    """Check the files that a finished walk would have met."""
    with database.transaction() as connection:
        for folder in walk.tops:
            if not looks_unmounted(database, folder):
                _mark(connection, files.present_under(connection, folder))
            elif folder in walk.roots:
                log.warning("There are no pictures under %s; if it is a share or a drive, mount it.", folder)
        files.mark_missing(connection, walk.dangling_targets)


def mark_moved(database: Database, sweep_id: int) -> None:
    """Check the other paths of what a sweep has indexed, which is how a renamed folder loses its old name."""
    with database.transaction() as connection:
        _mark(connection, [files.older_copies(connection, sweep_id)])


def _mark(connection: Connection, batches: Iterable[Sequence[str]]) -> None:
    real_folder, count = functools.lru_cache(os.path.realpath), 0

    def is_gone(path: str) -> bool:
        """A path that now leads through a link is gone too: the file is known by its real one."""
        try:
            is_link = stat.S_ISLNK(os.lstat(path).st_mode)
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)
        folder = os.path.dirname(path)
        return real_folder(folder) != folder or (is_link and os.path.exists(path))

    for paths in batches:
        if gone := [path for path in paths if is_gone(path)]:
            files.mark_missing(connection, gone)
            count += len(gone)
    if count:
        log.warning("Indexed files that are gone, and leave the results: %d", count)
