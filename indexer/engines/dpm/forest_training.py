"""Grows a Hough forest from a dataset's boxes, a tree to a task."""

import functools
import itertools
import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sightdb.cores import available_cores
from sightdb.detect.arrays import Floats, Ints
from sightdb.detect.dpm.proposers.hough import examples, taxonomy
from sightdb.detect.dpm.proposers.hough.channels import PATCH_BYTES
from sightdb.detect.dpm.proposers.hough.forest import VOTE, Forest, Tree
from sightdb.detect.dpm.proposers.hough.growing import Measures, grow
from sightdb.detect.dpm.proposers.hough.voting import vote
from sightdb.detect.recipe import ForestRecipe
from sightdb.detect.settings import Settings
from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.execution.executor import Workers, counted_map
from sightdb.indexer.media.pictures import Picture, read_picture
from sightdb.indexer.training_runs.training_set import TrainingSet, run_facts
from sightdb.results import Progress
from sightdb.store.catalog import forests, runs
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.schema import training_run

log = logging.getLogger(__name__)

MAX_CLASSES = 100
_MAX_OBJECTS = 4000
"""The limit for one tree, whose patches take a quarter of a megabyte an object."""
_BYTES_PER_WORKER = 5 << 30
_CLUTTER_PER_PICTURE, _LEVEL_PICTURES = 2500, 16
_MIN_HELD_OUT, _MAX_SIZED = 10, 150


class ForestExamples(NamedTuple):
    """The training pictures, as a task that grows a tree gets them."""

    by_class: list[list[Labelled]]
    """Each class's pictures, with only its objects."""
    pictures: list[Labelled]
    """All pictures, with every object."""

    @classmethod
    def of(cls, training_set: TrainingSet) -> ForestExamples:
        """Take the training pictures of a set."""
        return cls([entry.training for entry in training_set.classes], training_set.training)


def train_forest(
    database: Database, training_set: TrainingSet, recipe: ForestRecipe, workers: Workers, progress: Progress
) -> None:
    """Grow a forest for the set's classes, and store it in place of the current one."""
    names = [entry.name for entry in training_set.classes]
    if not training_set.boxed or len(names) > MAX_CLASSES:
        raise SightdbError(
            f"a forest needs boxes, and takes up to {MAX_CLASSES} classes; pick some with --classes"
        )
    with runs.recorded(database, training_run, run_facts([training_set], recipe)) as run:
        ranges = scale_ranges(training_set)
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        count = workers.number or max(1, min(available_cores(), memory // _BYTES_PER_WORKER))
        workers = workers.here()._replace(number=count)
        with counted_map(workers, recipe.trees, progress) as each:
            task = functools.partial(grow_tree, ForestExamples.of(training_set), recipe)
            trees = [*each(task, range(recipe.trees))]
        for label in np.setdiff1d(range(len(names)), np.concatenate([tree.runs["label"] for tree in trees])):
            raise SightdbError(f"no object of {names[label]!r} gives a patch; leave it out with --classes")
        forest, sharing = assemble(trees, ranges)
        best_votes = np.zeros((_LEVEL_PICTURES, len(names)))
        pictures = _read((training_set.held_out + training_set.training)[:_LEVEL_PICTURES])
        for row, (_, picture) in zip(best_votes, pictures, strict=False):
            peaks = vote(forest, picture.pixels, True).peaks
            np.maximum.at(row, peaks["label"], peaks["vote"])
        levels = (best_votes.sum(axis=0) / (best_votes > 0).sum(axis=0).clip(1)).clip(1e-6)
        with database.transaction() as connection:
            forests.save(connection, run.id, names, forest._replace(typical_votes=levels), sharing)
        run.note("done")


def assemble(trees: list[Tree], ranges: Ints) -> tuple[Forest, Floats]:
    """Join trees into a forest, and return it with its (2, classes, classes) sharing matrices."""
    sums = np.sum([taxonomy.sharing_sums(tree, len(ranges)) for tree in trees], axis=0)
    sharing = sums / sums.sum(axis=2, keepdims=True).clip(1e-30)
    return Forest(trees, taxonomy.cluster(sharing[0]), ranges, np.ones(len(ranges))), sharing


def scale_ranges(training_set: TrainingSet) -> Ints:
    """Return (classes, 2) first and last indices of SCALES, from held-out objects, or all if few."""
    ranges = []
    for name, _, _, training, held_out, *_ in training_set.classes:
        entries = held_out if len(held_out) >= _MIN_HELD_OUT else held_out + training
        boxes = [_boxes(entry, picture) for entry, picture in _read(entries[:_MAX_SIZED])]
        if not boxes:
            raise SightdbError(f"no picture of {name!r} can be read")
        ranges.append(examples.scale_range(np.concatenate(boxes)))
    return np.array(ranges)


def grow_tree(prepared: ForestExamples, recipe: ForestRecipe, number: int) -> Tree:
    """Grow the tree with this number from a random sample of objects, reading each picture once."""
    rng, classes = np.random.default_rng([recipe.seed, number]), len(prepared.by_class)
    wanted = defaultdict(list)
    most = min(examples.OBJECTS_PER_CLASS, _MAX_OBJECTS // classes)
    for label, entries in enumerate(prepared.by_class):
        objects = [entry.only([index]) for entry in entries for index in range(len(entry.names))]
        for index in rng.permutation(len(objects))[:most]:
            wanted[objects[index].path].append((label, objects[index]))
    shuffled = rng.permutation(len(prepared.pictures))
    backgrounds = {prepared.pictures[index].path for index in shuffled[: examples.BACKGROUND_PICTURES]}
    found = [list[examples.VotingPatches]() for _ in range(classes + 1)]
    clutter = [np.empty((0, PATCH_BYTES), np.uint8)]
    needed = [entry for entry in prepared.pictures if entry.path in wanted or entry.path in backgrounds]
    for entry, picture in _read(needed):
        for label, single in wanted[entry.path]:
            found[label].append(examples.object_patches(picture.pixels, _boxes(single, picture)[0], rng))
        if entry.path in backgrounds:
            boxes = _boxes(entry, picture)
            clutter.append(examples.background_patches(picture.pixels, boxes, _CLUTTER_PER_PICTURE, rng))
            negatives = clutter[-1][: examples.PATCHES_PER_SAMPLE]
            found[classes].append(examples.VotingPatches(negatives, np.zeros(len(negatives), VOTE)))
    counts = [sum(len(batch.cells) for batch in batches) for batches in found]
    labels = np.repeat(np.arange(classes + 1, dtype=np.uint8), counts)
    if not (labels < classes).any():
        raise SightdbError("no object is large enough to give a patch")
    patches, votes = map(np.concatenate, zip(*itertools.chain(*found), strict=True))
    del found
    weights = {4: (1, 1), 7: (0, 1), 9: (1, classes)}[recipe.class_measure]
    measures = Measures(float(weights[0]), float(weights[1]), recipe.location_measure == 6)
    return grow(patches, labels, votes, np.concatenate(clutter), classes, measures, int(rng.integers(2**31)))


def _read(entries: Sequence[Labelled]) -> Iterator[tuple[Labelled, Picture]]:
    """Yield pictures at the size that a search uses, skipping those that cannot be read."""
    for entry in entries:
        try:
            yield entry, read_picture(entry.path, Settings().max_pixels).at_least(Settings().min_pixels)
        except UnreadableFileError as error:
            log.warning("Training skipped %s", error)


def _boxes(entry: Labelled, picture: Picture) -> Floats:
    return np.asarray(entry.boxes(picture.size).clip(0, picture.size * 2) / picture.to_original)
