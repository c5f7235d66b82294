"""Registering in bulk: one-example classes from a manifest, and generated RDF triples."""

import gzip
import itertools
import random
from collections.abc import Iterator

from benchmarks.footprint import measure
from benchmarks.inputs import PROGRAM, parser, photos, scratch_home, timed_command
from sightdb.detect.geometry import areas

LINKS = ("common.topic.notable_types", "type.object.type", "type.object.type", "common.topic.notable_for")


def triples() -> Iterator[str]:
    """Ten for each entity, of which six are kept: a larger share than in the real dump."""
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(50_000)]
    for number in itertools.count():
        texts = [
            ("type.object.name", 2, "en"),
            ("type.object.name", 2, "de"),
            ("common.topic.alias", 3, "en"),
        ]
        texts += [
            ("common.topic.description", 40, "en"),
            ("common.topic.description", 40, "fr"),
            ("type.object.key", 1, "en"),
        ]
        facts = [
            (field, f'"{" ".join(rng.choices(words, k=count))}"@{language}')
            for field, count, language in texts
        ]
        facts += [(field, f"<http://rdf.freebase.com/ns/m.0{rng.randrange(999):03}>") for field in LINKS]
        for field, value in facts:
            yield f"<http://rdf.freebase.com/ns/m.0{number:06x}>\t<http://rdf.freebase.com/ns/{field}>\t{value}\t.\n"


def main() -> None:
    options = parser(__doc__, models=False)
    options.add_argument("--classes", type=int, default=1000)
    options.add_argument("--triples", type=int, nargs="*", default=[200_000, 1_000_000])
    arguments = options.parse_args()
    boxes = (
        (entry.path.resolve(), box)
        for entry in photos(arguments.dataset, "trainval")
        for box in entry.corners
    )
    large = itertools.islice(((path, box) for path, box in boxes if areas(box) > 4000), arguments.classes)
    rows = [f'crop {n},"{path}",{",".join(map(str, box))}' for n, (path, box) in enumerate(large)]
    with scratch_home() as home:
        for name, lines in (("first", rows[:2]), ("all", rows)):
            (home / f"{name}.csv").write_text("\n".join(["name,images,x0,y0,x1,y1", *lines]))
        timed_command("class", "add", "--manifest", home / "first.csv")  # Compiles, and creates the store.
        spent = measure(
            [PROGRAM, "class", "add", "--manifest", str(home / "all.csv"), "--replace"], quiet=True
        )
        each = [1000 * seconds / len(rows) for seconds in (spent.seconds, spent.cpu_seconds)]
        print(f"{len(rows)} classes: {spent}; a class, {each[0]:.0f} ms and {each[1]:.0f} CPU ms")
    for count in arguments.triples:
        with scratch_home() as home:
            with gzip.open(home / "dump.gz", "wt", compresslevel=1) as dump:
                dump.writelines(itertools.islice(triples(), count))
            spent = measure([PROGRAM, "entities", "load", str(home / "dump.gz")], quiet=True)
            print(f"{count:,} triples: {spent}")


if __name__ == "__main__":
    main()
