"""Makes neural classes: from words by the thousand, and from pictures one by one."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from sightdb.detect.recipe import Recipe
from sightdb.indexer.engines.interface import TrainedBatch
from sightdb.indexer.engines.neural.engine import NeuralEngine
from sightdb.indexer.engines.neural.from_pictures import PictureTrainer
from sightdb.indexer.engines.neural.from_words import word_models
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.training_runs.held_out import new_model
from sightdb.indexer.training_runs.training_set import TrainingSet
from sightdb.results import Progress
from sightdb.store.catalog.depth import THOROUGH_BUDGET
from sightdb.store.catalog.registry import NO_NAMING, Checkpoint


def train(
    engine: NeuralEngine, sets: Sequence[TrainingSet], recipe: Recipe, workers: Workers, progress: Progress
) -> Iterator[TrainedBatch]:
    """Yield the classes that have only words in large batches, and then each of the others on its own."""
    done, total = 0, sum(len(training_set.classes) for training_set in sets)
    progress(done, total)
    trainer = PictureTrainer(engine, recipe)
    named = [training_set for training_set in sets if not training_set.training]
    for batch in itertools.chain(
        _from_words(engine.checkpoint, named, recipe, workers) if named else (),
        *(trainer.train(training_set) for training_set in sets if training_set.training),
    ):
        yield batch
        done += len(batch.models) + len(batch.failed)
        progress(done, total)


def _from_words(
    detector: Checkpoint, sets: Sequence[TrainingSet], recipe: Recipe, workers: Workers
) -> Iterator[TrainedBatch]:
    """Each training set has one class."""
    checkpoint = detector._replace(naming=detector.naming or NO_NAMING)
    pending = iter(sets)
    in_bulk = (recipe.budget or THOROUGH_BUDGET) < THOROUGH_BUDGET
    for batch in word_models(
        checkpoint, [training_set.classes[0] for training_set in sets], in_bulk, workers
    ):
        models = [
            new_model(
                training_set,
                training_set.classes[0],
                new.model,
                new.calibration,
                recipe,
                new.method,
                np.empty(0),
                [],
            )._replace(checkpoint=checkpoint, tag_role=new.tag_role, tag=new.tag)
            for new, training_set in zip(batch, pending, strict=False)
        ]
        yield TrainedBatch(models, {}, [])
