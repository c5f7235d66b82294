"""Reads tracks, and says in SQL which of them a search or an export asks for."""

import logging
import os
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from sightdb.detect.settings import require
from sightdb.errors import SightdbError
from sightdb.result_lists import Results
from sightdb.results import Track
from sightdb.store.postgres.boxes import same_box
from sightdb.store.postgres.expressions import int_array, raw, real
from sightdb.store.postgres.schema import SCHEMA

log = logging.getLogger(__name__)

TRACKS_OF_FILES = f"""
    {SCHEMA}.file_track ft JOIN {SCHEMA}.track t ON t.id = ft.track_id
    JOIN {SCHEMA}.file_frame ff ON (ff.file_id, ff.frame_id) = (ft.file_id, t.frame_id)
    JOIN {SCHEMA}.file f ON f.id = ft.file_id
"""
"""Joins each track `t` that is not marked wrong to its files, `f`, through `ft`, with its best frame `ff`."""

_MAX_SECONDS = 10**9
_SECONDS = "round((t.end_s - t.start_s)::numeric, 6)"

_TRACKS = f"""
    SELECT ft.id, f.raw_path, ARRAY[t.x0, t.y0, t.x1, t.y1], c.name, t.start_s, t.end_s, {_SECONDS}::float8,
           t.confidence, t.frames, ff.id, r.time_s
    FROM {TRACKS_OF_FILES} JOIN {SCHEMA}.class c ON c.id = t.class_id
    JOIN {SCHEMA}.frame r ON r.id = t.frame_id
    WHERE {{}} ORDER BY f.raw_path, t.start_s, c.name, t.x0, t.y0, ft.id
"""


class TrackFilter(NamedTuple):
    """Which tracks count. `track_filter` makes one from what a user gave."""

    min_seconds: float = 0
    ids: tuple[int, ...] | None = None
    """As the views have them."""

    def condition(self, min_confidence: float) -> str:
        """Return the filter as a SQL condition on the track `t`. Named tracks count however weak they are."""
        lasts = f"{_SECONDS} >= {self.min_seconds!r}"
        if self.ids is None:
            return f"{lasts} AND t.confidence >= {real(min_confidence)}"
        return f"{lasts} AND t.id IN (SELECT track_id {self._named})"

    @property
    def file_condition(self) -> str:
        """Return the condition that the file `f` has a named track. Its copies do not."""
        return "true" if self.ids is None else f"f.id IN (SELECT file_id {self._named})"

    @property
    def _named(self) -> str:
        return f"FROM {SCHEMA}.file_track WHERE id = ANY('{int_array(self.ids or ())}')"

    def holds(self, detection: str, min_confidence: float) -> str:
        """Return the condition that the detection with this alias is in a track that counts."""
        return f"""EXISTS (
            SELECT FROM {SCHEMA}.track_box k JOIN {SCHEMA}.track t ON t.id = k.track_id
            WHERE {same_box("k", detection)} AND {self.condition(min_confidence)})"""


def track_filter(min_seconds: float | None, ids: Sequence[int] | None = None) -> TrackFilter | None:
    """Check what a user gave, and return its filter, or None if it says nothing of tracks."""
    if min_seconds is None and ids is None:
        return None
    require("the least number of seconds", min_seconds or 0, 0, _MAX_SECONDS)
    return TrackFilter(float(min_seconds or 0), None if ids is None else (*map(int, ids),))


def require_tracks(connection: Connection, ids: Sequence[int]) -> None:
    """Raise unless each id is that of a row of the view `tracks`."""
    for track_id in map(int, ids):
        if not matching(connection, f"ft.id = {track_id} AND NOT f.missing"):
            raise SightdbError(f"there is no track {track_id}; `sightdb tracks` lists them")


def matching(connection: Connection, condition: str) -> Results[Track]:
    """Return the tracks that meet a SQL condition on TRACKS_OF_FILES, by file and start."""
    rows = raw(connection).execute(_TRACKS.format(condition), binary=True, prepare=False)
    found = Results(of=Track)
    for track_id, path, box, *facts in rows:
        facts.append(tuple(box))
        found.append(Track(track_id, os.fsdecode(path), *facts))
    return found


def warn_if_waiting(connection: Connection, files: str) -> None:
    """Warn if any of the files `f` that meet a SQL condition is a video that waits to be linked."""
    videos = f"{SCHEMA}.content c JOIN {SCHEMA}.file f ON f.content_id = c.id WHERE c.untracked"
    if raw(connection).execute(f"SELECT FROM {videos} AND {files} LIMIT 1", prepare=False).rowcount:
        log.warning("Some videos' tracks are not linked yet; `sightdb index` links them.")
