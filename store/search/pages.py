"""Turns matching frames into a page of hits. A run of consecutive matching frames in a video is one hit."""

import bisect
import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import Connection

from sightdb.result_lists import Results
from sightdb.results import Detection, Hit
from sightdb.store.postgres.expressions import raw
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.search.language import Count, leaves
from sightdb.store.search.matches import LAST, Match, SortKey, matches
from sightdb.store.search.statements import Query, array_literal

FIRST: SortKey = (-math.inf, b"", 0)

_FIRST_REACH_S = 8.0


class _Run(NamedTuple):
    start_s: float
    last_s: float
    """The time of its last frame."""
    end_s: float


def page(
    connection: Connection, query: Query, limit: int, after: SortKey, passed: int
) -> tuple[list[Hit], SortKey | None]:
    """Return up to `limit` hits after a key, and the last one's key if there are more.

    `passed` is about how many hits earlier pages had.
    """
    found, best, runs = dict[int, Match](), list[Match](), _Runs(connection, query)

    def floor() -> float:
        return best[limit].score if len(best) > limit else 0

    for more, bound in matches(connection, query, passed + limit + 1, floor):
        found |= {match.frame_id: match for match in more}
        ranked = sorted(found.values(), key=lambda match: match.key)
        # Only a video's frames before the bound are known to be the best of their runs.
        settled = [match for match in ranked if match.time_s is None or match.key < bound]
        best = runs.best_frames(settled, after, limit + 1)
        best = [match for match in best if match.key > after][: limit + 1]
        if bound == LAST or (len(best) > limit and best[-1].key < bound):
            break
    return as_hits(connection, query, best[:limit], runs), best[limit - 1].key if len(best) > limit else None


def as_hits(connection: Connection, query: Query, found: list[Match], runs: _Runs | None = None) -> list[Hit]:
    """Return a hit for each match, with the detections that the query asks for."""
    evidence = _evidence(connection, query, [match.frame for match in found])
    for frame, view in _matching_views(connection, query, found):
        bisect.insort(evidence[frame], view, key=lambda row: -row[2])
    hits = []
    for match in found:
        path = os.fsdecode(match.raw_path)
        start_s, _, end_s = (runs and runs.of(match)) or (None,) * 3
        detections = Results(of=Detection)
        for name, score, confidence, *box in evidence[match.frame]:
            detections.append(Detection(path, name, score, confidence, (*box,)))
        size = match.width, match.height
        hits.append(Hit(path, match.time_s, match.score, detections, start_s, end_s, match.frame_id, size))
    return hits


class _Runs:
    """Finds videos' runs of matching frames on demand, by walking both ways from a frame until one fails."""

    def __init__(self, connection: Connection, query: Query) -> None:
        self._connection = connection
        self._query = query
        self._known = defaultdict[int, list[_Run]](list)

    def of(self, match: Match) -> _Run | None:
        """Return the run that a match lies in, if that has been found."""
        if match.time_s is None:
            return None
        runs = self._known[match.content]
        index = bisect.bisect(runs, (match.time_s, math.inf))
        return runs[index - 1] if index and match.time_s <= runs[index - 1].last_s else None

    def best_frames(self, ranked: list[Match], after: SortKey, wanted: int) -> list[Match]:
        """Return photos and each run's best frame, sorted. A video's n-th run keeps 2 / (n + 1) of its score.

        Those that follow the first `wanted` past `after` may be left out.
        """
        seeds_per_video = 1
        while True:
            kept = []
            keys = list[SortKey]()
            runs_by_path = defaultdict[bytes, set[_Run]](set)
            unknown_by_path = Counter[bytes]()
            seeds = []
            for match in ranked:
                if len(keys) >= wanted and keys[wanted - 1] < match.key:
                    break
                run, earlier_runs = self.of(match), runs_by_path[match.raw_path]
                if match.time_s is not None and not run:
                    unknown_by_path[match.raw_path] += 1
                    if unknown_by_path[match.raw_path] <= seeds_per_video:
                        seeds.append(match)
                    if len(seeds) >= seeds_per_video * wanted:
                        break
                elif run not in earlier_runs:
                    kept.append(match._replace(score=match.score * 2 / (2 + len(earlier_runs))))
                    if run:
                        earlier_runs.add(run)
                    if kept[-1].key > after:
                        bisect.insort(keys, kept[-1].key)
            if not seeds:
                return sorted(kept, key=lambda match: match.key)
            self._find(seeds)
            seeds_per_video *= 2

    def _find(self, seeds: list[Match]) -> None:
        """Probes only score the frames near a seed. Where a run may go on beyond those, they look further."""
        ids, reach_s = [seed.frame for seed in seeds], _FIRST_REACH_S if self._query.probes else math.inf
        while ids:
            rows = self._walk(ids, reach_s)
            for content, *run in {(*row[2:],) for row in rows if row[1] <= reach_s}:
                if _Run(*run) not in self._known[content]:
                    bisect.insort(self._known[content], _Run(*run))
            ids, reach_s = [seed for seed, distance_s, *_ in rows if distance_s > reach_s], 4 * reach_s

    def _walk(self, ids: list[int], reach_s: float) -> list[Any]:
        """Return each seed's id, its distance from the further frame that failed, its content and its run."""
        frames = f"FROM {SCHEMA}.frame r WHERE r.content_id = seed.content_id"
        is_seed = f"seed.id = ANY({array_literal(ids)})"
        times = f"seed.time_s - {reach_s + 1} AND seed.time_s + {reach_s + 1}"
        near = f"SELECT r.id {frames} AND time_s BETWEEN {times}"
        query = self._query.rescored(
            self._connection,
            f"SELECT near.id FROM {SCHEMA}.frame seed, LATERAL ({near}) near WHERE {is_seed}",
        )
        fails = f"({query.final_score} IS NULL OR r.id = {query.left_out})"
        rows = raw(self._connection).execute(
            f"""
            SELECT seed.id, greatest(seed.time_s - before_s, after_s - seed.time_s, 0), seed.content_id, run.*
            FROM {SCHEMA}.frame seed, LATERAL (
                SELECT (SELECT time_s {frames} AND time_s < seed.time_s AND {fails} ORDER BY 1 DESC LIMIT 1),
                       (SELECT time_s {frames} AND time_s > seed.time_s AND {fails} ORDER BY 1 LIMIT 1)
                OFFSET 0
            ) ends(before_s, after_s), LATERAL (
                SELECT min(time_s), max(time_s), max(end_s) {frames}
                AND time_s > coalesce(before_s, -1) AND time_s < coalesce(after_s, 'infinity')
            ) run WHERE {is_seed}
            """,
            prepare=False,
        )
        return rows.fetchall()


def _matching_views(
    connection: Connection, query: Query, found: list[Match]
) -> Iterator[tuple[int, list[Any]]]:
    """Yield a frame's id and a row like those of `_evidence`, for each probe that it matches."""
    sizes = {match.frame: (match.width, match.height) for match in found}
    query = query.rescored(connection, f"SELECT unnest({array_literal([*sizes])}::int8[])")
    asked = (
        leaf.term for leaf in leaves(query.root) if isinstance(leaf, Count) and leaf.term in query.best_views
    )
    for term in {term.name: term for term in asked}.values():
        for frame, evidence, confidence, box in zip(*query.matching_views(term), strict=True):
            yield (
                int(frame),
                [term.name, float(evidence), float(confidence), *(box * (sizes[frame] * 2)).tolist()],
            )


def _evidence(connection: Connection, query: Query, frames: list[int]) -> dict[int, list[Any]]:
    rows = raw(connection).execute(
        f"""
        SELECT r.id, c.name, d.score, d.confidence, d.x0, d.y0, d.x1, d.y1
        FROM unnest({array_literal(sorted({*frames}))}::int8[]) r(id),
        LATERAL (SELECT DISTINCT * FROM ({query.evidence()}) matched) e(class_id, rank),
        LATERAL (
            SELECT * FROM {SCHEMA}.detection
            WHERE (frame_id, class_id, rank) = (r.id, e.class_id, e.rank) OFFSET 0
        ) d JOIN {SCHEMA}.class c ON c.id = d.class_id
        ORDER BY d.confidence DESC, d.score DESC, c.name, d.rank
        """,
        binary=True,  # As text, a real would come back as its shortest decimal, and not what `detect` gives.
        prepare=False,
    )
    found = defaultdict(list)
    for frame, *rest in rows.fetchall():
        found[frame].append(rest)
    return found
