"""How long users wait for each job: as a whole process, as a call on an open library, and through the page.

The small store gets the starter pack, a few hundred photos and a video. The large one gets the same, on top
of a made-up store.
"""

import argparse
import itertools
import os
import statistics
import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import inputs
from sightdb import STARTER_PACK, Library, NewClass, contact_sheet
from sightdb.starter.__main__ import MIDS

_LONG_SECONDS = 4
_COUNT = "select count(*) from detections"
_STARTER, _ONLY = [*MIDS], ["--classes", ",".join(MIDS)]


class Job(NamedTuple):
    label: str
    command: Callable[[], list[Any]] | None = None
    call: Callable[[], object] | None = None
    page: str | None = None


def simple(label: str, command: list[Any], call: Callable[[], object], page: str | None = None) -> Job:
    return Job(label, lambda: command, call, page)


class Bench:
    """The jobs, by topic. One that changes the store takes new inputs each time."""

    def __init__(self, library: Library, arguments: argparse.Namespace, scratch: Path) -> None:
        self.library, self.arguments, self.scratch = library, arguments, scratch
        entries = inputs.photos(arguments.dataset)
        self._photos = (entry.path for entry in entries[len(entries) // 2 :])
        self.new_names = map("new {}".format, itertools.count())
        self.common, self.other = ("c3", "c40") if arguments.large else ("person", "car")

    def new_photos(self, count: int) -> list[Path]:
        return [*itertools.islice(self._photos, count)]

    def new_path(self, ending: str = "") -> Path:
        return self.scratch / f"{uuid.uuid4().hex}{ending}"

    def sweeps(self) -> Iterator[Job]:
        library, new_photos, batch = self.library, self.new_photos, self.arguments.photos
        yield simple(
            "class import",
            ["class", "import", "--starter", "--replace"],
            lambda: library.import_classes(STARTER_PACK, replace=True),
        )
        library.index(first := new_photos(batch), classes=_STARTER, collection="first")
        yield Job(
            "detect, a photo",
            lambda: ["detect", *new_photos(1), *_ONLY],
            lambda: library.detect(new_photos(1), classes=_STARTER),
        )
        for count in (1, batch):
            yield Job(
                f"index, {count} new",
                lambda n=count: ["index", *new_photos(n), *_ONLY],
                lambda n=count: library.index(new_photos(n), classes=_STARTER),
            )
        yield simple(
            f"index, {batch} unchanged",
            ["index", *first, *_ONLY],
            lambda: library.index(first, classes=_STARTER),
        )
        video = self.arguments.video
        yield simple(
            "index, a video",
            ["index", video, "--reread", *_ONLY],
            lambda: library.index(video, classes=_STARTER, reread=True),
        )

    def searches(self) -> Iterator[Job]:
        library, common, other = self.library, self.common, self.other
        for query in (common, f"{common} near {other}"):
            yield simple(
                f"search {query}", ["search", query], partial(library.search, query), f"/search?q={query}"
            )
        yield simple(
            "search, 1,000 hits",
            ["search", common, "--limit", "1000"],
            lambda: library.search(common, limit=1000),
        )
        yield simple(
            "search --sheet",
            ["search", "person", "--sheet", self.new_path(".png")],
            lambda: contact_sheet(library.search("person")),
        )
        hit = library.search("person", media="photo")[0]
        yield simple(
            "search --like",
            ["search", "--like", hit.path],
            lambda: library.search(like=hit.frame_id),
            f"/search?like={hit.frame_id}",
        )
        yield simple(
            "tags, a collection", ["tags", "--collection", "first"], lambda: library.tags(collection="first")
        )
        yield simple("tracks", ["tracks"], library.tracks)
        for label, statement in {
            "a class's sure rows": f"{_COUNT} where class = '{other}' and confidence > 0.9",
            "each class's count": "select class, count(*) from detections where confidence > 0.5 group by 1",
            "a file's tags": f"select tag from tags where path = '{hit.path}'",
            "each video's tracks": "select path, count(*) from tracks where confidence > 0.5 group by 1",
        }.items():
            yield simple(f"sql, {label}", ["sql", statement], partial(library.sql, statement))
        yield Job("a frame", None, lambda: library.frame(hit.frame_id), f"/frames/{hit.frame_id}")
        yield Job(
            "its picture", None, lambda: library.picture(hit.frame_id), f"/frames/{hit.frame_id}/picture"
        )
        yield Job(
            "mark", None, lambda: library.mark(hit.frame_id, "person", hit.detections[0].box, right=True)
        )

    def exports(self) -> Iterator[Job]:
        """Tables have a class of the whole store. The others need real files."""
        whole, photos = {"classes": self.other}, {"collection": "first"}
        video = {"classes": "person", "path": self.arguments.video}
        for form, ending, choices in (
            *(("csv", ".csv", whole), ("parquet", ".parquet", whole), ("coco", ".json", whole)),
            *(("yolo", "", photos), ("files", "", photos), ("xmp", "", photos), ("clips", "", video)),
        ):
            options = [f"--format={form}", *(f"--{name}={value}" for name, value in choices.items())]
            export = partial(self.library.export, form=form, **choices)
            yield Job(
                f"export, {form}",
                lambda ending=ending, options=options: ["export", self.new_path(ending), *options],
                lambda ending=ending, export=export: export(self.new_path(ending)),
            )

    def classes(self) -> Iterator[Job]:
        library, common, other = self.library, self.common, self.other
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
            "class show --draw",
            ["class", "show", "car", "--draw", self.new_path(".png")],
            lambda: library.draw_class("car"),
        )
        yield simple(
            "class link",
            ["class", "link", "car", MIDS["car"]],
            lambda: library.link_class("car", MIDS["car"]),
        )
        yield simple(
            "class restore", ["class", "restore", "bus", "1"], lambda: library.restore_class("bus", 1)
        )
        yield Job(
            "class export",
            lambda: ["class", "export", self.new_path(".pack"), *_ONLY],
            lambda: library.export_classes(self.new_path(".pack"), _STARTER),
        )
        yield Job(
            "class add, a picture",
            lambda: ["class", "add", next(self.new_names), "--images", *self.new_photos(1)],
            lambda: library.add_classes(NewClass(next(self.new_names), *self.new_photos(1))),
        )
        spares = [f"spare {number}" for number in range(2 * self.arguments.runs)]
        (picture,), added = self.new_photos(1), iter(spares)
        library.add_classes([NewClass(name, picture) for name in spares])
        yield Job(
            "class remove",
            lambda: ["class", "remove", next(added), "--yes"],
            lambda: library.remove_classes(next(added)),
        )

    def datasets(self) -> Iterator[Job]:
        library, labelled, entities = self.library, self.arguments.labelled, self.arguments.entities
        yield simple("eval", ["eval", labelled, *_ONLY], lambda: library.evaluate(labelled, classes=_STARTER))
        yield simple(
            "train, a class",
            ["train", labelled, "--classes", "car", "--replace"],
            lambda: library.train(labelled, classes="car", replace=True),
        )
        yield simple("entities load", ["entities", "load", entities], lambda: library.load_entities(entities))
        yield simple("entities find", ["entities", "find", "duck"], lambda: library.find_entities("duck"))
        yield simple("entities show", ["entities", "show", MIDS["dog"]], lambda: library.entity(MIDS["dog"]))

    def neural(self) -> Iterator[Job]:
        library, name, count = self.library, "hat", -(-self.arguments.photos // 10)
        yield simple(
            "class add NAME",
            ["class", "add", name, "--replace"],
            lambda: library.add_classes(NewClass(name), replace=True),
        )
        yield Job(
            f"index, {count} new, neural",
            lambda: ["index", *self.new_photos(count), "--classes", name],
            lambda: library.index(self.new_photos(count), classes=name),
        )
        phrases = map("{} people at a table".format, itertools.count(2))
        yield Job(
            "search, free text", lambda: ["search", next(phrases)], lambda: library.search(next(phrases))
        )

    def upkeep(self) -> Iterator[Job]:
        library, backup = self.library, self.new_path(".zip")
        yield simple("status", ["status"], library.status, "/status")
        yield simple("windows", ["windows"], library.keep_windows)
        yield simple("prune", ["prune", "--yes"], library.prune)
        yield simple("check", ["check"], library.check)
        yield Job("backup", lambda: ["backup", backup, "--replace"])
        yield Job("restore", None, lambda: restore(backup, self.new_path()))


def restore(backup: Path, home: Path) -> None:
    with Library(home, "") as library:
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
    options.add_argument("video", type=Path, help="one that shows a person")
    options.add_argument("labelled", type=Path, help="a smaller VOC folder, for `train` and `eval`")
    options.add_argument(
        "--large", type=Path, help="a store that benchmarks.made_up_store built; it is changed"
    )
    options.add_argument("--skip", nargs="*", default=[], metavar="LABEL")
    options.add_argument("--photos", type=int, default=100, help="in the store at first, and in a sweep")
    options.add_argument("--runs", type=int, default=3, help="of each job, at most")
    arguments = options.parse_args()
    with inputs.scratch_home() as scratch:
        os.environ["SIGHTDB_HOME"] = str(arguments.large or scratch)
        print(f"{'seconds':30}{'command':>10}{'call':>10}{'page':>10}")
        with Library() as library, inputs.served() as client:
            bench = Bench(library, arguments, scratch)
            topics = bench.sweeps, bench.searches, bench.exports, bench.classes, bench.datasets, bench.neural
            for job in (job for topic in (*topics, bench.upkeep) for job in topic()):
                ways = (
                    job.command and (lambda job=job: inputs.timed_command(*job.command())),
                    job.call,
                    job.page and (lambda job=job: client.get(f"/api{job.page}").raise_for_status()),
                )
                if job.label not in arguments.skip:
                    cells = (f"{median_seconds(way, arguments.runs) if way else '':>10}" for way in ways)
                    print(f"{job.label:30}", *cells, sep="", flush=True)


if __name__ == "__main__":
    main()
