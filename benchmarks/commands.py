"""How long users wait: whole processes, by the clock, once the kernels are compiled."""

import statistics
import time
from pathlib import Path

from benchmarks import inputs
from sightdb.store.supervisor import IDLE_SECONDS


def main() -> None:
    options = inputs.parser(__doc__, models=False)
    options.add_argument("--photos", type=int, default=100)
    arguments = options.parse_args()
    photos = [entry.path for entry in inputs.photos(arguments.dataset)[: arguments.photos + 1]]

    def report(label: str, *command: str | Path, runs: int = 5, pause: float = 0) -> None:
        seconds = []
        for _ in range(runs):
            time.sleep(pause)
            seconds.append(inputs.timed_command(*command))
        print(f"{label:42}{statistics.median(seconds):6.2f} s  ({min(seconds):.2f} to {max(seconds):.2f})")

    with inputs.scratch_home() as home:
        report("--help", "--help")
        report("status, creating the store", "status", runs=1)
        report("class import --starter", "class", "import", "--starter", runs=1)
        report("detect, building the bank", "detect", photos[0], runs=1)
        report("detect, one photo, server stopped", "detect", photos[0], pause=IDLE_SECONDS + 1)
        report("detect, one photo, server running", "detect", photos[0])
        report("index, one photo", "index", photos[0], runs=1)
        report(f"index, {len(photos) - 1} photos", "index", *photos[1:], runs=1)
        report("index, nothing new", "index", *photos)
        report("search", "search", "person")
        report("search --sheet", "search", "person", "--sheet", f"{home}/sheet.png")
        report("sql", "sql", "select class, count(*) from detections group by 1")
        report("class list", "class", "list")
        report("class show --draw", "class", "show", "person", "--draw", home / "class.png")
        report("class export", "class", "export", home / "all.pack")


if __name__ == "__main__":
    main()
