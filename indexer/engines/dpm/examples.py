"""Reads a class's pictures into the examples and views that training takes, and the crops that are kept."""

from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.cells import ROOT_CELL_PX
from sightdb.detect.dpm.training import layout
from sightdb.detect.dpm.training.bootstrap import bootstrap
from sightdb.detect.dpm.training.examples import Example, View, crop_example, make_view
from sightdb.detect.dpm.training.layout import Outline
from sightdb.detect.recipe import Recipe
from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.engines.interface import Map
from sightdb.indexer.media.pictures import as_crop, read_picture
from sightdb.indexer.training_runs.training_set import ClassExamples
from sightdb.results import Crop

Named = tuple[str, Example]
"""With what a message calls it."""


class Effort(NamedTuple):
    most_pictures: int
    most_objects: int
    views_wanted: int
    """Examples get more than one view each until there are about so many."""
    objects_a_component: int


EFFORTS = {"quick": Effort(400, 600, 150, 40), "full": Effort(4000, 5000, 1500, 10)}

_MOST_VIEWS = 4
UNBOXED_PIXELS, _MOST_UNBOXED = 320 * 240, 400
_TINY_PX = 2 * ROOT_CELL_PX
_KEPT_CROPS, _KEPT_CELL_PX, _KEPT_CONTEXT_CELLS = 500, 16, 5.5


class PreparedExamples(NamedTuple):
    outlines: list[Outline]
    training: list[list[View]]
    """One list for each grid."""
    held_out: list[list[View]]
    crops: list[Crop]
    """Of the first views on the first grid, taught and then held out."""
    notes: list[str]


class NothingToLearnError(SightdbError):
    """No example of a class can be used."""


def prepare(subject: ClassExamples, boxed: bool, recipe: Recipe, each: Map = map) -> PreparedExamples:
    effort, rng, notes = EFFORTS[recipe.effort], subject.rng(recipe, 0), list[str]()
    most_pictures = effort.most_pictures if boxed else _MOST_UNBOXED
    share = min(
        1,
        most_pictures / (len(subject.training) + len(subject.held_out)),
        effort.most_objects / subject.objects,
    )
    groups = [
        pictures[: int(np.ceil(share * len(pictures)))] for pictures in (subject.training, subject.held_out)
    ]
    read = _boxed(groups, recipe, each, notes) if boxed else _unboxed(groups, recipe, each, notes, rng)
    names = [name for group in read for name, _ in group]
    (taught, held_out) = ([own for _, own in group] for group in read)
    if not taught:
        taught, held_out = held_out, []
    if not taught:
        raise NothingToLearnError(f"it has no usable example; {notes[0]}")

    components = recipe.components or int(np.clip(len(taught) // effort.objects_a_component, 1, 3))
    outlines = layout.outlines(np.array([example.box for example in taught]), components)
    count = len(taught) + len(held_out)
    grids = int(np.clip(effort.views_wanted // count, 1, min(_MOST_VIEWS, count + 1)))
    views = [
        [_views(examples, outlines, rng, recipe, each) for _ in range(grids)]
        for examples in (taught, held_out)
    ]
    usable = [pair for pair in zip(taught + held_out, views[0][0] + views[1][0], strict=True) if pair[1]]
    hint = f"too small in pictures of {recipe.max_pixels:,} pixels; raise --max-pixels"
    notes += [
        f"skipped {name}: it is {hint}"
        for name, own in zip(names, views[0][0] + views[1][0], strict=True)
        if not own
    ]
    if not all(map(any, views[0])):
        raise NothingToLearnError(f"its objects are {hint}")
    crops = [_crop(example, outlines[own.outline]) for example, own in usable[:_KEPT_CROPS] if own]
    seen, unseen = ([[*filter(None, grid)] for grid in own] for own in views)
    return PreparedExamples(outlines, seen, unseen, crops, notes)


def _views(
    examples: list[Example], outlines: list[Outline], rng: np.random.Generator, recipe: Recipe, each: Map
) -> list[View | None]:
    pairs = [*zip(examples, rng.spawn(len(examples)), strict=True)]
    return [*each(lambda pair: make_view(pair[0], outlines, pair[1], wide=recipe.effort == "full"), pairs)]


def _boxed(groups: list[list[Labelled]], recipe: Recipe, each: Map, notes: list[str]) -> list[list[Named]]:
    def examples(entry: Labelled) -> tuple[list[Named], list[str]]:
        try:
            picture = read_picture(entry.path, recipe.max_pixels)
        except UnreadableFileError as error:
            return [], [f"skipped {error}"]
        given = entry.boxes(picture.size)
        boxes = given.clip(0, picture.size * 2) / picture.to_original
        sides = boxes[:, 2:] - boxes[:, :2]
        usable = (sides.max(axis=1) >= _TINY_PX) & (sides.min(axis=1) >= 1)
        names = np.array(
            [f"the box {box.round().astype(int).tolist()} in {entry.path}" for box in given], object
        )
        cuts = [
            (name, crop_example(picture.pixels, box))
            for name, box in zip(names[usable], boxes[usable], strict=True)
        ]
        return cuts, [f"skipped {name}: it is too small or outside" for name in names[~usable]]

    read = [[*each(examples, pictures)] for pictures in groups]
    notes += [note for group in read for _, skipped in group for note in skipped]
    return [[example for own, _ in group for example in own] for group in read]


def _unboxed(
    groups: list[list[Labelled]], recipe: Recipe, each: Map, notes: list[str], rng: np.random.Generator
) -> list[list[Named]]:
    def pixels(entry: Labelled) -> Array | str:
        try:
            return read_picture(entry.path, min(recipe.max_pixels, UNBOXED_PIXELS)).pixels
        except UnreadableFileError as error:
            return f"skipped {error}"

    read = [[*each(pixels, pictures)] for pictures in groups]
    notes += [note for group in read for note in group if isinstance(note, str)]
    taught, held_out = (
        {str(entry.path): own for entry, own in zip(*pair, strict=True) if not isinstance(own, str)}
        for pair in zip(groups, read, strict=True)
    )
    pictures = taught | held_out
    boxes = bootstrap([*pictures.values()], len(taught), rng)
    examples = [
        (name, crop_example(own, box)) for (name, own), box in zip(pictures.items(), boxes, strict=True)
    ]
    return [examples[: len(taught)], examples[len(taught) :]]


def _crop(example: Example, outline: Outline) -> Crop:
    cell_px = outline.cell_px(example.box)
    return as_crop(example.pixels, example.box, _KEPT_CONTEXT_CELLS * cell_px, _KEPT_CELL_PX / cell_px)
