"""Builds a store of the starter pack and stand-in classes. Run it again to resume."""

import itertools
import time
from pathlib import Path

from benchmarks.inputs import parser, photos
from benchmarks.stand_ins import PREFIX, stand_ins
from benchmarks.trained_copies import trained_copies
from sightdb import STARTER_PACK, Library
from sightdb.cli.progress import progress_bar
from sightdb.indexer.training_runs.importer import read_models
from sightdb.starter.__main__ import MIDS
from sightdb.store.catalog import registry

_TRAINED_A_CALL, _COPIED_A_CALL = 25_000, 2000


def add_trained_copies(library: Library, paths: list[Path], numbers: list[int]) -> None:
    copies = trained_copies(read_models([STARTER_PACK, *paths]), numbers)
    for some in itertools.batched(copies, _COPIED_A_CALL, strict=False):
        with library._database.transaction() as connection:
            registry.register(connection, some, replace=False)


def add_from_one_example(library: Library, dataset: Path, numbers: list[int]) -> None:
    for some in itertools.batched(stand_ins(dataset, numbers), _TRAINED_A_CALL, strict=False):
        with progress_bar("Training", "steps") as progress:
            library.add_classes(some, progress=progress)


def main() -> None:
    options = parser(__doc__, models=False)
    options.add_argument("home", type=Path, help="the store's folder")
    options.add_argument("models", type=Path, nargs="*", help="to copy, as well as the starter pack")
    options.add_argument("--classes", type=int, default=100_000)
    options.add_argument("--one-example", action="store_true", help="train each stand-in on a random crop")
    arguments, start = options.parse_args(), time.perf_counter()
    with Library(arguments.home, "") as library:
        finished = {info.name for info in library.classes()}
        left = [
            number for number in range(arguments.classes - len(MIDS)) if f"{PREFIX}{number}" not in finished
        ]
        if arguments.one_example:
            add_from_one_example(library, arguments.dataset, left)
        else:
            add_trained_copies(library, arguments.models, left)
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
