"""How long users wait for each job: as a whole process, as a call on an open library, and through the page.

The tiny store has the starter pack and 100 photos. The large one gets the same, on top of a made-up store.
"""

import itertools
import os
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import inputs
from sightdb import STARTER_PACK, Library, NewClass, contact_sheet
from sightdb.starter.__main__ import MIDS

_LONG_SECONDS = 4


class Job(NamedTuple):
    label: str
    command: Callable[[], list[Any]] | None = None
    call: Callable[[], object] | None = None
    page: str | None = None


def jobs(
    library: Library, dataset: Path, entities: Path, scratch: Path, is_large: bool, batch: int
) -> Iterator[Job]:
    """A job that changes the store takes new inputs each time."""
    entries = inputs.photos(dataset)
    photos = (entry.path for entry in entries[len(entries) // 2 :])
    names, (common, other) = (
        map("new {}".format, itertools.count()),
        ("c3", "c40") if is_large else ("person", "car"),
    )
    starter, pack, sheet = [*MIDS], scratch / "a.pack", scratch / "a.png"
    only = ["--classes", ",".join(starter)]

    def new_photos(count: int) -> list[Path]:
        return [*itertools.islice(photos, count)]

    def simple(label: str, command: list[Any], call: Callable[[], object], page: str | None = None) -> Job:
        return Job(label, lambda: command, call, page)

    yield simple(
        "class import",
        ["class", "import", "--starter", "--replace"],
        lambda: library.import_classes(STARTER_PACK, replace=True),
    )
    library.index(first := new_photos(batch), classes=starter)
    yield Job(
        "detect, a photo",
        lambda: ["detect", *new_photos(1), *only],
        lambda: library.detect(new_photos(1), classes=starter),
    )
    for count in (1, batch):
        yield Job(
            f"index, {count} new",
            lambda n=count: ["index", *new_photos(n), *only],
            lambda n=count: library.index(new_photos(n), classes=starter),
        )
    yield simple(
        f"index, {batch} unchanged", ["index", *first, *only], lambda: library.index(first, classes=starter)
    )
    for query in (common, f"{common} near {other}"):
        yield simple(
            f"search {query}", ["search", query], lambda q=query: library.search(q), f"/search?q={query}"
        )
    yield simple(
        "search --sheet",
        ["search", "person", "--sheet", sheet],
        lambda: contact_sheet(library.search("person")),
    )
    hit = library.search("person")[0]
    yield simple(
        "search --like",
        ["search", "--like", hit.path],
        lambda: library.search(like=hit.frame_id),
        f"/search?like={hit.frame_id}",
    )
    count = f"select count(*) from detections where class = '{other}' and confidence > 0.9"
    yield simple("sql, a class's sure rows", ["sql", count], lambda: library.sql(count))
    yield simple(
        "export, a class",
        ["export", "--classes", other],
        lambda: library.export(os.devnull, form="csv", classes=other),
    )
    yield Job("a frame", None, lambda: library.frame(hit.frame_id), f"/frames/{hit.frame_id}")
    yield Job("its picture", None, lambda: library.picture(hit.frame_id), f"/frames/{hit.frame_id}/picture")
    yield Job("mark", None, lambda: library.mark(hit.frame_id, "person", hit.detections[0].box, right=True))
    yield simple("class refine", ["class", "refine", "person"], lambda: library.refine("person"))
    yield simple("class list", ["class", "list"], library.classes, "/classes?limit=200")
    yield simple(
        "class list WORD",
        ["class", "list", other],
        lambda: library.find_classes(other),
        f"/classes?words={other}&limit=12",
    )
    yield simple(
        "class show",
        ["class", "show", common],
        lambda: library.class_details(common),
        f"/class?name={common}",
    )
    yield simple(
        "class show --draw", ["class", "show", "car", "--draw", sheet], lambda: library.draw_class("car")
    )
    yield simple(
        "class link", ["class", "link", "car", MIDS["car"]], lambda: library.link_class("car", MIDS["car"])
    )
    yield simple(
        "class export",
        ["class", "export", pack, *only, "--replace"],
        lambda: library.export_classes(pack, starter, replace=True),
    )
    yield Job(
        "class add, a picture",
        lambda: ["class", "add", next(names), "--images", *new_photos(1)],
        lambda: library.add_classes(NewClass(next(names), *new_photos(1))),
    )
    added = map("new {}".format, itertools.count())
    yield Job(
        "class remove",
        lambda: ["class", "remove", next(added), "--yes"],
        lambda: library.remove_classes(next(added)),
    )
    yield simple(
        "entities load, 19,994", ["entities", "load", entities], lambda: library.load_entities(entities)
    )
    yield simple("entities find", ["entities", "find", "duck"], lambda: library.find_entities("duck"))
    yield simple("entities show", ["entities", "show", MIDS["dog"]], lambda: library.entity(MIDS["dog"]))
    yield simple("status", ["status"], library.status, "/status")
    yield simple("windows", ["windows"], library.keep_windows)
    yield simple("prune", ["prune", "--yes"], library.prune)
    yield simple("check", ["check"], library.check)
    yield Job("backup", lambda: ["backup", scratch / "all.zip", "--replace"])
    yield Job("restore", None, lambda: restore(scratch / "all.zip"))


def restore(backup: Path) -> None:
    with Library(backup.with_name(f"restored-{time.time()}"), "") as library:
        library.restore(backup)


def median_seconds(work: Callable[[], object], runs: int) -> str:
    """A long job runs once."""
    spent = list[float]()
    while len(spent) < runs and sum(spent) < _LONG_SECONDS:
        start = time.perf_counter()
        work()
        spent.append(time.perf_counter() - start)
    return f"{statistics.median(spent):.3f}"


def main() -> None:
    options = inputs.parser(__doc__, models=False)
    options.add_argument("entities", type=Path, help="Open Images' list of all classes")
    options.add_argument(
        "--large", type=Path, help="a store that benchmarks.made_up_store built; it is changed"
    )
    options.add_argument("--skip", nargs="*", default=[], metavar="LABEL")
    options.add_argument("--photos", type=int, default=100, help="in the store at first, and in a sweep")
    options.add_argument("--runs", type=int, default=3, help="of each job, at most")
    arguments = options.parse_args()
    with inputs.scratch_home() as scratch:
        os.environ["SIGHTDB_HOME"] = str(arguments.large or scratch)
        print(f"{'seconds':28}{'command':>10}{'call':>10}{'page':>10}")
        with Library() as library, inputs.served() as client:
            for job in jobs(
                library,
                arguments.dataset,
                arguments.entities,
                scratch,
                bool(arguments.large),
                arguments.photos,
            ):
                ways = (
                    job.command and (lambda job=job: inputs.timed_command(*job.command())),
                    job.call,
                    job.page and (lambda job=job: client.get(f"/api{job.page}").raise_for_status()),
                )
                if job.label not in arguments.skip:
                    cells = (f"{median_seconds(way, arguments.runs) if way else '':>10}" for way in ways)
                    print(f"{job.label:28}", *cells, sep="", flush=True)


if __name__ == "__main__":
    main()
