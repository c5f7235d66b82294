"""What 50 marks are worth. They are made as a user would, on a class's best hits, by VOC's own labels."""

from pathlib import Path

import numpy as np

from benchmarks.inputs import parser, photos, scratch_library
from benchmarks.neural_accuracy import five_boxes
from benchmarks.stored_rows import mean_ap, stored_rankings
from sightdb import STARTER_PACK, Library, Recipe
from sightdb.detect.geometry import iou
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.training_runs.training_set import labels_in

_MARKS, _ANYTHING = 50, 0.001


def refine_all(library: Library, prefix: str, marked: list[Labelled]) -> None:
    truths = {str(entry.path.resolve()): entry for entry in marked}
    kept_as_they_were = 0
    for name in labels_in(marked):
        hits = library.search(
            f'"{prefix}{name}"[only]', collection="marked", min_confidence=_ANYTHING, limit=_MARKS
        )
        are_right = []
        for hit in hits:
            entry, box = truths[hit.path], hit.detections[0].box
            true_boxes = entry.boxes(hit.size)[[other == name for other in entry.names]]
            are_right.append(iou(np.array([box]), true_boxes).max(initial=0) >= 0.5)
            library.mark(hit.frame_id, prefix + name, box, right=are_right[-1])
        if any(are_right):
            kept_as_they_were += not library.refine(prefix + name).accepted
    print(f"Refinements that were dropped as worse: {kept_as_they_were}")


def main() -> None:
    options = parser(__doc__, models=False)
    options.add_argument("engine", choices=Recipe.ENGINES)
    options.add_argument("--photos", type=int, default=1000, help="to mark among, and as many to measure on")
    arguments = options.parse_args()
    dataset: Path = arguments.dataset
    unseen = photos(dataset)[: arguments.photos]
    marked = photos(dataset)[arguments.photos :][: arguments.photos]
    with scratch_library() as library:
        library.add_classes(five_boxes(dataset), recipe=Recipe(engine=arguments.engine, held_out=0))
        prefixes = {"five ": "Five examples"}
        if arguments.engine == "dpm":
            library.import_classes(STARTER_PACK)
            prefixes[""] = "The starter pack"
        for collection, entries in (("unseen", unseen), ("marked", marked)):
            library.index([entry.path for entry in entries], collection=collection)
        before = {prefix: mean_ap(stored_rankings(library, unseen, prefix)) for prefix in prefixes}
        for prefix in prefixes:
            refine_all(library, prefix, marked)
        library.index([entry.path for entry in unseen])
        for prefix, label in prefixes.items():
            after = mean_ap(stored_rankings(library, unseen, prefix))
            print(f"{label}: mAP {before[prefix]:.3f} before, {after:.3f} after")


if __name__ == "__main__":
    main()
