"""Defines what a run trains on: classes, their pictures, and those held out to measure them."""

import hashlib
import itertools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.metrics import PLAIN
from sightdb.detect.recipe import ForestRecipe, Recipe
from sightdb.indexer.datasets import Dataset
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.media.sources import local_stamp
from sightdb.results import Withheld
from sightdb.store.catalog.names import folded

_VERSION = version("sightdb")
_AUGMENTED = re.compile(r"\.rf\.[0-9a-f]{32}$")  # Roboflow exports several altered copies of a picture.


class ClassExamples(NamedTuple):
    """One class and the pictures that show it. Each picture lists only this class's objects."""

    name: str
    mid: str | None
    label: str
    """The class's name in the dataset, case-folded."""
    training: list[Labelled]
    held_out: list[Labelled]
    words: Sequence[str] = ()
    """Text prompts, for an engine that learns from words."""
    withheld: Withheld | None = None
    """Set for a name from a bulk vocabulary that must never fire, or only where no person is seen."""

    @property
    def objects(self) -> int:
        """Count the class's objects, held-out ones included."""
        return sum(len(entry.names) for entry in (*self.training, *self.held_out))

    def rng(self, recipe: Recipe, stream: int) -> np.random.Generator:
        """Return a generator that does not depend on the other classes, or on where a run was resumed."""
        return np.random.default_rng([recipe.seed, stream, *self.label.encode(errors="replace")])


class TrainingSet(NamedTuple):
    """Classes that learn from one dataset. Pictures are in a seeded random order."""

    source: str
    split: str
    boxed: bool
    training: list[Labelled]
    held_out: list[Labelled]
    classes: list[ClassExamples]
    is_complete: bool = True
    """Whether a picture's boxes are all of its objects. Boxes that were given one by one may not be."""

    def digest(self, recipe: Recipe) -> bytes:
        """Return a SHA-256 that changes with the recipe, the labels or any picture's file."""
        digest = hashlib.sha256(
            repr((_VERSION, recipe, self.boxed, self.is_complete, len(self.held_out))).encode()
        )
        for entry in (*self.training, *self.held_out):
            digest.update(repr((os.path.abspath(entry.path), entry.names, entry.canvas)).encode())
            digest.update(entry.corners.tobytes() + entry.kinds.tobytes())
            with suppress(OSError):
                digest.update(local_stamp(entry.path.stat()).encode())
        return digest.digest()


def labels_in(pictures: Sequence[Labelled]) -> dict[str, str]:
    """Map each case-folded label that has an object to train on to its commonest spelling."""
    counts = Counter(name for entry in pictures for name in entry.plain_names)
    return dict(sorted({folded(name): name for name, _ in counts.most_common()[::-1]}.items()))


def make_training_set(
    source: str, dataset: Dataset, classes: Sequence[tuple[str, str | None, str]], recipe: Recipe
) -> TrainingSet:
    """Hold out part of a dataset, and group it by class. `classes` has (name, MID, folded label)."""
    training, held_out = _hold_out(dataset.pictures, recipe)
    trained, held = _by_label(training), _by_label(held_out)
    examples = [ClassExamples(name, mid, label, trained[label], held[label]) for name, mid, label in classes]
    return TrainingSet(source, dataset.split, dataset.boxed, training, held_out, examples)


def run_facts(training_sets: Sequence[TrainingSet], recipe: Recipe | ForestRecipe) -> dict[str, Any]:
    """Return the columns of a run's row in `training_run`."""
    first = training_sets[0]
    return {
        "recipe": asdict(recipe),
        "dataset": os.path.commonpath(
            [part.source for part in training_sets if part.training] or [first.source]
        ),
        "split": first.split if len(training_sets) == 1 else None,
        "classes": sum(len(part.classes) for part in training_sets),
        "pictures": sum(len(part.training) + len(part.held_out) for part in training_sets),
        "objects": sum(examples.objects for part in training_sets for examples in part.classes),
    }


def grouped_copies(pictures: Sequence[Labelled]) -> list[list[Labelled]]:
    """Group the altered copies of each picture, which must lie on one side of any split."""
    copies = defaultdict(list)
    for entry in pictures:
        copies[entry.path.parent, _AUGMENTED.sub("", entry.path.stem)].append(entry)
    return [*copies.values()]


def _hold_out(pictures: Sequence[Labelled], recipe: Recipe) -> tuple[list[Labelled], list[Labelled]]:
    """Split by rarest label. By default every fifth picture is held out, and never a label's first."""
    groups = grouped_copies(sorted(pictures, key=lambda entry: entry.path))
    labels = [labels_in(group).keys() for group in groups]
    counts, assigned = Counter(itertools.chain(*labels)), Counter[str]()
    training, held_out = list[Labelled](), list[Labelled]()
    for index in np.random.default_rng(recipe.seed).permutation(len(groups)):
        rarest = min(labels[index], key=counts.__getitem__, default="")
        assigned[rarest] += 1
        is_due = int(assigned[rarest] * recipe.held_out) > int((assigned[rarest] - 1) * recipe.held_out)
        (held_out if is_due else training).extend(groups[index])
    return training, held_out


def _by_label(pictures: Sequence[Labelled]) -> defaultdict[str, list[Labelled]]:
    by_label = defaultdict(list)
    for entry in pictures:
        indices = defaultdict(list)
        for index in np.flatnonzero(entry.kinds == PLAIN).tolist():
            indices[folded(entry.names[index])].append(index)
        for label, object_indices in indices.items():
            by_label[label].append(entry.only(object_indices))
    return by_label
