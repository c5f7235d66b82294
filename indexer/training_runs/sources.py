"""Gathers the pictures of classes that are added one by one, or from a manifest."""

import difflib
import itertools
import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from sightdb.detect.metrics import PLAIN
from sightdb.detect.recipe import Recipe
from sightdb.errors import SightdbError
from sightdb.indexer import datasets
from sightdb.indexer.datasets import TO_TRAIN, Dataset
from sightdb.indexer.datasets.files import files_under, with_suffix
from sightdb.indexer.datasets.labelled import Labelled, joined, labelled, whole
from sightdb.indexer.media.pictures import EXTENSIONS
from sightdb.requests import NewClass
from sightdb.store.catalog.names import folded

log = logging.getLogger(__name__)

_MAX_NEGATIVES = {"quick": 250, "full": 10_000}
"""The most pictures without its objects that one class trains on."""


def known_label(name: str, path: Path, labels: Collection[str]) -> str:
    """Return a name case-folded, or raise an error that lists the nearest of a dataset's labels."""
    if folded(name) not in labels:
        nearest = ", ".join(difflib.get_close_matches(folded(name), labels, 20, 0)) or "none"
        raise SightdbError(f"{path} has nothing labelled {name!r}; its labels are {nearest}")
    return folded(name)


class Sources:
    """Finds classes' pictures. It reads a file or folder once, however many classes name it."""

    def __init__(self, recipe: Recipe) -> None:
        self._max_negatives = _MAX_NEGATIVES[recipe.effort]
        self._datasets: dict[tuple[Path | None, Path | None], tuple[Dataset, dict[str, list[Labelled]]]] = {}
        self._folders: dict[Path, dict[Path, None]] = {}

    def pictures_of(self, entries: Sequence[NewClass]) -> Dataset:
        """Return the pictures of one class's requests, with only its objects, labelled by its name."""
        parts = [self._examples(new, entries[0].name) for new in entries]
        if len({part.boxed for part in parts}) > 1:
            raise SightdbError(
                f"some pictures of {entries[0].name!r} have boxes and some have none; give all or none"
            )
        folders = [self._pictures_at(Path(new.negatives)) for new in entries if new.negatives]
        positives = [
            entry
            for part in parts
            for entry in part.pictures
            if part.boxed or not any(entry.path.absolute() in folder for folder in folders)
        ]
        if not positives:
            raise SightdbError(f"all pictures of {entries[0].name!r} are among its negatives")
        negatives = (labelled(path, path, []) for folder in folders for path in self._subsample(folder))
        return parts[0]._replace(
            pictures=joined(entry._replace(path=entry.path.absolute()) for entry in (*positives, *negatives))
        )

    def _examples(self, new: NewClass, name: str) -> Dataset:
        images = Path(new.images) if new.images else None
        annotations = Path(new.annotations) if new.annotations else None
        key = images, annotations
        if not (path := annotations or images):
            raise SightdbError(
                f"the class {name!r} needs example pictures; give --images, or --engine neural"
            )
        if new.box:
            if annotations or not path.is_file():
                raise SightdbError(f"a box for {name!r} needs one picture as its images, and no annotations")
            return Dataset("all", [labelled(path, path, [(name, new.box, PLAIN)])], boxed=True)
        if key not in self._datasets:
            files = files_under(path)
            formats = [] if path.suffix.lower() in EXTENSIONS else datasets.boxed_formats(path, files, images)
            if annotations and not formats:
                raise SightdbError(
                    f"{annotations} holds no boxes that sightdb can read: {datasets.BOX_FORMATS}"
                )
            if not formats:
                for other in with_suffix(files, [".json", ".xml"])[:1]:
                    log.warning("%s is not %s, so the boxes are guessed.", other, datasets.BOX_FORMATS)
                pictures = [whole(picture, name) for picture in self._pictures_at(path)]
                return Dataset("all", pictures, boxed=False)
            dataset = datasets.first_of(path, formats, TO_TRAIN)
            by_label = defaultdict(list)
            for entry in dataset.pictures:
                for label in {*map(folded, entry.names)}:
                    by_label[label].append(entry)
            self._datasets[key] = dataset, dict(by_label)
        return self._with_label(*self._datasets[key], new, name, path)

    def _with_label(
        self, dataset: Dataset, by_label: dict[str, list[Labelled]], new: NewClass, name: str, path: Path
    ) -> Dataset:
        chosen = new.label or (new.mid if new.mid in by_label else None) or name
        if not new.label and len(by_label) == 1 and folded(chosen) not in by_label:
            (chosen,) = by_label
            log.info("Taking the boxes labelled %r for the class %r.", chosen, name)
        label = known_label(chosen, path, by_label)
        stride = len(dataset.pictures) // self._max_negatives + 1
        pictures = {entry.path: entry for entry in (*by_label[label], *dataset.pictures[::stride])}.values()
        relabelled = [
            entry.only([i for i, other in enumerate(entry.names) if folded(other) == label], name)
            for entry in pictures
        ]
        if not any(entry.plain_names for entry in relabelled):
            raise SightdbError(f"all that {path} labels {chosen!r} is difficult or a crowd")
        return dataset._replace(pictures=relabelled)

    def _pictures_at(self, path: Path) -> dict[Path, None]:
        if path not in self._folders:
            self._folders[path] = dict.fromkeys(with_suffix(files_under(path.absolute()), EXTENSIONS))
        if not self._folders[path]:
            raise SightdbError(f"{path} holds no pictures")
        return self._folders[path]

    def _subsample(self, pictures: Collection[Path]) -> list[Path]:
        return [*itertools.islice(pictures, 0, None, len(pictures) // self._max_negatives + 1)]
