"""The neural engine on VOC's test photos, from stored rows: by name, by five boxes, and among many names."""

import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.inputs import parser, photos
from sightdb import Library, NewClass, Recipe
from sightdb.detect.metrics import PLAIN, average_precision
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.evaluation.matching import PictureDetections, rank
from sightdb.starter.__main__ import MIDS

ANYTHING = 0.001
_BOXES = 5


def five_boxes(dataset: Path) -> list[NewClass]:
    """The first plain object of each class in each of the first five trainval photos that have one."""
    entries = defaultdict[str, dict[Path, NewClass]](dict)
    for entry in photos(dataset, "trainval"):
        for name, box, kind in zip(entry.names, entry.corners.tolist(), entry.kinds, strict=True):
            if kind == PLAIN and len(entries[name]) < _BOXES:
                entries[name].setdefault(entry.path, NewClass(f"five {name}", entry.path, box=tuple(box)))
    return [new for boxes in entries.values() for new in boxes.values()]


def mean_ap(entries: list[Labelled], seen: list[PictureDetections]) -> float:
    """Keys count VOC's classes in turn."""
    rankings = rank(entries, seen, dict(enumerate(MIDS)), True).values()
    return float(np.mean([ranking.score(ranking.matches["score"]).ap for ranking in rankings]))


def stored_map(library: Library, entries: list[Labelled], prefix: str) -> float:
    keys = {prefix + name: key for key, name in enumerate(MIDS)}
    found = defaultdict(list)
    for path, name, *rest in library.sql(
        "SELECT path, class, score, x0, y0, x1, y1 FROM detections ORDER BY 3 DESC"
    ).rows:
        found[path] += [(keys[name], *rest)] if name in keys else []
    sizes = {path: size for path, *size in library.sql("SELECT path, width, height FROM frames").rows}
    tables = {path: np.reshape(found[path], (-1, 6)) for path in sizes}
    paths = [str(entry.path.resolve()) for entry in entries]
    return mean_ap(
        entries,
        [
            PictureDetections(
                (*sizes[path],), tables[path][:, 0].astype(int), tables[path][:, 1], tables[path][:, 2:]
            )
            for path in paths
        ],
    )


def picture_map(library: Library, entries: list[Labelled]) -> float:
    """Of what `search` returns. A picture with only a difficult object counts neither way."""
    aps = []
    for name in MIDS:
        kinds = {
            str(one.path.resolve()): [
                kind for other, kind in zip(one.names, one.kinds, strict=True) if other == name
            ]
            for one in entries
        }
        hits = library.search(f'"{name}"[only]', min_confidence=ANYTHING, limit=len(entries))
        verdicts = np.array([1 if PLAIN in kinds[hit.path] else -1 if kinds[hit.path] else 0 for hit in hits])
        showing = sum(PLAIN in shown for shown in kinds.values())
        if showing:
            aps.append(average_precision(np.array([hit.score for hit in hits]), verdicts, showing)[1])
    return float(np.mean(aps))


def main() -> None:
    options = parser(__doc__, models=False)
    options.add_argument("names", type=Path, help="Open Images' list of all classes")
    options.add_argument("home", type=Path, help="a new folder for the store")
    options.add_argument("--photos", type=int, default=1000)
    arguments = options.parse_args()
    entries = photos(arguments.dataset)[: arguments.photos]
    named = [*map(NewClass, MIDS)]
    with Library(arguments.home, "") as library:
        library.add_classes(named)
        library.index([entry.path for entry in entries], min_confidence=ANYTHING)
        library.add_classes(five_boxes(arguments.dataset), recipe=Recipe(engine="neural", held_out=0))
        library.index(min_confidence=ANYTHING)
        by_name, by_boxes = (stored_map(library, entries, prefix) for prefix in ("", "five "))
        print(f"mAP by name {by_name:.3f}, from five boxes {by_boxes:.3f}")
        alone, start = picture_map(library, entries), time.perf_counter()
        library.load_entities(arguments.names)
        added, middle = len(library.add_entities().classes), time.perf_counter()
        rows = library.index().detections  # With a default sweep's floor, for the twenty too.
        print(f"{added:,} added in {middle - start:.0f} s, applied in {time.perf_counter() - middle:.0f} s")
        among = picture_map(library, entries)
        print(f"{rows / len(entries):.0f} rows a photo; picture-level mAP {among:.3f}, and alone {alone:.3f}")


if __name__ == "__main__":
    main()
