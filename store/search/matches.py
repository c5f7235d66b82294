"""Finds a query's matching frames, the best ones first, without looking at most of the others."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sqlalchemy import Connection

from sightdb.detect.arrays import Ints
from sightdb.store.postgres.expressions import JOIN_FILES, raw
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.search.candidates import candidates_for
from sightdb.store.search.filtered_frames import FilteredFrames
from sightdb.store.search.filters import FileFilter
from sightdb.store.search.language import requires_detection
from sightdb.store.search.postings import MAX_BATCH
from sightdb.store.search.statements import Query, array_literal

SortKey = tuple[float, bytes, float]
"""Orders results: the negated score, the path, and the time."""

LAST: SortKey = (math.inf, b"", 0)

_FEWEST_CHECKED, _FIRST_CHECKED = 30, 500


class Match(NamedTuple):
    """A matching frame of one file. `frame` and `content` are ids that copies of the file share."""

    score: float
    raw_path: bytes
    time_s: float | None
    frame: int
    content: int
    frame_id: int
    """The id in the views, which differs between copies of a file."""
    width: int
    height: int

    @property
    def key(self) -> SortKey:
        """Return its place in the order of results."""
        return -self.score, self.raw_path, self.time_s or 0


def matches(
    connection: Connection, query: Query, wanted: int, floor: Callable[[], float]
) -> Iterator[tuple[list[Match], SortKey]]:
    """Yield batches of matches, each with a sort key that no later match comes before.

    `floor` returns the score below which the caller needs no more matches.
    """
    if not requires_detection(query.root):
        yield from _by_path(connection, query, wanted)
        return
    batch_size = wanted + wanted // 4 + 8
    candidates = candidates_for(query, batch_size + 1)
    filtered = None if query.files == FileFilter() else FilteredFrames(connection, query.files)
    batch_size = min(batch_size, _FIRST_CHECKED) if filtered else batch_size
    taken = matched = expected = 0
    while True:
        among = filtered.listed(expected) if filtered else None
        if among is not None and candidates.costs_more_than_scoring(len(among)):
            yield score_frames(connection, query, _listed(among), floor()), LAST
            return
        frames, bound = candidates.take(connection, batch_size, floor(), among)
        taken += len(frames)
        if filtered and among is None and len(frames):
            frames = filtered.check(frames)
        found = score_frames(connection, query, _listed(frames), floor()) if len(frames) else []
        yield found, LAST if bound < 0 else (-bound, b"", -1)
        matched += len(found)
        expected = _still_needed(wanted, matched, taken)
        if filtered and among is None and expected:
            batch_size = min(expected, 3 * taken) + _FEWEST_CHECKED
        else:
            batch_size *= 2
        batch_size = min(batch_size, MAX_BATCH)


def _still_needed(wanted: int, matched: int, tried: int) -> int:
    """Return how many more tries should give the matches that are wanted, at the rate so far."""
    return (wanted - matched + 2) * tried // (matched + 1) if matched < wanted else 0


def _listed(frames: Ints) -> str:
    return f"unnest({array_literal(frames.tolist())}::int8[])"


def score_frames(connection: Connection, query: Query, frames: str, floor: float) -> list[Match]:
    """Return the matches that score at least `floor`. `frames` is SQL for a table of distinct frame ids."""
    query = query.rescored(connection, f"SELECT id FROM {frames} r(id)")
    rows = raw(connection).execute(
        f"""
        SELECT m.score, f.raw_path, r.time_s, r.id, r.content_id, ff.id, r.width, r.height
        FROM (SELECT r.id, {query.final_score} AS score FROM {frames} r(id) OFFSET 0) m
        JOIN {SCHEMA}.frame r USING (id) {JOIN_FILES}
        WHERE m.score >= {floor!r}::float8 AND m.id <> {query.left_out} AND {query.files.condition}
        """,
        binary=True,
        prepare=False,
    )
    return [*map(Match._make, rows.fetchall())]


def _by_path(connection: Connection, query: Query, wanted: int) -> Iterator[tuple[list[Match], SortKey]]:
    """Go through files in path order, for a purely negative query, whose matches all score the same."""
    after, count, tried, matched = b"", wanted + 8, 0, 0
    files = f"SELECT f.id, f.raw_path FROM {SCHEMA}.file f WHERE {query.files.condition} AND f.raw_path > %b"
    while query.probes or query.predicate(query.root) != "false":
        rows = raw(connection).execute(f"{files} ORDER BY 2 LIMIT {count}", [after]).fetchall()
        if not rows:
            break
        ids = array_literal([file_id for file_id, _ in rows])
        after = rows[-1][1]
        frames = f"(SELECT DISTINCT frame_id FROM {SCHEMA}.file_frame WHERE file_id = ANY({ids}))"
        found = score_frames(connection, query, frames, 0)
        yield found, (-1, after, math.inf)
        tried, matched = tried + len(rows), matched + len(found)
        expected = _still_needed(wanted, matched, tried) or 3 * tried
        count = min(expected + _FEWEST_CHECKED, 3 * tried, MAX_BATCH // 10)
    yield [], LAST
