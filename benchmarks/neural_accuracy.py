"""The neural engine on photos with boxes, from stored rows: by name, with and without the naming stage."""

from collections import defaultdict
from pathlib import Path

from benchmarks.inputs import parser, photos, scratch_library
from benchmarks.stored_rows import mean_ap, print_box_reliability, stored_rankings
from sightdb import Library, NewClass, Recipe
from sightdb.detect.metrics import PLAIN
from sightdb.indexer.datasets.labelled import Labelled

_BOXES = 5
_WORDS = {"mouse": ["computer mouse"]}
"""COCO's name that means something else in the everyday vocabulary."""


def five_boxes(dataset: Path) -> list[NewClass]:
    """The first plain object of each class in each of the first five trainval photos that have one."""
    entries = defaultdict[str, dict[Path, NewClass]](dict)
    for entry in photos(dataset, "trainval"):
        for name, box, kind in zip(entry.names, entry.corners.tolist(), entry.kinds, strict=True):
            if kind == PLAIN and len(entries[name]) < _BOXES:
                entries[name].setdefault(entry.path, NewClass(f"five {name}", entry.path, box=tuple(box)))
    return [new for boxes in entries.values() for new in boxes.values()]


def print_people(library: Library, entries: list[Labelled]) -> None:
    """A photo whose only people are marked difficult counts neither way."""
    found = {hit.path for hit in library.search("person", limit=0)}
    with_any = {str(entry.path.resolve()) for entry in entries if "person" in entry.names}
    with_plain = {str(entry.path.resolve()) for entry in entries if "person" in entry.plain_names}
    right, wrong = len(found & with_plain), len(found - with_any)
    precision, recall = right / max(right + wrong, 1), right / len(with_plain)
    print(f"Photos with person: precision {precision:.3f}, recall {recall:.3f}")


def main() -> None:
    options = parser(__doc__, models=False)
    options.add_argument("--split", default="test")
    options.add_argument("--photos", type=int)
    options.add_argument("--five-boxes", action="store_true", help="also learn each class from trainval")
    arguments = options.parse_args()
    entries = photos(arguments.dataset, arguments.split)[: arguments.photos]
    names = sorted({name for entry in entries for name in entry.names})
    prefixes = {"": "By name", "bare ": "By name, with --naming none"}
    with scratch_library() as library:
        library.add_classes([NewClass(name, words=_WORDS.get(name, ())) for name in names])
        bare = [NewClass(f"bare {name}", words=_WORDS.get(name, [name])) for name in names]
        library.add_classes(bare, recipe=Recipe(naming="none"))
        if arguments.five_boxes:
            library.add_classes(five_boxes(arguments.dataset), recipe=Recipe(engine="auto", held_out=0))
            prefixes["five "] = "From five boxes"
        library.index([entry.path for entry in entries])
        for prefix, title in prefixes.items():
            rankings = stored_rankings(library, entries, prefix)
            print(f"{title}: mAP {mean_ap(rankings):.3f} on {len(entries):,} photos")
            print_box_reliability(rankings)
        print_people(library, entries)


if __name__ == "__main__":
    main()
