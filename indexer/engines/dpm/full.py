"""Implements `--effort full`: rounds of hard-negative mining for all classes, and a latent SVM for each.

Every task leaves its result in the cache and does nothing if that is there, which is how a run resumes.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np

from sightdb.detect.arrays import Floats, Pixels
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
from sightdb.indexer.engines.dpm.trained_model import TrainedModel, finalise, with_ranked_crops
from sightdb.indexer.engines.interface import Map
from sightdb.indexer.media.pictures import read_picture
from sightdb.indexer.training_runs.training_set import ClassExamples, TrainingSet
from sightdb.store.catalog.names import folded

_PICTURES = (16, 16, 16, 20, 32, 60, 120, 330, 900)
"""How many pictures are mined in each round that realigns the positives. A model changes most at first."""
_MIN_ROUNDS = 6
_MAX_PICTURES, _LAST_PICTURES = 8000, 300
_FIRST_CLUTTER = 100  # Seeds past those of the pictures that calibrate.
_NEGATIVES, _NEGATIVES_PER_EXAMPLE = 3000, 3
"""For each component, so many are taken from a sweep, and so many kept after it."""


class Round(NamedTuple):
    """One pass of mining and fitting."""

    number: int
    chunks: list[list[Labelled | int]]
    """Pictures to mine. A number is a seed of synthetic clutter."""
    aligns: Literal["one grid", "all grids", "held out", "nothing"]
    """Which positives are new in it. The held-out ones join the rest, and the others replace them."""


def rounds(training_set: TrainingSet) -> list[Round]:
    """Plan the rounds. New positives bring new false alarms, so a round that only mines follows them."""
    count = max(_MIN_ROUNDS, int(np.searchsorted(np.cumsum(_PICTURES), len(training_set.training))) + 1)
    sizes = _PICTURES[:count]
    endless = itertools.cycle(training_set.training)  # A small dataset is gone through again.
    rest = int(np.clip(len(training_set.training) - sum(sizes), _LAST_PICTURES, _MAX_PICTURES))

    def next_pictures(size: int) -> list[Labelled]:
        return [*itertools.islice(endless, min(size, len(training_set.training)))]

    sweeps: list[tuple[list[Labelled], Any]] = [(next_pictures(size), "one grid") for size in sizes[:-1]]
    sweeps += [(next_pictures(sizes[-1]), "all grids"), (next_pictures(rest), "nothing")]
    if training_set.held_out:
        sweeps.append((training_set.held_out[:_MAX_PICTURES], "held out"))
        sweeps.append((next_pictures(_LAST_PICTURES), "nothing"))
    most, planned = int(np.clip(1000 // len(training_set.classes), 4, 50)), []
    for number, (real, aligns) in enumerate(sweeps):
        pictures: list[Labelled | int] = [*real, _FIRST_CLUTTER + 2 * number, _FIRST_CLUTTER + 2 * number + 1]
        chunks = 2 * -(-len(pictures) // (2 * most))
        planned.append(Round(number, [pictures[first::chunks] for first in range(chunks)], aligns))
    return planned


def steps(training_set: TrainingSet) -> int:
    """Return how many items `learn_fully` gives to `each`."""
    classes = len(training_set.classes)
    return 2 * classes + sum(classes + len(round_.chunks) for round_ in rounds(training_set))


def learn_fully(
    training_set: TrainingSet, recipe: Recipe, cache: Cache, each: Map
) -> list[TrainedModel | str]:
    """Return each class's trained model, or the reason why it has none."""
    # The largest classes go first, so that the workers finish together.
    classes = dict(sorted(enumerate(training_set.classes), key=lambda item: -item[1].objects))
    causes = each(functools.partial(_prepare, cache, training_set.boxed, recipe), [*classes.items()])
    results: dict[int, TrainedModel | str] = {
        key: cause for key, cause in zip(classes, causes, strict=True) if cause
    }
    labels = {key: examples.label for key, examples in classes.items() if key not in results}
    planned = rounds(training_set)
    for round_ in planned if labels else ():
        bare = round_._replace(chunks=[[] for _ in round_.chunks])  # A task needs only its own pictures.
        mine_chunk = functools.partial(_mine, cache, bare, labels, training_set.boxed, recipe)
        list(each(mine_chunk, [*enumerate(round_.chunks)]))
        list(each(functools.partial(_fit, cache, bare, recipe), [*labels]))
    finish = functools.partial(_result, cache, planned[-1].number + 1)
    results |= zip(labels, each(finish, [*labels]), strict=True)
    return [results[key] for key in range(len(classes))]


def _prepare(cache: Cache, boxed: bool, recipe: Recipe, item: tuple[int, ClassExamples]) -> str | None:
    key, examples = item
    if not cache.has(f"model-0-{key}"):
        try:
            prepared = prepare(examples, boxed, recipe)
        except NothingToLearnError as error:
            return str(error)
        for grid, views in enumerate(zip(prepared.training, prepared.held_out, strict=True)):
            cache.put(f"views-{key}-{grid}", views)
        cache.put(f"prepared-{key}", prepared._replace(training=[[] for _ in prepared.training], held_out=[]))
        model = initial_model(prepared.outlines, prepared.training[0], recipe.parts, recipe.root)[0]
        none = [*map(Patches.none, model)]
        cache.put(f"patches-0-{key}", svm.SvmState(model, none, none, np.ones(len(model)) / len(model)))
        cache.put(f"model-0-{key}", model)
    return None


def _mine(
    cache: Cache,
    round_: Round,
    labels: dict[int, str],
    boxed: bool,
    recipe: Recipe,
    item: tuple[int, list[Labelled | int]],
) -> None:
    number, chunk = item
    if not cache.has(f"swept-{round_.number}-{number}"):
        models = [cache.get(f"model-{round_.number}-{key}") for key in labels]
        pictures = _with_truths(chunk, [*labels.values()], boxed, recipe)
        found = mine(models, pictures, 3 * _NEGATIVES // len(round_.chunks), round_.number)
        for key, patches in zip(labels, found, strict=True):
            cache.put(f"mined-{round_.number}-{key}-{number}", patches)
        cache.put(f"swept-{round_.number}-{number}", None)


def _with_truths(
    chunk: Sequence[Labelled | int], labels: list[str], boxed: bool, recipe: Recipe
) -> Iterator[tuple[Pixels, GroundTruth]]:
    """Yield pictures with their true boxes. One without boxes counts as a crowd of its class."""
    indices = {label: index for index, label in enumerate(labels)}
    for entry in chunk:
        if isinstance(entry, int):
            yield clutter(entry), (np.empty(0, int), np.empty((0, 4)), np.empty(0, int))
            continue
        with suppress(UnreadableFileError):  # Reported with the examples, if it has any.
            picture = read_picture(entry.path, recipe.max_pixels)
            owners = np.array([indices.get(folded(name), -1) for name in entry.names])
            kinds = entry.kinds if boxed else np.full(len(owners), CROWD)
            yield picture.pixels, (owners, entry.boxes(picture.size) / picture.to_original, kinds)


def _fit(cache: Cache, round_: Round, recipe: Recipe, key: int) -> None:
    if not cache.has(f"model-{round_.number + 1}-{key}"):
        start: svm.SvmState = cache.get(f"patches-{round_.number}-{key}")
        if round_.aligns == "held out":
            cache.put(f"trial-{key}", _finalise(cache, key, start.model, held_out=False)[0])
        positives, grids = _positives(cache, key, round_, start)
        most = [_NEGATIVES + _NEGATIVES_PER_EXAMPLE * len(group.cells) // grids for group in positives]
        mined = (cache.get(f"mined-{round_.number}-{key}-{number}") for number in range(len(round_.chunks)))
        new = map(hardest, map(Patches.join, zip(*mined, strict=True)), most)
        negatives = [*map(Patches.join, zip(start.negatives, new, strict=True))]
        start = start._replace(positives=positives, negatives=negatives)
        fitted = svm.fit(start, grids, round_.number, recipe.seed)
        fitted = fitted._replace(negatives=[*map(hardest, fitted.negatives, most)])
        cache.put(f"patches-{round_.number + 1}-{key}", fitted)
        cache.put(f"model-{round_.number + 1}-{key}", fitted.model)
    cache.drop(f"patches-{round_.number}-{key}")
    cache.drop(f"mined-{round_.number}-{key}-*")


def _positives(cache: Cache, key: int, round_: Round, start: svm.SvmState) -> tuple[list[Patches], int]:
    """Return each component's positive patches, and the number of grids that they are on."""
    count = len(cache.get(f"prepared-{key}").training)
    if round_.aligns == "nothing":
        return start.positives, count
    grids = [round_.number % count] if round_.aligns == "one grid" else range(count)
    held_out = round_.aligns == "held out"
    views = (view for grid in grids for view in cache.get(f"views-{key}-{grid}")[held_out])
    alignment = align(start.model, views, svm.may_switch_components(round_.number))
    new = [aligned.patches for aligned in alignment.components]
    return [*map(Patches.join, zip(start.positives, new, strict=True))] if held_out else new, len(grids)


def _finalise(cache: Cache, key: int, model: list[Component], held_out: bool) -> tuple[Models, Floats]:
    alignment = align(model, itertools.chain(*cache.get(f"views-{key}-0")[: 1 + held_out]), free=True)
    return finalise(model, alignment.components, 1), alignment.scores


def _result(cache: Cache, last: int, key: int) -> TrainedModel:
    prepared: PreparedExamples = cache.get(f"prepared-{key}")
    trial = cache.get(f"trial-{key}") if cache.has(f"trial-{key}") else None
    final, scores = _finalise(cache, key, cache.get(f"model-{last}-{key}"), held_out=True)
    return with_ranked_crops(trial, final, scores, prepared)
