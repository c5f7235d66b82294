"""Notices indexed files that are gone or have moved. They are marked missing, and keep their rows."""

import itertools
import logging
import os
from collections.abc import Iterable, Sequence

from sightdb.indexer.media import sources
from sightdb.indexer.sweep.presence import Presence, is_in_an_empty_folder
from sightdb.indexer.sweep.walk import Walk
from sightdb.store.postgres.database import Database
from sightdb.store.results import moves
from sightdb.store.results.survey import Survey

log = logging.getLogger(__name__)


def looks_unmounted(database: Database, root: str) -> bool:
    """Return whether a folder is absent or has no media, as a network share that is offline would be."""
    return sources.is_absent(root) or next(iter(Walk([root], database.home)), None) is None


def note_departures(database: Database, walk: Walk, survey: Survey, collection_id: int | None) -> None:
    """Mark vanished files missing. Run it last, so that `prune` takes no file that only moved."""
    count, incomplete = 0, list[str]()
    for folder in dict.fromkeys(walk.tops):
        unvisited = survey.unvisited(folder)
        if first := next(unvisited, []):
            incomplete.append(folder)
        if survey.visited_any(folder) or not looks_unmounted(database, folder):
            count += _mark_if_gone(database, itertools.chain([first], unvisited))
        elif folder in walk.roots:
            log.warning(
                "There are no photos or videos under %s; if it is a share or a drive, mount it.", folder
            )
        unvisited.close()
    _count_unreachable(walk, survey, incomplete)
    _mark_if_gone(database, [walk.dangling_targets])
    with database.transaction() as connection:
        places = moves.previous_paths(connection)
    count += _mark_if_gone(database, [[path for path, is_same in places if is_same or _is_mounted(path)]])
    with database.transaction() as connection:
        moves.inherit_labels(connection, collection_id)
    if count:
        log.warning("Indexed files that are gone, and leave the results: %d", count)


def _count_unreachable(walk: Walk, survey: Survey, folders: Sequence[str]) -> None:
    """Count the known files under some folders that the walk did not find, and that are not taken as gone."""
    presence, counted = Presence(), "\0"
    for prefix in sorted({os.path.join(top, "") for top in folders}):
        if not prefix.startswith(counted):
            counted = prefix
            for path in itertools.chain.from_iterable(survey.unvisited(prefix)):
                if presence.stamp(path) is None:
                    walk.unreachable.add(path)


def _is_mounted(path: str) -> bool:
    """Return whether its folder is there and in use. If not, a copy elsewhere is no sign of a move."""
    return sources.is_url(path) or (os.path.isdir(os.path.dirname(path)) and not is_in_an_empty_folder(path))


def _mark_if_gone(database: Database, batches: Iterable[Sequence[str]]) -> int:
    presence, count = Presence(), 0
    for paths in batches:
        if gone := [*filter(presence.is_gone, paths)]:
            with database.transaction() as connection:
                moves.mark_missing(connection, gone)
            count += len(gone)
    return count
