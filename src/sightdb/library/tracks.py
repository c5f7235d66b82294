"""The methods of `Library` for the objects that are followed through videos."""

from collections.abc import Sequence

from sightdb.indexer.media.sources import canonical
from sightdb.indexer.sweep import snapshots
from sightdb.library.arguments import class_filter, probability
from sightdb.library.base import LibraryBase
from sightdb.requests import PathLike
from sightdb.result_lists import Results
from sightdb.results import SHOWN_CONFIDENCE, Track
from sightdb.store.catalog import classes as catalog
from sightdb.store.results import marks
from sightdb.store.results.tracks import listing
from sightdb.store.results.tracks.listing import TrackFilter, track_filter
from sightdb.store.search.filters import Date, Where, file_filter
from sightdb.store.search.statements import array_literal


class Tracks(LibraryBase):
    """Lists tracks, and marks them."""

    def tracks(
        self,
        path: PathLike | None = None,
        *,
        classes: str | Sequence[str] | None = None,
        collection: str | None = None,
        since: Date | None = None,
        until: Date | None = None,
        where: Where | None = None,
        min_confidence: float = SHOWN_CONFIDENCE,
        min_seconds: float | None = None,
    ) -> Results[Track]:
        """Return the tracks in the videos that `search` would look at, by file and start."""
        names, wanted = class_filter(classes), track_filter(min_seconds) or TrackFilter()
        with self._database.read_snapshot() as connection:
            within = None if path is None else canonical(path)
            files = file_filter(connection, collection, within, since, until, where)
            conditions = [files.condition, wanted.condition(probability(min_confidence))]
            if names:
                conditions.append(f"t.class_id = ANY({array_literal(catalog.class_ids(connection, names))})")
            listing.warn_if_waiting(connection, files.condition)
            return listing.matching(connection, " AND ".join(conditions))

    def mark_track(self, track_id: int, *, right: bool) -> int:
        """Say that a track is, or is not, an object of its class, and return a mark's id for `unmark`.

        All detections of a wrong track leave every search. `refine` learns from its best frame alone.
        """
        with self._database.transaction() as connection:
            mark_id = marks.add_to_track(connection, int(track_id), bool(right))
        snapshots.complete(self._database, mark_id)
        return mark_id
