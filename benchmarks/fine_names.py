"""ImageNet's 1,000 names on one photo of each, from stored rows: alone, or in a store that has many more."""

import argparse
import logging
from pathlib import Path

import numpy as np

from benchmarks.inputs import scratch_library
from benchmarks.stored_rows import print_reliability
from sightdb import Library, NewClass, Recipe, SightdbError
from sightdb.indexer.engines.neural.engine import NeuralEngine

_LABELS = "select path, class_key, max(confidence) from detections group by 1, 2 order by 3"


def name_of(path: Path) -> str:
    return path.stem.partition("_")[2].replace("_", " ").lower()


def print_labels(library: Library, paths: list[Path]) -> None:
    """Any other name than the photo's counts as wrong, though the photo may show that too."""
    truth, rows = {str(path): name_of(path) for path in paths}, library.sql(_LABELS).rows
    first = {path: name for path, name, _ in rows}
    top_1 = np.mean([first.get(path) == name for path, name in truth.items()])
    print(f"The first label is right for {top_1:.3f}")
    is_right = np.array([truth[path] == name for path, name, _ in rows], bool)
    confidences = np.array([confidence for *_, confidence in rows])
    shown = is_right[confidences >= 0.5]
    print(f"From 0.5: {shown.sum() / max(len(shown), 1):.3f} right, recall {shown.sum() / len(paths):.3f}")
    print_reliability(confidences, is_right, len(paths))


def print_searches(library: Library, paths: list[Path]) -> None:
    """A search is for the class alone, and then as users type it, which takes in the classes under it."""

    def finds(query: str, path: Path, **options: float) -> bool:
        try:
            hits = library.search(query, path=path.parent, limit=1, **options)
        except SightdbError:
            return False
        return [hit.path for hit in hits] == [str(path)]

    for title, pattern, options in (
        ("the class, among all its rows", '"{}"[only]', {"min_confidence": 0}),
        ("the name, among all rows", '"{}"', {"min_confidence": 0}),
        ("the name, from the default confidence", '"{}"', {}),
    ):
        share = np.mean([finds(pattern.format(name_of(path)), path, **options) for path in paths])
        print(f"A search for {title}, puts its photo first for {share:.3f}")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("samples", type=Path, help="a folder of files OFFSET_NAME.JPEG")
    options.add_argument("--among", type=Path, metavar="STORE", help="from benchmarks.real_store")
    options.add_argument(
        "--tuning", action="store_true", help="the 2nd, 4th, ... photos, not the 1st, 3rd, ..."
    )
    arguments = options.parse_args()
    # Each search would say that it goes below the floor.
    logging.getLogger("sightdb").setLevel(logging.ERROR)
    everything = sorted(arguments.samples.resolve().glob("*.JPEG"))
    paths = everything[arguments.tuning :: 2]
    with Library(arguments.among, "") if arguments.among else scratch_library() as library:
        if not arguments.among:
            # Two of the names occur twice, which would leave the list just short of a vocabulary.
            recipe = NeuralEngine.bulk_defaults.apply_to(Recipe(), len(everything))
            library.add_classes([NewClass(name_of(path)) for path in everything], recipe=recipe)
        library.index(paths)
        if not arguments.among:
            print_labels(library, paths)
        print_searches(library, paths)


if __name__ == "__main__":
    main()
