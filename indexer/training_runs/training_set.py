"""What a run trains: classes, the pictures that teach them, and those that are held out to measure them."""

import hashlib
import itertools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import NamedTuple

import numpy as np

from sightdb.detect.metrics import PLAIN
from sightdb.detect.recipe import Recipe
from sightdb.indexer.datasets import Dataset
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.media.sources import local_stamp
from sightdb.store.catalog.names import folded

_VERSION = version("sightdb")
_AUGMENTED = re.compile(r"\.rf\.[0-9a-f]{32}$")  # Roboflow exports several altered copies of a picture.


class ClassExamples(NamedTuple):
    """A class, with the pictures that show it. They list its own objects only."""

    name: str
    mid: str | None
    label: str
    """Folded."""
    training: list[Labelled]
    held_out: list[Labelled]
    words: Sequence[str] = ()
    """What the neural engine is told that it is."""

    @property
    def objects(self) -> int:
        return sum(len(entry.names) for entry in (*self.training, *self.held_out))

    def rng(self, recipe: Recipe, stream: int) -> np.random.Generator:
        """What a class draws does not depend on its company, or on where a run was resumed."""
        return np.random.default_rng([recipe.seed, stream, *self.label.encode(errors="replace")])


class TrainingSet(NamedTuple):
    """Classes that learn from one dataset. Pictures are in a seeded random order."""

    source: str
    split: str
    boxed: bool
    training: list[Labelled]
    held_out: list[Labelled]
    classes: list[ClassExamples]

    def digest(self, recipe: Recipe) -> bytes:
        """Changes with the recipe, the labels or any picture's file."""
        digest = hashlib.sha256(repr((_VERSION, recipe, self.boxed, len(self.held_out))).encode())
        for entry in (*self.training, *self.held_out):
            digest.update(repr((os.path.abspath(entry.path), entry.names, entry.frame)).encode())
            digest.update(entry.corners.tobytes() + entry.kinds.tobytes())
            with suppress(OSError):
                digest.update(local_stamp(entry.path.stat()).encode())
        return digest.digest()


def labels_in(pictures: Sequence[Labelled]) -> dict[str, str]:
    """The folded labels that have an object to train on, each with its commonest spelling."""
    counts = Counter(
        name
        for entry in pictures
        for name, kind in zip(entry.names, entry.kinds, strict=True)
        if kind == PLAIN
    )
    return dict(sorted({folded(name): name for name, _ in counts.most_common()[::-1]}.items()))


def make_training_set(
    source: str, dataset: Dataset, classes: Sequence[tuple[str, str | None, str]], recipe: Recipe
) -> TrainingSet:
    """`classes` has each one's name, MID and folded label."""
    taught, held_out = _hold_out(dataset.pictures, recipe)
    own = [*map(_by_label, (taught, held_out))]
    subjects = [ClassExamples(name, mid, label, own[0][label], own[1][label]) for name, mid, label in classes]
    return TrainingSet(source, dataset.split, dataset.boxed, taught, held_out, subjects)


def _hold_out(pictures: Sequence[Labelled], recipe: Recipe) -> tuple[list[Labelled], list[Labelled]]:
    """By default every fifth of those with the same rarest label, and never the first."""
    copies = defaultdict(list)
    for entry in sorted(pictures, key=lambda entry: entry.path):
        copies[entry.path.parent, _AUGMENTED.sub("", entry.path.stem)].append(entry)
    groups = [*copies.values()]
    labels = [labels_in(group).keys() for group in groups]
    counts, met = Counter(itertools.chain(*labels)), Counter[str]()
    taught, held_out = list[Labelled](), list[Labelled]()
    for index in np.random.default_rng(recipe.seed).permutation(len(groups)):
        rarest = min(labels[index], key=counts.__getitem__, default="")
        met[rarest] += 1
        is_due = int(met[rarest] * recipe.held_out) > int((met[rarest] - 1) * recipe.held_out)
        (held_out if is_due else taught).extend(groups[index])
    return taught, held_out


def _by_label(pictures: Sequence[Labelled]) -> defaultdict[str, list[Labelled]]:
    found = defaultdict(list)
    for entry in pictures:
        indices = defaultdict(list)
        for index in np.flatnonzero(entry.kinds == PLAIN).tolist():
            indices[folded(entry.names[index])].append(index)
        for label, own in indices.items():
            found[label].append(entry.only(own))
    return found
