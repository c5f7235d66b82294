"""The page's answers from a made-up store, by the clock: one client, and then twenty at once."""

import argparse
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.inputs import served
from benchmarks.made_up_store import zipf

_QUERIES = ("c{}", "c{} and c{}", "c{} or c{}", "c{} and not c{}", "c{} >= 2", "c{} above c{}")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("home", type=Path, help="a store that benchmarks.made_up_store built")
    options.add_argument("--searches", type=int, default=200, help="for one client; twenty make 3 times that")
    arguments = options.parse_args()
    os.environ.update(SIGHTDB_HOME=str(arguments.home), SIGHTDB_DATABASE_URL="")
    pairs = zipf(np.random.default_rng(2), 6 * arguments.searches).reshape(-1, 2)
    searches = [f"/api/search?q={_QUERIES[n % len(_QUERIES)].format(*pair)}" for n, pair in enumerate(pairs)]
    with served() as client:

        def get(path: str) -> tuple[float, bool]:
            start, failed = time.perf_counter(), client.get(path).is_error
            return 1000 * (time.perf_counter() - start), failed

        for label, paths, clients in [
            ("search, first time", searches[: arguments.searches], 1),
            ("search, warm", searches[: arguments.searches], 1),
            ("search, 20 clients", searches, 20),
        ]:
            with ThreadPoolExecutor(clients) as threads:
                spent, failed = zip(*threads.map(get, paths), strict=True)
            print(f"{label:20} p50 and p95 {np.percentile(spent, [50, 95]).round()} ms; {sum(failed)} errors")


if __name__ == "__main__":
    main()
