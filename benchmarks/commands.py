"""How long users wait: whole processes, by the clock, once the kernels are compiled."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.inputs import parser
from sightdb.indexer.voc import read_split
from sightdb.store.supervisor import IDLE_SECONDS


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--photos", type=int, default=100)
    arguments = options.parse_args()
    photos = [entry.path for entry in read_split(arguments.dataset, "test")[1][: arguments.photos + 1]]

    def report(label: str, *command: str | Path, runs: int = 5, pause: float = 0) -> None:
        seconds = []
        for _ in range(runs):
            time.sleep(pause)
            start = time.perf_counter()
            subprocess.run(
                [Path(sys.executable).with_name("sightdb"), *command], check=True, capture_output=True
            )
            seconds.append(time.perf_counter() - start)
        print(f"{label:42}{statistics.median(seconds):6.2f} s  ({min(seconds):.2f} to {max(seconds):.2f})")

    with TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ.update(SIGHTDB_HOME=home, SIGHTDB_DATABASE_URL="")
        report("--help", "--help")
        report("status, creating the store", "status", runs=1)
        report(f"class import, {len(arguments.models)} models", "class", "import", *arguments.models, runs=1)
        report("detect, building the bank", "detect", photos[0], runs=1)
        report("detect, one photo, server stopped", "detect", photos[0], pause=IDLE_SECONDS + 1)
        report("detect, one photo, server running", "detect", photos[0])
        report("index, one photo", "index", photos[0], runs=1)
        report(f"index, {len(photos) - 1} photos", "index", *photos[1:], runs=1)
        report("index, nothing new", "index", *photos)
        report("search", "search", "person")
        report("search --sheet", "search", "person", "--sheet", f"{home}/sheet.png")
        report("sql", "sql", "select class, count(*) from detections group by 1")


if __name__ == "__main__":
    main()
