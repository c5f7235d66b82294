"""How long users wait: whole processes, by the clock, once the kernels are compiled."""

import os
import statistics
import time
from pathlib import Path

from benchmarks import inputs
from sightdb.store.supervisor import IDLE_SECONDS


def main() -> None:
    options = inputs.parser(__doc__, models=False)
    options.add_argument("--photos", type=int, default=100)
    options.add_argument("--large", type=Path, help="a store that benchmarks.made_up_store built")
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
        report("search --sheet", "search", "person", "--sheet", f"{home}/sheet.png")
        report("class show --draw", "class", "show", "person", "--draw", home / "class.png")
        report("class export", "class", "export", home / "all.pack")
        report("backup", "backup", home / "all.zip", "--replace")
        report("check", "check")
        for store, name, other in [(home, "person", "car"), (arguments.large, "c3", "c40")][
            : 1 + bool(arguments.large)
        ]:
            os.environ["SIGHTDB_HOME"] = str(store)
            for command in (
                ["search", name],
                ["search", f"{name} near {other}"],
                ["sql", f"select count(*) from detections where class = '{other}' and confidence > 0.9"],
                ["export", os.devnull, "--format", "csv", "--classes", other],
                ["class", "list", other],
                ["class", "show", name],
                ["status"],
                ["prune", "--yes"],
            ):
                report(" ".join(command)[:40], *command, runs=3)


if __name__ == "__main__":
    main()
