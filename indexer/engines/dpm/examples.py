"""Reads a class's pictures into the examples and views that training takes, and the crops that are kept."""

from typing import NamedTuple

import numpy as np

from sightdb.detect.arrays import Pixels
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
"""An example, with its description for messages."""


class Effort(NamedTuple):
    """The limits that `--effort` sets for one class."""

    max_pictures: int
    max_objects: int
    views_wanted: int
    """Examples get more than one view each until there are about so many."""
    objects_per_component: int


EFFORTS = {"quick": Effort(400, 600, 150, 40), "full": Effort(4000, 5000, 1500, 10)}

_MAX_VIEWS = 4
UNBOXED_PIXELS, _MAX_UNBOXED = 320 * 240, 400
_TINY_PX = 2 * ROOT_CELL_PX
_KEPT_CROPS, _KEPT_CELL_PX, _KEPT_CONTEXT_CELLS = 500, 16, 5.5


class PreparedExamples(NamedTuple):
    """One class's examples as HOG features, with the shape of each component."""

    outlines: list[Outline]
    training: list[list[View]]
    """One list for each grid."""
    held_out: list[list[View]]
    crops: list[Crop]
    """Pictures of the first views on the first grid: the training ones, then the held-out ones."""
    notes: list[str]


class NothingToLearnError(SightdbError):
    """No example of a class can be used."""


def prepare(examples: ClassExamples, boxed: bool, recipe: Recipe, each: Map = map) -> PreparedExamples:
    """Read a class's pictures, choose its components' shapes, and compute each example's views."""
    effort, rng, notes = EFFORTS[recipe.effort], examples.rng(recipe, 0), list[str]()
    max_pictures = effort.max_pictures if boxed else _MAX_UNBOXED
    groups = [examples.training, examples.held_out]
    fraction = min(1, max_pictures / sum(map(len, groups)), effort.max_objects / examples.objects)
    groups = [group[: int(np.ceil(fraction * len(group)))] for group in groups]
    read = _boxed(groups, recipe, each, notes) if boxed else _unboxed(groups, recipe, each, notes, rng)
    names = [name for group in read for name, _ in group]
    training, held_out = ([example for _, example in group] for group in read)
    if not training:
        training, held_out = held_out, []
    if not training:
        raise NothingToLearnError(f"it has no usable example; {notes[0]}")

    components = recipe.components or int(np.clip(len(training) // effort.objects_per_component, 1, 3))
    outlines = layout.outlines(np.array([example.box for example in training]), components)
    count = len(training) + len(held_out)
    grids = int(np.clip(effort.views_wanted // count, 1, min(_MAX_VIEWS, count + 1)))
    views = [
        [_views(group, outlines, rng, recipe, each) for _ in range(grids)] for group in (training, held_out)
    ]
    first_grid = views[0][0] + views[1][0]
    hint = f"too small in pictures of {recipe.max_pixels:,} pixels; raise --max-pixels"
    notes += [f"skipped {name}: it is {hint}" for name, fit in zip(names, first_grid, strict=True) if not fit]
    if not all(map(any, views[0])):
        raise NothingToLearnError(f"its objects are {hint}")
    usable = [(example, fit) for example, fit in zip(training + held_out, first_grid, strict=True) if fit]
    crops = [_crop(example, outlines[fit.outline]) for example, fit in usable[:_KEPT_CROPS]]
    training_views, held_out_views = ([[*filter(None, grid)] for grid in group] for group in views)
    return PreparedExamples(outlines, training_views, held_out_views, crops, notes)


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
        cuts, skipped = [], []
        for original in entry.boxes(picture.size):
            name = f"the box {original.round().astype(int).tolist()} in {entry.path}"
            box = original.clip(0, picture.size * 2) / picture.to_original
            sides = box[2:] - box[:2]
            if sides.max() >= _TINY_PX and sides.min() >= 1:
                cuts.append((name, crop_example(picture.pixels, box)))
            else:
                skipped.append(f"skipped {name}: it is too small or outside")
        return cuts, skipped

    read = [[*each(examples, pictures)] for pictures in groups]
    notes += [note for group in read for _, skipped in group for note in skipped]
    return [[example for named, _ in group for example in named] for group in read]


def _unboxed(
    groups: list[list[Labelled]], recipe: Recipe, each: Map, notes: list[str], rng: np.random.Generator
) -> list[list[Named]]:
    def pixels(entry: Labelled) -> Pixels | str:
        try:
            return read_picture(entry.path, min(recipe.max_pixels, UNBOXED_PIXELS)).pixels
        except UnreadableFileError as error:
            return f"skipped {error}"

    read = [[*each(pixels, pictures)] for pictures in groups]
    notes += [note for group in read for note in group if isinstance(note, str)]
    training, held_out = (
        {str(entry.path): image for entry, image in zip(*pair, strict=True) if not isinstance(image, str)}
        for pair in zip(groups, read, strict=True)
    )
    pictures = training | held_out
    boxes = bootstrap([*pictures.values()], len(training), rng)
    examples = [*zip(pictures, map(crop_example, pictures.values(), boxes), strict=True)]
    return [examples[: len(training)], examples[len(training) :]]


def _crop(example: Example, outline: Outline) -> Crop:
    cell_px = outline.cell_px(example.box)
    return as_crop(example.pixels, example.box, _KEPT_CONTEXT_CELLS * cell_px, _KEPT_CELL_PX / cell_px)
