"""The methods of `Library` that ask about stored detections."""

import logging

from sightdb.indexer.job import for_precision
from sightdb.library.arguments import chance
from sightdb.library.opened import Opened
from sightdb.results import (
    SHOWN_CONFIDENCE,
    Hit,
    Rows,
)
from sightdb.store import catalog, history
from sightdb.store.search import best_frames
from sightdb.store.sql import run_query
from sightdb.store.versions import active_versions

log = logging.getLogger(__name__)


class Queries(Opened):
    def search(
        self,
        query: str,
        *,
        collection: str | None = None,
        min_confidence: float | None = None,
        precision: float | None = None,
        limit: int = 20,
    ) -> list[Hit]:
        """The frames that most surely show the class named by `query`.

        `precision` goes as far down as that share was right when the class was last measured.
        """
        default = SHOWN_CONFIDENCE if precision is None else 0
        wanted = default if min_confidence is None else chance(min_confidence)
        with self._database.transaction() as connection:
            (class_id,) = catalog.class_ids(connection, [query])
            if precision is not None:
                version = active_versions(connection, class_id)
                wanted = max(
                    wanted, *for_precision(self._database, version, chance(precision, "precision")).tolist()
                )
            if floor := history.floor_above(connection, class_id, wanted):
                log.warning(
                    "Sweeps stored only detections of confidence %.3g or more; "
                    "index again with --min-confidence to go lower.",
                    floor,
                )
            return best_frames(connection, class_id, collection, wanted, limit)

    def sql(self, statement: str) -> Rows:
        """Run one read-only query on the documented views."""
        return run_query(self._database, statement)
