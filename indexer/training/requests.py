"""Turns what the user asked for, a dataset or a list of new classes, into courses."""

import difflib
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import Connection

from sightdb.detect.precision import PLAIN
from sightdb.detect.training.recipe import Recipe
from sightdb.errors import SightdbError
from sightdb.indexer import datasets
from sightdb.indexer.datasets import TO_TRAIN, Dataset
from sightdb.indexer.datasets.files import files_under, with_suffix
from sightdb.indexer.datasets.labelled import Labelled, labelled, whole
from sightdb.indexer.links import link_by_name, one_entity
from sightdb.indexer.pictures import EXTENSIONS
from sightdb.indexer.training.course import Course, labels_in, plan
from sightdb.requests import NewClass
from sightdb.store import entities
from sightdb.store.names import as_mid, checked, folded
from sightdb.text import as_text

log = logging.getLogger(__name__)


def for_dataset(
    connection: Connection, path: Path, dataset: Dataset, classes: Sequence[str] | None, recipe: Recipe
) -> Course:
    """A class for each label, or for those named. A label that is a MID takes its entity's name."""
    spelled = labels_in(dataset.pictures)
    mids = {label: mid for label in spelled if (mid := as_mid(label))}
    known = entities.names_of(connection, [*mids.values()])
    names = {label: checked(known.get(mids.get(label, ""), name), "class") for label, name in spelled.items()}
    mids |= {
        folded(name): mid
        for name, mid in link_by_name(
            connection, [names[label] for label in names if label not in mids]
        ).items()
    }
    everything = _told_apart([(name, mids.get(label)) for label, name in names.items()])
    names = dict(zip(names, everything, strict=True))
    if classes is not None:
        by_name = {folded(name): label for label, name in names.items()} | {label: label for label in names}
        names = {(label := by_name[_label(name, path, [*by_name])]): names[label] for name in classes}
    if not names:
        raise SightdbError(f"there is nothing to train in the split {dataset.split!r} of {path}")
    subjects = [(name, mids.get(label), label) for label, name in names.items()]
    return plan(as_text(path.resolve()), dataset, subjects, recipe)


def for_classes(connection: Connection, classes: Sequence[NewClass], recipe: Recipe) -> list[Course]:
    """A course for each class. Entries with the same name and MID are one class."""
    given = [new.mid and one_entity(connection, new.mid) for new in classes]
    known = entities.names_of(
        connection, [mid for new, mid in zip(classes, given, strict=True) if mid and not new.name]
    )
    merged = defaultdict[tuple[str, str | None], list[NewClass]](list)
    spelled: dict[tuple[str, str | None], str] = {}
    for new, mid in zip(classes, given, strict=True):
        name = checked(new.name or known.get(mid or "") or mid or "", "class")
        merged[folded(name), mid].append(new)
        spelled.setdefault((folded(name), mid), name)
    wanted = [(name, mid) for (_, mid), name in spelled.items()]
    linked = link_by_name(connection, [name for name, mid in wanted if not mid])
    read, courses = dict[tuple[object, object], Dataset](), []
    for name, (plain, mid), entries in zip(_told_apart(wanted), wanted, merged.values(), strict=True):
        parts = [_examples(new, plain, mid, read) for new in entries]
        if len({part.boxed for part in parts}) > 1:
            raise SightdbError(f"some pictures of {name!r} have boxes and some have none; give all or none")
        others = [path for new in entries if new.negatives for path in _pictures_at(Path(new.negatives))]
        pictures = _joined(
            [*(labelled(path, path, []) for path in others), *(e for part in parts for e in part.pictures)]
        )
        source = as_text(Path(entries[0].annotations or entries[0].images or "").resolve())
        subject = name, mid or linked.get(plain), folded(plain)
        courses.append(plan(source, parts[0]._replace(pictures=pictures), [subject], recipe))
    return courses


def _told_apart(classes: Sequence[tuple[str, str | None]]) -> list[str]:
    counts = Counter(folded(name) for name, _ in classes)
    return [f"{name} ({mid})" if mid and counts[folded(name)] > 1 else name for name, mid in classes]


def _examples(
    new: NewClass, name: str, mid: str | None, read: dict[tuple[object, object], Dataset]
) -> Dataset:
    """The pictures of one entry, with the class's objects labelled `name` and no others."""
    images, annotations = (Path(path) if path else None for path in (new.images, new.annotations))
    if not (path := annotations or images):
        raise SightdbError(f"the class {name!r} needs example pictures; give --images, --annotations or both")
    if new.box:
        if annotations or not path.is_file():
            raise SightdbError(f"a box for {name!r} needs one picture as its images, and no annotations")
        return Dataset("all", [labelled(path, path, [(name, new.box, PLAIN)])], boxed=True)
    if (images, annotations) not in read:
        formats = (
            []
            if path.suffix.lower() in EXTENSIONS
            else datasets.boxed_formats(path, files_under(path), images)
        )
        if annotations and not formats:
            raise SightdbError(f"{annotations} holds no boxes that sightdb can read: {datasets.BOX_FORMATS}")
        if not formats:
            return Dataset("all", [whole(picture, name) for picture in _pictures_at(path)], boxed=False)
        read[images, annotations] = datasets.choose(path, formats, None, TO_TRAIN)
    dataset = read[images, annotations]
    labels = [*labels_in(dataset.pictures)]
    if not new.label and len(labels) == 1 and labels[0] not in (folded(name), mid):
        log.info("Taking the boxes labelled %r for the class %r.", labels[0], name)
    label = _label(
        new.label or (mid if mid in labels else None) or (labels[0] if len(labels) == 1 else name),
        path,
        labels,
    )
    return dataset._replace(pictures=[_only(entry, label, name) for entry in dataset.pictures])


def _label(name: str, path: Path, labels: list[str]) -> str:
    if folded(name) not in labels:
        nearest = ", ".join(difflib.get_close_matches(folded(name), labels, 20, 0)) or "none"
        raise SightdbError(f"{path} has nothing labelled {name!r}; its labels are {nearest}")
    return folded(name)


def _only(entry: Labelled, label: str, name: str) -> Labelled:
    own = [index for index, other in enumerate(entry.names) if folded(other) == label]
    return entry._replace(names=[name] * len(own), corners=entry.corners[own], kinds=entry.kinds[own])


def _pictures_at(path: Path) -> list[Path]:
    if not (pictures := with_suffix(files_under(path), EXTENSIONS)):
        raise SightdbError(f"{path} holds no pictures")
    return pictures


def _joined(pictures: Sequence[Labelled]) -> list[Labelled]:
    """One entry for each picture, with the objects of all of its entries."""
    by_path = defaultdict(list)
    for entry in pictures:
        by_path[entry.path].append(entry)
    joined = []
    for path, entries in by_path.items():
        objects = {
            (name, tuple(box), kind): None
            for entry in entries
            for name, box, kind in zip(entry.names, entry.corners.tolist(), entry.kinds.tolist(), strict=True)
        }
        joined.append(labelled(path, path, objects, entries[-1].relative) if len(entries) > 1 else entries[0])
    return joined
