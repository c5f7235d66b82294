"""The page's answers from a made-up store, over HTTP: to one client, and then to twenty at once.

One client's requests are each made twice, and the second is timed, so that their rows are in memory. Before a
search, a write makes the server forget its filters. The search's count follows it, as it does on the page.
"""

import argparse
import itertools
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from benchmarks.cpu_clock import cpu_clock
from benchmarks.inputs import served
from benchmarks.made_up_store import zipf
from benchmarks.queries import FILTERS
from sightdb import Library

_QUERIES = ("c{}", "c{} and c{}", "c{} or c{}", "c{} and not c{}", "c{} >= 2", "c{} above c{}")
_CLIENTS = 20


def searches(count: int, filters: Sequence[dict[str, object]]) -> list[httpx.QueryParams]:
    """Return queries of each kind in turn, with each filter in turn."""
    pairs = zipf(np.random.default_rng(2), 2 * count).reshape(-1, 2)
    drawn = zip(pairs, itertools.cycle(_QUERIES), itertools.cycle(filters), strict=False)
    return [httpx.QueryParams({"q": query.format(*pair), **chosen}) for pair, query, chosen in drawn]


def visits(count: int) -> Iterator[dict[str, list[str]]]:
    """Yield groups of requests by name. Those at one index of a group are made one after the other."""
    for label, filters in {"": [{}], " in 1%": [chosen for chosen, _ in FILTERS.values()]}.items():
        asked = searches(count, filters)
        routes = {f"search{label}": "/api/search", f"its count{label}": "/api/search/count"}
        yield {name: [f"{route}?{query}" for query in asked] for name, route in routes.items()}
    few = range(count // 5 + 1)
    typed = (f"c{number}"[: 1 + n % 6] for n, number in enumerate(zipf(np.random.default_rng(3), len(few))))
    yield {
        "common tags": ["/api/tags" for _ in few],
        "facets": ["/api/facets" for _ in few],
        "folders": [f"/api/folders?under=/media/{n}" if n % 2 else "/api/folders" for n in few],
        "class completion": [f"/api/classes?words={words}&limit=12" for words in typed],
    }


def time_one_client(library: Library, client: httpx.Client, group: dict[str, list[str]]) -> None:
    spent = {name: list[np.ndarray]() for name in group}
    with library._database.session() as session:
        clock = cpu_clock(library)
        for paths in zip(*group.values(), strict=True):
            for path in paths:
                client.get(path).raise_for_status()
            session.execute("SELECT pg_current_xact_id()")
            for name, path in zip(group, paths, strict=True):
                start = time.perf_counter(), clock()
                client.get(path).raise_for_status()
                spent[name].append(1000 * np.subtract((time.perf_counter(), clock()), start))
    for name, times in spent.items():
        by_clock, cpu = np.percentile(times, [50, 95, 100], axis=0).T.round()
        print(f"{name:18} p50, p95 and worst {by_clock} ms; CPU {cpu} ms", flush=True)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("home", type=Path, help="a store that benchmarks.made_up_store built")
    options.add_argument("--searches", type=int, default=200, help="for one client; twenty make 3 times that")
    arguments = options.parse_args()
    os.environ.update(SIGHTDB_HOME=str(arguments.home), SIGHTDB_DATABASE_URL="")
    with Library() as library, served() as client:
        for group in visits(arguments.searches):
            time_one_client(library, client, group)

        def get(query: httpx.QueryParams) -> tuple[float, bool]:
            start, failed = time.perf_counter(), client.get(f"/api/search?{query}").is_error
            return 1000 * (time.perf_counter() - start), failed

        with ThreadPoolExecutor(_CLIENTS) as threads:
            spent, failed = zip(*threads.map(get, searches(3 * arguments.searches, [{}])), strict=True)
        percentiles = np.percentile(spent, [50, 95]).round()
        print(f"{_CLIENTS} clients: p50 and p95 {percentiles} ms; {sum(failed)} errors")


if __name__ == "__main__":
    main()
