"""Finds a query's matching frames, the best ones first, without looking at most of the others."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sqlalchemy import Connection

from sightdb.store.postgres.expressions import JOIN_FILES, raw
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.search.language import needs_an_object
from sightdb.store.search.postings import MOST_AT_ONCE, Prospects
from sightdb.store.search.statements import FileFilter, Query, array_literal

Key = tuple[float, bytes, float]
"""Results are in the order of this: minus the score, the path, and the time."""

LAST: Key = (math.inf, b"", 0)


class Match(NamedTuple):
    score: float
    raw_path: bytes
    time_s: float | None
    frame: int
    content: int
    frame_id: int
    """That of the views, which differs between copies of a file."""
    width: int
    height: int

    @property
    def key(self) -> Key:
        return -self.score, self.raw_path, self.time_s or 0


def matches(
    connection: Connection, query: Query, wanted: int, floor: Callable[[], float]
) -> Iterator[tuple[list[Match], Key]]:
    """Yield more and more matches, each time with a key that no later one comes before.

    `floor` gives the score below which none is wanted any more.
    """
    if not needs_an_object(query.root):
        yield from _by_path(connection, query, wanted)
        return
    scored = wanted + wanted // 4 + 8
    prospects = Prospects(query, scored + 1)
    while True:
        if (
            query.files != FileFilter()
            and (few := _all_frames(connection, query.files, scored // 2)) is not None
        ):
            yield score_frames(connection, query, _listed(few), floor()), LAST
            return
        frames, bound = prospects.take(connection, scored, floor())
        found = score_frames(connection, query, _listed(frames.tolist()), floor()) if len(frames) else []
        yield found, LAST if bound < 0 else (-bound, b"", -1)
        scored = min(2 * scored, MOST_AT_ONCE)


def _listed(frames: list[int]) -> str:
    return f"unnest({array_literal(frames)}::int8[])"


def score_frames(connection: Connection, query: Query, frames: str, floor: float) -> list[Match]:
    """`frames` is SQL for a table of distinct ids."""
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


def _all_frames(connection: Connection, within: FileFilter, most: int) -> list[int] | None:
    """None if there are more."""
    own = f"SELECT ff.frame_id FROM {SCHEMA}.file f JOIN {SCHEMA}.file_frame ff ON ff.file_id = f.id"
    ((frames,),) = raw(connection).execute(f"SELECT ARRAY({own} WHERE {within.condition} LIMIT {most + 1})")
    return None if len(frames) > most else sorted({*frames})


def _by_path(connection: Connection, query: Query, count: int) -> Iterator[tuple[list[Match], Key]]:
    """All matches have the same score, so files are looked at in turn."""
    after, count = b"", count + 8
    files = f"SELECT f.id, f.raw_path FROM {SCHEMA}.file f WHERE {query.files.condition} AND f.raw_path > %b"
    while query.holds(query.root) != "false" and (
        some := raw(connection).execute(f"{files} ORDER BY 2 LIMIT {count}", [after]).fetchall()
    ):
        ids = array_literal([own for own, _ in some])
        after = some[-1][1]
        count = min(4 * count, MOST_AT_ONCE // 10)
        frames = f"(SELECT DISTINCT frame_id FROM {SCHEMA}.file_frame WHERE file_id = ANY({ids}))"
        yield score_frames(connection, query, frames, 0), (-1, after, math.inf)
    yield [], LAST
