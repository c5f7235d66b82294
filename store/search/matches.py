"""Finds a query's matching frames, the best ones first, without looking at most of the others."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sqlalchemy import Connection

from sightdb.store.postgres.expressions import JOIN_FILES, raw
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.search.filters import FileFilter
from sightdb.store.search.language import requires_detection
from sightdb.store.search.postings import MAX_BATCH, Candidates
from sightdb.store.search.statements import Query, array_literal

SortKey = tuple[float, bytes, float]
"""Orders results: the negated score, the path, and the time."""

LAST: SortKey = (math.inf, b"", 0)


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
    candidates = Candidates(query, batch_size + 1)
    while True:
        is_filtered = query.files != FileFilter()
        few = _all_frames(connection, query.files, batch_size // 2) if is_filtered else None
        if few is not None:  # Scoring all of the filter's frames is cheaper than reading the index.
            yield score_frames(connection, query, _listed(few), floor()), LAST
            return
        frames, bound = candidates.take(connection, batch_size, floor())
        found = score_frames(connection, query, _listed(frames.tolist()), floor()) if len(frames) else []
        yield found, LAST if bound < 0 else (-bound, b"", -1)
        batch_size = min(2 * batch_size, MAX_BATCH)


def _listed(frames: list[int]) -> str:
    return f"unnest({array_literal(frames)}::int8[])"


def score_frames(connection: Connection, query: Query, frames: str, floor: float) -> list[Match]:
    """Return the matches that score at least `floor`. `frames` is SQL for a table of distinct frame ids."""
    if query.files != FileFilter():
        frames = f"(SELECT DISTINCT r.id FROM {frames} r(id) {JOIN_FILES} WHERE {query.files.condition})"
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


def _all_frames(connection: Connection, files: FileFilter, limit: int) -> list[int] | None:
    """Return the ids of all frames that pass a filter, or None if there are more than `limit`."""
    frames_sql = f"SELECT ff.frame_id FROM {SCHEMA}.file f JOIN {SCHEMA}.file_frame ff ON ff.file_id = f.id"
    frames_sql += f" WHERE {files.condition} LIMIT {limit + 1}"
    ((frames,),) = raw(connection).execute(f"SELECT ARRAY({frames_sql})")
    return None if len(frames) > limit else sorted({*frames})


def _by_path(connection: Connection, query: Query, count: int) -> Iterator[tuple[list[Match], SortKey]]:
    """Go through files in path order, for a purely negative query, whose matches all score the same."""
    after, count = b"", count + 8
    files = f"SELECT f.id, f.raw_path FROM {SCHEMA}.file f WHERE {query.files.condition} AND f.raw_path > %b"
    while query.predicate(query.root) != "false":
        rows = raw(connection).execute(f"{files} ORDER BY 2 LIMIT {count}", [after]).fetchall()
        if not rows:
            break
        ids = array_literal([file_id for file_id, _ in rows])
        after = rows[-1][1]
        count = min(4 * count, MAX_BATCH // 10)
        frames = f"(SELECT DISTINCT frame_id FROM {SCHEMA}.file_frame WHERE file_id = ANY({ids}))"
        yield score_frames(connection, query, frames, 0), (-1, after, math.inf)
    yield [], LAST
