"""Builds a store of the starter pack and stand-in classes, through the public API. Run it again to resume."""

import itertools
import time
from pathlib import Path

from benchmarks.inputs import parser, photos
from benchmarks.stand_ins import stand_ins
from sightdb import STARTER_PACK, Library, Recipe
from sightdb.cli.progress import progress_bar
from sightdb.starter.__main__ import MIDS

_CLASSES_A_CALL = 25_000


def main() -> None:
    options = parser(__doc__, models=False)
    options.add_argument("home", type=Path, help="the store's folder")
    options.add_argument("--classes", type=int, default=100_000)
    options.add_argument("--components", type=int, default=1, help="of a stand-in, each from one crop")
    options.add_argument("--parts", type=int, default=Recipe().parts, help="of a component")
    arguments, start = options.parse_args(), time.perf_counter()
    recipe = Recipe(components=arguments.components, parts=arguments.parts)
    with Library(arguments.home, "") as library:
        finished = {info.name for info in library.classes()}
        wanted = itertools.islice(
            stand_ins(arguments.dataset, arguments.components), arguments.classes - len(MIDS)
        )
        left = (entries for entries in wanted if entries[0].name not in finished)
        while some := [*itertools.chain(*itertools.islice(left, _CLASSES_A_CALL))]:
            with progress_bar("Training", "steps") as progress:
                library.add_classes(some, recipe=recipe, progress=progress)
        if not MIDS.keys() <= finished:
            library.import_classes(STARTER_PACK)
        library.detect(photos(arguments.dataset, "trainval")[0].path)  # Brings the bank up to date.
        ((classes, filters, distinct),) = library.sql(
            "SELECT count(*), 2 * sum(part_count), count(DISTINCT fingerprint) "
            "FROM sightdb_store.model_version"
        ).rows
    print(
        f"{classes:,} classes, {distinct:,} of them distinct, with {filters:,} part filters, mirrors counted"
    )
    print(f"{classes - len(finished):,} were added in {(time.perf_counter() - start) / 60:.1f} minutes")


if __name__ == "__main__":
    main()
