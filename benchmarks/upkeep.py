"""What users wait for in a large store: opening it, commands, a sweep, and many separate additions."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.footprint import measure
from benchmarks.inputs import (
    PROGRAM,
    Spent,
    photos,
    scratch_home,
    spent_on_command,
    timed_command,
    wait_until_stopped,
)
from benchmarks.searches import open_scorer, read_photo, store_parser, timed_score
from benchmarks.stand_ins import stand_ins
from sightdb import Library

_FIRST_ADDED = 10**6  # Past the number of any stand-in in the store.


def open_for_search(home: Path) -> Spent:
    start, cpu_start = time.perf_counter(), time.process_time()
    with Library(home, "") as library:
        open_scorer(library)
    return Spent(time.perf_counter() - start, time.process_time() - cpu_start)


def add_one(dataset: Path) -> Spent:
    """`class add` of one picture, to the store in SIGHTDB_HOME."""
    times = []
    for entry in photos(dataset, "trainval")[:3]:
        times.append(spent_on_command("class", "add", "one more", "--images", entry.path))
        timed_command("class", "remove", "one more", "--yes")
    return Spent(*np.median(times, axis=0))


def commands(dataset: Path, home: Path) -> None:
    wait_until_stopped(home)
    print(f"Opening the store for a search, the server stopped at first: {open_for_search(home)}")
    photo = photos(dataset)[0].path
    for command in (
        ["status"],
        ["class", "list", "9999"],
        ["class", "list"],
        ["search", "person"],
        ["detect", photo, "--classes", "dog"],
        ["detect", photo],
    ):
        words = " ".join(word for word in command if isinstance(word, str))
        print(f"{words:24}{spent_on_command(*command)}", flush=True)
    large = add_one(dataset)
    with scratch_home():
        timed_command("status")
        print(f"class add: {large}, and {add_one(dataset)} in an empty store")


def sweep(dataset: Path, home: Path, count: int, mode: str) -> None:
    """Of copies with one more byte, which no sweep has seen."""
    folder = home.with_name(f"{home.name}-{time.time_ns()}")
    folder.mkdir()
    for entry in photos(dataset)[:count]:
        (folder / entry.path.name).write_bytes(entry.path.read_bytes() + folder.name.encode())
    spent = measure([PROGRAM, "index", str(folder), "--search", mode], every_seconds=3)
    print(f"index, {count} photos: {spent}")
    shutil.rmtree(folder)


def state(library: Library, dataset: Path) -> str:
    scorer = open_scorer(library)
    scorer.warm_up()
    scored = timed_score(scorer, read_photo(photos(dataset)[1].path))
    bank = sum(path.stat().st_blocks * 512 for path in library.home.glob("bank-*/data.mdb"))
    ((database,),) = library.sql("SELECT pg_database_size(current_database())").rows
    sizes = f"bank {bank / 1e9:.3f} GB, database {database / 1e9:.3f} GB"
    return f"{len(scored.segments)} segments, {scored.seconds:.2f} CPU s a photo; {sizes}"


def additions(dataset: Path, home: Path, count: int) -> None:
    """The bank is brought up to date after each, as a search would. They are removed at the end."""
    with Library(home, "") as library, threadpool_limits(1):
        print("Before:", state(library, dataset), flush=True)
        added = [*stand_ins(dataset, range(_FIRST_ADDED, _FIRST_ADDED + count))]
        start = time.perf_counter()
        for new in added:
            library.add_classes(new)
            open_scorer(library)
        print(
            f"After {count} additions of {(time.perf_counter() - start) / count:.2f} s:",
            state(library, dataset),
        )
        library.remove_classes([new.name for new in added])


def main() -> None:
    options = store_parser(__doc__)
    options.add_argument("part", choices=["commands", "sweep", "additions"])
    options.add_argument("--photos", type=int, default=20)
    options.add_argument("--search", default="auto")
    options.add_argument("--additions", type=int, default=1000)
    arguments = options.parse_args()
    dataset, home = arguments.dataset, arguments.home.resolve()
    os.environ.update(SIGHTDB_HOME=str(home), SIGHTDB_DATABASE_URL="")
    if arguments.part == "commands":
        commands(dataset, home)
    elif arguments.part == "sweep":
        sweep(dataset, home, arguments.photos, arguments.search)
    else:
        additions(dataset, home, arguments.additions)


if __name__ == "__main__":
    main()
