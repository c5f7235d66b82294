"""Counts a query's hits. They need no ranking, so any matches will do to reach the limit."""

from collections.abc import Sequence

from sqlalchemy import Connection

from sightdb.results import HitCount
from sightdb.store.postgres.expressions import int_array, raw
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.search.matches import LAST, Match, matches
from sightdb.store.search.statements import Query

_FIRST_WANTED = 1000
_FRAMES_PER_HIT, _MIN_FRAMES = 10, 10_000
"""A video's hit may span any number of frames, so the frames that are looked at have a limit too."""

_PREVIOUS_FRAMES = f"""
    SELECT r.id, (
        SELECT id FROM {SCHEMA}.frame WHERE content_id = r.content_id AND time_s < r.time_s
        ORDER BY time_s DESC LIMIT 1
    ) FROM {SCHEMA}.frame r WHERE r.id = ANY(%s::int8[])
"""


def count_hits(connection: Connection, query: Query, up_to: int) -> HitCount:
    """Return the number of hits, or a lower bound on it that is at most `up_to`."""
    found, paths = dict[int, Match](), set[bytes]()
    for batch, bound in matches(connection, query, min(up_to, _FIRST_WANTED) + 1, lambda: 0):
        found |= {match.frame_id: match for match in batch}
        paths |= {match.raw_path for match in batch}  # Each file has at least one hit.
        if len(paths) > up_to:
            return HitCount(up_to, False)
        if bound == LAST:
            break
        if len(found) > max(_MIN_FRAMES, _FRAMES_PER_HIT * up_to):
            return HitCount(len(paths), False)
    in_videos = [match for match in found.values() if match.time_s is not None]
    hits = len(found) - len(in_videos) + _count_runs(connection, in_videos)
    return HitCount(min(hits, up_to), hits <= up_to)


def _count_runs(connection: Connection, in_videos: Sequence[Match]) -> int:
    """Given all matching frames, count those that follow one which does not match."""
    frames = int_array([match.frame for match in in_videos])
    previous: dict[int, int | None] = dict(raw(connection).execute(_PREVIOUS_FRAMES, [frames]).fetchall())
    return sum(previous[match.frame] not in previous for match in in_videos)
