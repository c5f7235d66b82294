"""Spreads the training of part models over workers, in batches of classes that are committed together."""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from sightdb.detect.recipe import Recipe
from sightdb.indexer.engines.dpm import full
from sightdb.indexer.engines.dpm.cache import open_cache
from sightdb.indexer.engines.dpm.held_out import calibrated, held_out_chunks, measure
from sightdb.indexer.engines.dpm.quick import learn_quickly
from sightdb.indexer.engines.dpm.trained_model import TrainedModel
from sightdb.indexer.engines.interface import Map, TrainedBatch
from sightdb.indexer.execution.executor import Threads, Workers, counted_map
from sightdb.indexer.training_runs.training_set import TrainingSet
from sightdb.results import Progress

_CLASSES_PER_BATCH = 100  # With full effort, each takes up to half a gigabyte of cache.
_PICTURES_PER_TASK = 32


def train(
    home: Path, training_sets: Sequence[TrainingSet], recipe: Recipe, workers: Workers, progress: Progress
) -> Iterator[TrainedBatch]:
    """Yield batches of trained classes. If there are several training sets, each has one class."""
    groups = [
        training_set._replace(classes=classes)
        for training_set in training_sets
        for classes in _batched(training_set.classes, _CLASSES_PER_BATCH)
    ]
    if recipe.effort == "quick" and len(training_sets) > 1:
        pictures = sum(len(training_set.training) for training_set in training_sets) / len(training_sets)
        tasks = _batched(groups, max(1, min(int(_PICTURES_PER_TASK / pictures), len(training_sets) // 8)))
        with counted_map(workers, len(tasks), progress) as each:
            yield from each(functools.partial(_one_by_one, recipe), tasks)
    elif recipe.effort == "quick" and sum(len(group.classes) for group in groups) == 1:
        with Threads(workers.number) as threads:  # Dask takes longer to start.
            yield _one_by_one(recipe, groups, threads.map)
    elif groups:
        with counted_map(workers, sum(_steps(group, recipe) for group in groups), progress) as each:
            for group in groups:
                yield from _together(home, group, recipe, each)


def _batched[Item](items: list[Item], size: int) -> list[list[Item]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def _steps(training_set: TrainingSet, recipe: Recipe) -> int:
    learning = full.steps(training_set) if recipe.effort == "full" else len(training_set.classes)
    return learning + len(held_out_chunks(training_set, training_set.classes, recipe))


def _together(home: Path, training_set: TrainingSet, recipe: Recipe, each: Map) -> Iterator[TrainedBatch]:
    """Train a set's classes. Checkpoints stay until the caller has committed the batch and asks for more."""
    if recipe.effort == "quick":
        learn = functools.partial(learn_quickly, boxed=training_set.boxed, recipe=recipe)
        yield _measured_batch([training_set], [*each(learn, training_set.classes)], recipe, each)
    else:
        labels = repr([examples.label for examples in training_set.classes]).encode()
        with open_cache(home, hashlib.sha256(training_set.digest(recipe) + labels).digest()) as cache:
            results = full.learn_fully(training_set, recipe, cache, each)
            yield _measured_batch([training_set], results, recipe, each)


def _one_by_one(recipe: Recipe, training_sets: Sequence[TrainingSet], each: Map = map) -> TrainedBatch:
    """Train sets of one class each with quick effort. `each` spreads a class's pictures over threads."""
    results = [learn_quickly(single.classes[0], single.boxed, recipe, each) for single in training_sets]
    return _measured_batch(training_sets, results, recipe, each)


def _measured_batch(
    training_sets: Sequence[TrainingSet], results: Sequence[TrainedModel | str], recipe: Recipe, each: Map
) -> TrainedBatch:
    """Calibrate and measure `results`, which has an entry for each class of each set in turn."""
    finals = iter(calibrated([result.final for result in results if not isinstance(result, str)]))
    batch, waiting = TrainedBatch([], {}, []), iter(results)
    for training_set in training_sets:
        learned = []
        for examples, result in zip(training_set.classes, waiting, strict=False):
            if isinstance(result, str):
                batch.failed[examples.name] = result
            else:
                learned.append((examples, result, next(finals).calibration))
                batch.notes.extend(result.notes)
        batch.models.extend(measure(training_set, learned, recipe, each))
    return batch
