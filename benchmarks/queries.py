"""Searches of a made-up store, top 50 and warm, beside plain SQL on a copy of its detections with B-trees."""

import argparse
import functools
import math
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psycopg

from benchmarks.cpu_clock import Clock, cpu_clock
from benchmarks.inputs import timed_command, wait_until_stopped
from benchmarks.made_up_store import CLASSES, FAMILIES, GROUPS, zipf
from sightdb import Library

LIMIT = 50
SURE = "confidence >= 0.3::real"
FILTERS: dict[str, tuple[dict[str, Any], int]] = {
    "collection": ({"collection": "few"}, 0),
    "media": ({"media": "video"}, 1),
    "folder": ({"path": "/media/2"}, 2),
    "date": ({"since": 1928, "until": 1928}, 3),
    "column": ({"where": "camera=4"}, 4),
}
"""Arguments of `search` that keep 1% of the frames, and the remainder of those frames' ids."""

_COPY = """
    CREATE UNLOGGED TABLE IF NOT EXISTS plain AS
    SELECT frame_id, class_id, confidence, x0, y0, x1, y1 FROM sightdb_store.detection;
    CREATE INDEX IF NOT EXISTS plain_by_class ON plain (class_id, confidence);
    CREATE INDEX IF NOT EXISTS plain_by_frame ON plain (frame_id, class_id);
"""

Case = tuple[dict[str, Any], str]
"""Arguments of `search`, and plain SQL that gives each matching frame_id with its score."""


class Cases:
    """Classes are drawn as often as they occur, so about half are among the commonest 250."""

    def __init__(self, session: psycopg.Connection[Any]) -> None:
        self._session, self._rng = session, np.random.default_rng(1)
        ((self._frames,),) = session.execute("SELECT max(id) FROM sightdb_store.frame")
        self._showing = dict(
            session.execute("SELECT class_id, frames FROM sightdb_store.class_tally").fetchall()
        )

    def kinds(self) -> dict[str, Callable[[int, int], Case]]:
        filtered = {f"in 1%, by {name}": functools.partial(self.few, *FILTERS[name]) for name in FILTERS}
        return {
            "one class": self.one, "and": self.both, "or": self.either, "and not": self.without,
            "count": self.count, "relation": self.related, "hierarchy": self.under,
            "more like this": self.like, **filtered,
        }  # fmt: skip

    def pairs(self, count: int) -> Iterator[tuple[int, int]]:
        """The two commonest come first, and then the two rarest."""
        yield from [(1, 2), (CLASSES, CLASSES - 1)]
        yield from [(a, b) for a, b in zipf(self._rng, 4 * count).reshape(-1, 2).tolist() if a != b][
            : count - 2
        ]

    def _rarity(self, class_id: int) -> float:
        return round(math.log(1 + self._frames / (1 + self._showing.get(class_id, 0))), 1)

    def _grouped(self, score: str, classes: str, having: str = "true") -> str:
        return f"SELECT frame_id, {score} FROM plain WHERE {classes} AND {SURE} GROUP BY 1 HAVING {having}"

    def _best(self, class_id: int) -> str:
        return f"max(confidence::float8) FILTER (WHERE class_id = {class_id})"

    def _mean(self, a: int, b: int, first: str, second: str) -> str:
        share = self._rarity(a) / (self._rarity(a) + self._rarity(b))
        return f"{first} ^ {share} * {second} ^ {1 - share}"

    def one(self, a: int, _: int) -> Case:
        return {"query": f"c{a}"}, self._grouped("max(confidence)", f"class_id = {a}")

    def few(self, filters: dict[str, Any], remainder: int, a: int, _: int) -> Case:
        plain = self._grouped("max(confidence)", f"class_id = {a} AND frame_id % 100 = {remainder}")
        return {"query": f"c{a}", **filters}, plain

    def both(self, a: int, b: int) -> Case:
        score = self._mean(a, b, self._best(a), self._best(b))
        return {"query": f"c{a} and c{b}"}, self._grouped(score, f"class_id IN ({a}, {b})", f"{score} > 0")

    def either(self, a: int, b: int) -> Case:
        scores = (
            f"{self._best(class_id)} ^ {max(map(self._rarity, (a, b))) / self._rarity(class_id)}"
            for class_id in (a, b)
        )
        return {"query": f"c{a} or c{b}"}, self._grouped(
            f"greatest({', '.join(scores)})", f"class_id IN ({a}, {b})"
        )

    def without(self, a: int, b: int) -> Case:
        plain = self._grouped(self._best(a), f"class_id IN ({a}, {b})", f"{self._best(b)} IS NULL")
        return {"query": f"c{a} and not c{b}"}, plain

    def count(self, a: int, b: int) -> Case:
        nth = f"(array_agg(confidence ORDER BY confidence DESC))[{(n := 2 + b % 2)}]"
        return {"query": f"c{a} >= {n}"}, self._grouped(nth, f"class_id = {a}", f"count(*) >= {n}")

    def related(self, a: int, b: int) -> Case:
        plain = f"""
            SELECT frame_id, max({self._mean(a, b, "a.confidence::float8", "b.confidence::float8")})
            FROM plain a JOIN plain b USING (frame_id) WHERE (a.class_id, b.class_id) = ({a}, {b})
            AND a.{SURE} AND b.{SURE} AND a.y0 < b.y0 AND a.y1 < b.y1 AND a.x0 < b.x1 AND b.x0 < a.x1
            GROUP BY 1
        """
        return {"query": f"c{a} above c{b}"}, plain

    def under(self, a: int, b: int) -> Case:
        letter, step = ("g", GROUPS) if b % 2 else ("f", FAMILIES)
        classes = ", ".join(map(str, range(a % step, CLASSES + 1, step)))
        return {"query": f"/m/0{letter}{a % step}"}, self._grouped(
            "max(confidence)", f"class_id IN ({classes})"
        )

    def like(self, *_: int) -> Case:
        shown = f"SELECT class_id, rank, confidence FROM sightdb_store.detection WHERE {SURE} AND rank <= 3"
        objects: list[Any] = []
        while not objects:
            frame = int(self._rng.integers(1, self._frames))
            objects = self._session.execute(f"{shown} AND frame_id = {frame}", binary=True).fetchall()
        weights = {(class_id, n): self._rarity(class_id) * sure / n for class_id, n, sure in objects}
        score = " + ".join(
            f"{weight / sum(weights.values())} * coalesce((array_agg(confidence ORDER BY confidence DESC)"
            f" FILTER (WHERE class_id = {class_id}))[{n}], 0)"
            for (class_id, n), weight in weights.items()
        )
        classes = (
            f"class_id IN ({', '.join(str(class_id) for class_id, _ in weights)}) AND frame_id <> {frame}"
        )
        return {"like": frame}, self._grouped(score, classes)


def timed(clock: Clock, function: Callable[..., Any], *arguments: Any, **choices: Any) -> tuple[float, Any]:
    """Return a call's milliseconds, and its result."""
    start = clock()
    result = function(*arguments, **choices)
    return 1000 * (clock() - start), result


def search_times(
    library: Library, session: psycopg.Connection[Any], cases: list[Case], clock: Clock
) -> dict[str, list[float]]:
    """Time each search right after a write, when no filter is remembered, and then all in a row."""

    def after_a_write(choices: dict[str, Any]) -> float:
        session.execute("SELECT pg_current_xact_id()")
        return timed(clock, library.search, **choices, limit=LIMIT)[0]

    times = {"after a write": [[after_a_write(choices) for _ in range(2)][1] for choices, _ in cases]}
    session.execute("SELECT pg_current_xact_id()")
    in_a_row = [timed(clock, library.search, **choices, limit=LIMIT)[0] for choices, _ in cases]
    return times | {"in a row": in_a_row}


def plain_time(library: Library, session: psycopg.Connection[Any], case: Case, clock: Clock) -> float:
    """Time the plain SQL's second run, and see that a search gives the same answer."""
    choices, statement = case
    plain_answer(session, statement)
    spent, rows = timed(clock, plain_answer, session, statement)
    hits = library.search(**choices, limit=LIMIT)
    assert np.allclose([hit.score for hit in hits], [score for _, score in rows], 1e-6), choices
    assert {frame for frame, score in rows if score > rows[-1][1]} <= {hit.frame_id for hit in hits}, choices
    return spent


def plain_answer(session: psycopg.Connection[Any], statement: str) -> list[tuple[int, float]]:
    ranked = f"SELECT id, score::real FROM ({statement}) matches(id, score) ORDER BY 2 DESC LIMIT {LIMIT}"
    return session.execute(ranked, prepare=False, binary=True).fetchall()


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("home", type=Path, help="a store that benchmarks.made_up_store built")
    options.add_argument("--queries", type=int, default=60, help="of each kind")
    options.add_argument(
        "--plain", action="store_true", help="run the plain SQL too, and compare the answers"
    )
    options.add_argument("--only", default="", help="the kinds of search that have this in their name")
    options.add_argument("--cpu", action="store_true", help="give the CPU time of Python and Postgres")
    arguments = options.parse_args()
    with Library(arguments.home, "") as library, library._database.session() as session:
        if arguments.plain:
            session.execute("SET maintenance_work_mem = '512MB'")
            session.execute(_COPY)
            session.execute("VACUUM ANALYZE plain")
        cases, clock = Cases(session), cpu_clock(library) if arguments.cpu else time.perf_counter
        for kind, make in cases.kinds().items():
            drawn = [make(*pair) for pair in cases.pairs(arguments.queries)]
            if arguments.only not in kind:
                continue
            times = search_times(library, session, drawn, clock)
            p95s = {name: np.percentile(spent, 95) for name, spent in times.items()}
            line = f"{kind:22} p95 " + ", ".join(f"{p95:.1f} ms {name}" for name, p95 in p95s.items())
            if arguments.plain:
                plain = np.percentile([plain_time(library, session, case, clock) for case in drawn], 95)
                line += f"; plain {plain:.0f} ms: " + ", ".join(
                    f"{plain / p95:.1f}x" for p95 in p95s.values()
                )
            print(line, flush=True)
    os.environ.update(SIGHTDB_HOME=str(arguments.home), SIGHTDB_DATABASE_URL="")
    wait_until_stopped(arguments.home)
    print(f"sightdb search, the server stopped at first: {timed_command('search', 'c1 and c2'):.2f} s")
    wait_until_stopped(arguments.home)
    print(f"the same for 1,000 hits of a class: {timed_command('search', 'c1', '--limit', '1000'):.2f} s")


if __name__ == "__main__":
    main()
