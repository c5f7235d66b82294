"""Grows a Hough forest from a dataset's boxes, a tree to a task."""

import functools
import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from sightdb.cores import available_cores
from sightdb.detect.arrays import Array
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
from sightdb.indexer.training_runs.training_set import TrainingSet
from sightdb.results import Progress
from sightdb.store.catalog import forests, runs
from sightdb.store.postgres.database import Database
from sightdb.store.postgres.schema import training_run

log = logging.getLogger(__name__)

MAX_CLASSES = 100
_MOST_OBJECTS = 4000
"""For a tree, whose patches take a quarter of a megabyte an object."""
_BYTES_A_WORKER = 5 << 30
_CLUTTER_A_PICTURE, _LEVEL_PICTURES = 2500, 16
_FEWEST_HELD_OUT, _MOST_SIZED = 10, 150


class ForestExamples(NamedTuple):
    shown: list[list[Labelled]]
    """For each class, its pictures with its own objects."""
    pictures: list[Labelled]
    """With every object."""

    @classmethod
    def of(cls, course: TrainingSet) -> "ForestExamples":
        return cls([subject.training for subject in course.classes], course.training)


def train_forest(
    database: Database, course: TrainingSet, recipe: ForestRecipe, workers: Workers, progress: Progress
) -> None:
    names = [subject.name for subject in course.classes]
    if not course.boxed or len(names) > MAX_CLASSES:
        raise SightdbError(
            f"a forest needs boxes, and takes up to {MAX_CLASSES} classes; pick some with --classes"
        )
    facts = {"recipe": asdict(recipe), "dataset": course.source, "split": course.split, "classes": len(names)}
    facts |= {
        "pictures": len(course.training) + len(course.held_out),
        "objects": sum(own.objects for own in course.classes),
    }
    with runs.recorded(database, training_run, facts) as run:
        ranges = scale_ranges(course)
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        count = workers.number or max(1, min(available_cores(), memory // _BYTES_A_WORKER))
        with counted_map(
            workers.here()._replace(number=count), recipe.trees, run.with_heartbeat(progress)
        ) as each:
            trees = [
                *each(functools.partial(grow_tree, ForestExamples.of(course), recipe), range(recipe.trees))
            ]
        for label in np.setdiff1d(range(len(names)), np.concatenate([tree.runs["label"] for tree in trees])):
            raise SightdbError(f"no object of {names[label]!r} gives a patch; leave it out with --classes")
        forest, sharing = assemble(trees, ranges)
        bests = np.zeros((_LEVEL_PICTURES, len(names)))
        for row, (_, picture) in zip(
            bests, _read((course.held_out + course.training)[:_LEVEL_PICTURES]), strict=False
        ):
            peaks = vote(forest, picture.pixels, True).peaks
            np.maximum.at(row, peaks["label"], peaks["vote"])
        levels = (bests.sum(axis=0) / (bests > 0).sum(axis=0).clip(1)).clip(1e-6)
        with database.transaction() as connection:
            forests.save(connection, run.id, names, forest._replace(typical_votes=levels), sharing)
        run.note("done")


def assemble(trees: list[Tree], ranges: Array) -> tuple[Forest, Array]:
    """With the two sharing matrices."""
    sums = np.sum([taxonomy.sharing_sums(tree, len(ranges)) for tree in trees], axis=0)
    sharing = sums / sums.sum(axis=2, keepdims=True).clip(1e-30)
    return Forest(trees, taxonomy.cluster(sharing[0]), ranges, np.ones(len(ranges))), sharing


def scale_ranges(course: TrainingSet) -> Array:
    """From each class's held-out objects, or from all of them if those are few."""
    ranges = []
    for own in course.classes:
        entries = own.held_out if len(own.held_out) >= _FEWEST_HELD_OUT else own.held_out + own.training
        boxes = [_boxes(entry, picture) for entry, picture in _read(entries[:_MOST_SIZED])]
        if not boxes:
            raise SightdbError(f"no picture of {own.name!r} can be read")
        ranges.append(examples.scale_range(np.concatenate(boxes)))
    return np.array(ranges)


def grow_tree(material: ForestExamples, recipe: ForestRecipe, number: int) -> Tree:
    """Each picture is read once."""
    rng, classes = np.random.default_rng([recipe.seed, number]), len(material.shown)
    wanted = defaultdict(list)
    most = min(examples.OBJECTS_PER_CLASS, _MOST_OBJECTS // classes)
    for label, entries in enumerate(material.shown):
        objects = [entry.only([index]) for entry in entries for index in range(len(entry.names))]
        for index in rng.permutation(len(objects))[:most]:
            wanted[objects[index].path].append((label, objects[index]))
    plain = {
        material.pictures[i].path
        for i in rng.permutation(len(material.pictures))[: examples.BACKGROUND_PICTURES]
    }
    found = [list[examples.VotingPatches]() for _ in range(classes + 1)]
    clutter = [np.empty((0, PATCH_BYTES), np.uint8)]
    for entry, picture in _read(
        [own for own in material.pictures if own.path in wanted or own.path in plain]
    ):
        for label, own in wanted[entry.path]:
            found[label].append(examples.object_patches(picture.pixels, _boxes(own, picture)[0], rng))
        if entry.path in plain:
            clutter.append(
                examples.background_patches(picture.pixels, _boxes(entry, picture), _CLUTTER_A_PICTURE, rng)
            )
            found[classes].append(
                examples.VotingPatches(
                    some := clutter[-1][: examples.PATCHES_PER_SAMPLE], np.zeros(len(some), VOTE)
                )
            )
    labels = np.repeat(
        np.arange(classes + 1, dtype=np.uint8), [sum(len(one.cells) for one in own) for own in found]
    )
    if not (labels < classes).any():
        raise SightdbError("no object is large enough to give a patch")
    patches, votes = (
        np.concatenate(column) for column in zip(*(one for own in found for one in own), strict=True)
    )
    del found
    weights = {4: (1, 1), 7: (0, 1), 9: (1, classes)}[recipe.class_measure]
    measures = Measures(float(weights[0]), float(weights[1]), recipe.location_measure == 6)
    return grow(patches, labels, votes, np.concatenate(clutter), classes, measures, int(rng.integers(2**31)))


def _read(entries: Sequence[Labelled]) -> Iterator[tuple[Labelled, Picture]]:
    """As a search sees them. One that cannot be read is left out."""
    for entry in entries:
        try:
            yield entry, read_picture(entry.path, Settings().max_pixels).at_least(Settings().min_pixels)
        except UnreadableFileError as error:
            log.warning("Training skipped %s", error)


def _boxes(entry: Labelled, picture: Picture) -> Array:
    boxes: Array = entry.boxes(picture.size).clip(0, picture.size * 2) / picture.to_original
    return boxes
