"""`--effort full`: rounds of one mining sweep for all classes, and a latent SVM for each.

Every task leaves its result in the cache and does nothing if that is there, which is how a run resumes.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np

from sightdb.detect.arrays import Array
from sightdb.detect.dpm.clutter import clutter
from sightdb.detect.dpm.model import Component, Models
from sightdb.detect.dpm.training import svm
from sightdb.detect.dpm.training.latent import align
from sightdb.detect.dpm.training.mining import GroundTruth, hardest, mine
from sightdb.detect.dpm.training.patches import Patches
from sightdb.detect.dpm.training.quick import initial_model
from sightdb.detect.metrics import CROWD
from sightdb.detect.recipe import Recipe
from sightdb.errors import UnreadableFileError
from sightdb.indexer.datasets.labelled import Labelled
from sightdb.indexer.engines.dpm.cache import Cache
from sightdb.indexer.engines.dpm.examples import NothingToLearnError, PreparedExamples, prepare
from sightdb.indexer.engines.dpm.trained_model import TrainedModel, finished, learned
from sightdb.indexer.engines.interface import Map
from sightdb.indexer.media.pictures import read_picture
from sightdb.indexer.training_runs.training_set import ClassExamples, TrainingSet
from sightdb.store.catalog.names import folded

_PICTURES = (16, 16, 16, 20, 32, 60, 120, 330, 900)
"""Mined in each round that aligns the positives again. A model changes most at first."""
_FEWEST_ROUNDS = 6
_MOST_PICTURES, _LAST_PICTURES = 8000, 300
_FIRST_CLUTTER = 100  # Seeds past those of the pictures that calibrate.
_NEGATIVES, _NEGATIVES_AN_EXAMPLE = 3000, 3
"""For each component, so many are taken from a sweep, and so many kept after it."""


class Round(NamedTuple):
    number: int
    chunks: list[list[Labelled | int]]
    """Pictures to mine. A number is a seed of synthetic clutter."""
    aligns: Literal["one grid", "all grids", "held out", "nothing"]
    """Which positives are new in it. The held-out ones join the rest, and the others replace them."""


def rounds(course: TrainingSet) -> list[Round]:
    """New positives open new ways to be wrong, so a round that only mines follows the last of each kind."""
    count = max(_FEWEST_ROUNDS, int(np.searchsorted(np.cumsum(_PICTURES), len(course.training))) + 1)
    sizes = _PICTURES[:count]
    endless = itertools.cycle(course.training)  # A small dataset is gone through again.
    rest = int(np.clip(len(course.training) - sum(sizes), _LAST_PICTURES, _MOST_PICTURES))

    def next_pictures(size: int) -> list[Labelled]:
        return [*itertools.islice(endless, min(size, len(course.training)))]

    sweeps: list[tuple[list[Labelled], Any]] = [(next_pictures(size), "one grid") for size in sizes[:-1]]
    sweeps += [(next_pictures(sizes[-1]), "all grids"), (next_pictures(rest), "nothing")]
    if course.held_out:
        sweeps += [(course.held_out[:_MOST_PICTURES], "held out"), (next_pictures(_LAST_PICTURES), "nothing")]
    most, planned = int(np.clip(1000 // len(course.classes), 4, 50)), []
    for number, (real, aligns) in enumerate(sweeps):
        pictures: list[Labelled | int] = [*real, _FIRST_CLUTTER + 2 * number, _FIRST_CLUTTER + 2 * number + 1]
        pieces = 2 * -(-len(pictures) // (2 * most))
        planned.append(Round(number, [pictures[first::pieces] for first in range(pieces)], aligns))
    return planned


def steps(course: TrainingSet) -> int:
    """How many items `learn_fully` gives to `each`."""
    return 2 * len(course.classes) + sum(len(course.classes) + len(own.chunks) for own in rounds(course))


def learn_fully(course: TrainingSet, recipe: Recipe, cache: Cache, each: Map) -> list[TrainedModel | str]:
    """For each subject the result, or why there is none."""
    # The largest classes go first, so that the workers finish together.
    subjects = dict(sorted(enumerate(course.classes), key=lambda item: -item[1].objects))
    prepared = each(functools.partial(_prepare, cache, course.boxed, recipe), [*subjects.items()])
    results: dict[int, TrainedModel | str] = {
        key: cause for key, cause in zip(subjects, prepared, strict=True) if cause
    }
    labels = {key: own.label for key, own in subjects.items() if key not in results}
    planned = rounds(course)
    for own in planned if labels else ():
        bare = own._replace(chunks=[[] for _ in own.chunks])
        [*each(functools.partial(_mine, cache, bare, labels, course.boxed, recipe), [*enumerate(own.chunks)])]
        [*each(functools.partial(_fit, cache, bare, recipe), [*labels])]
    results |= zip(
        labels, each(functools.partial(_finish, cache, planned[-1].number + 1), [*labels]), strict=True
    )
    return [results[key] for key in range(len(subjects))]


def _prepare(cache: Cache, boxed: bool, recipe: Recipe, item: tuple[int, ClassExamples]) -> str | None:
    key, subject = item
    if not cache.has(f"model-0-{key}"):
        try:
            material = prepare(subject, boxed, recipe)
        except NothingToLearnError as error:
            return str(error)
        for grid, views in enumerate(zip(material.training, material.held_out, strict=True)):
            cache.put(f"views-{key}-{grid}", views)
        cache.put(f"material-{key}", material._replace(training=[[] for _ in material.training], held_out=[]))
        model = initial_model(material.outlines, material.training[0], recipe.parts, recipe.root)[0]
        none = [*map(Patches.none, model)]
        cache.put(f"patches-0-{key}", svm.SvmState(model, none, none, np.ones(len(model)) / len(model)))
        cache.put(f"model-0-{key}", model)
    return None


def _mine(
    cache: Cache,
    own: Round,
    labels: dict[int, str],
    boxed: bool,
    recipe: Recipe,
    item: tuple[int, list[Labelled | int]],
) -> None:
    number, chunk = item
    if not cache.has(f"swept-{own.number}-{number}"):
        models = [cache.get(f"model-{own.number}-{key}") for key in labels]
        pictures = _with_truths(chunk, [*labels.values()], boxed, recipe)
        found = mine(models, pictures, 3 * _NEGATIVES // len(own.chunks), own.number)
        for key, patches in zip(labels, found, strict=True):
            cache.put(f"mined-{own.number}-{key}-{number}", patches)
        cache.put(f"swept-{own.number}-{number}", None)


def _with_truths(
    chunk: Sequence[Labelled | int], labels: list[str], boxed: bool, recipe: Recipe
) -> Iterator[tuple[Array, GroundTruth]]:
    """With no boxes, all of a picture is left alone by its own class, as a crowd is."""
    indices = {label: index for index, label in enumerate(labels)}
    for entry in chunk:
        if isinstance(entry, int):
            yield clutter(entry), (np.empty(0), np.empty((0, 4)), np.empty(0))
            continue
        with suppress(UnreadableFileError):  # Reported with the examples, if it has any.
            picture = read_picture(entry.path, recipe.max_pixels)
            owners = np.array([indices.get(folded(name), -1) for name in entry.names])
            kinds = entry.kinds if boxed else np.full(len(owners), CROWD)
            yield picture.pixels, (owners, entry.boxes(picture.size) / picture.to_original, kinds)


def _fit(cache: Cache, own: Round, recipe: Recipe, key: int) -> None:
    if not cache.has(f"model-{own.number + 1}-{key}"):
        start: svm.SvmState = cache.get(f"patches-{own.number}-{key}")
        if own.aligns == "held out":
            cache.put(f"trial-{key}", _finished(cache, key, start.model, held_out=False)[0])
        positives, grids = _positives(cache, key, own, start)
        most = [_NEGATIVES + _NEGATIVES_AN_EXAMPLE * len(group.cells) // grids for group in positives]
        mined = (cache.get(f"mined-{own.number}-{key}-{number}") for number in range(len(own.chunks)))
        new = map(hardest, map(Patches.join, zip(*mined, strict=True)), most)
        start = start._replace(
            positives=positives, negatives=[*map(Patches.join, zip(start.negatives, new, strict=True))]
        )
        fitted = svm.fit(start, grids, own.number, recipe.seed)
        cache.put(
            f"patches-{own.number + 1}-{key}",
            fitted._replace(negatives=[*map(hardest, fitted.negatives, most)]),
        )
        cache.put(f"model-{own.number + 1}-{key}", fitted.model)
    cache.drop(f"patches-{own.number}-{key}")
    cache.drop(f"mined-{own.number}-{key}-*")


def _positives(cache: Cache, key: int, own: Round, start: svm.SvmState) -> tuple[list[Patches], int]:
    """By component, and on how many grids they are."""
    count = len(cache.get(f"material-{key}").training)
    if own.aligns == "nothing":
        return start.positives, count
    grids = [own.number % count] if own.aligns == "one grid" else range(count)
    held_out = own.aligns == "held out"
    views = (view for grid in grids for view in cache.get(f"views-{key}-{grid}")[held_out])
    new = [
        aligned.patches
        for aligned in align(start.model, views, svm.may_switch_components(own.number)).components
    ]
    return [*map(Patches.join, zip(start.positives, new, strict=True))] if held_out else new, len(grids)


def _finished(cache: Cache, key: int, model: list[Component], held_out: bool) -> tuple[Models, Array]:
    alignment = align(model, itertools.chain(*cache.get(f"views-{key}-0")[: 1 + held_out]), free=True)
    return finished(model, alignment.components, 1), alignment.scores


def _finish(cache: Cache, last: int, key: int) -> TrainedModel:
    material: PreparedExamples = cache.get(f"material-{key}")
    trial = cache.get(f"trial-{key}") if cache.has(f"trial-{key}") else None
    return learned(trial, *_finished(cache, key, cache.get(f"model-{last}-{key}"), held_out=True), material)
