"""Gives the naming stage to classes that were made from words before there was one."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from sqlalchemy import Connection

from sightdb.detect.neural.classifiers import Classifiers
from sightdb.detect.recipe import PRIOR, Recipe
from sightdb.errors import SightdbError
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.engines.neural.from_words import word_models
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.training_runs.requests import default_words
from sightdb.indexer.training_runs.training_set import ClassExamples
from sightdb.results import Progress
from sightdb.store.catalog import registry
from sightdb.store.catalog.registry import Checkpoint, NewModel
from sightdb.store.catalog.renewal import drop_unused_windows, keep_as_they_are
from sightdb.store.catalog.stored import stored_models
from sightdb.store.catalog.withholding import withheld
from sightdb.store.postgres.database import Database

log = logging.getLogger(__name__)

_BATCH_SIZE = 5000
_SAME_WORDS_COSINE = 0.98


def renew_classes(
    database: Database, outdated: Mapping[int, str | None], workers: Workers, progress: Progress
) -> None:
    """Register a new version of each of the `outdated_classes`. Its rows stay until a sweep scores that."""
    try:
        naming = checkpoints.identify_naming(Recipe().naming)
    except SightdbError as error:
        log.warning("Classes from names stay as they are until the naming model can be had: %s", error)
        return
    log.warning(
        "Classes from names that gain the naming stage: %d. This sweep must read their files again, "
        "and each file keeps its rows until then.",
        len(outdated),
    )
    class_ids, bulk_names = [*outdated], {*outdated.values()}
    for first in range(0, len(class_ids), _BATCH_SIZE):
        progress(first, len(class_ids))
        batch = class_ids[first : first + _BATCH_SIZE]
        with database.transaction() as connection:
            models = [*stored_models(connection, batch, examples=False)]
        alike = defaultdict[tuple[Checkpoint, bool], list[NewModel]](list)
        for old in models:
            assert old.checkpoint
            alike[old.checkpoint._replace(naming=naming), old.name in bulk_names].append(old)
        for (checkpoint, in_bulk), group in alike.items():
            _renew(database, checkpoint, group, in_bulk, workers)
    with database.transaction() as connection:
        drop_unused_windows(connection)


def _renew(
    database: Database, checkpoint: Checkpoint, models: list[NewModel], in_bulk: bool, workers: Workers
) -> None:
    with database.transaction() as connection:
        classes = _requests(connection, models, in_bulk)
    known = _were_made_from(checkpoint, models, classes)
    pending = iter([old for old, is_known in zip(models, known, strict=True) if is_known])
    recovered = [examples for examples, is_known in zip(classes, known, strict=True) if is_known]
    for batch in word_models(checkpoint, recovered, in_bulk, workers):
        renewed = [
            old._replace(**new._asdict(), prior=PRIOR, evaluations=(), recall=None).with_prior(old.prior)
            for new, old in zip(batch, pending, strict=False)
        ]
        with database.transaction() as connection:
            registry.register(connection, renewed, replace=True)
    if names := [old.name for old, is_known in zip(models, known, strict=True) if not is_known]:
        with database.transaction() as connection:
            keep_as_they_are(connection, names)
        log.warning(
            "%d classes, such as %r, were refined or made from other words than their names, and stay as "
            "they are. `sightdb class add NAME --words TEXT --replace` gives one the naming stage.",
            len(names),
            names[0],
        )


def _requests(connection: Connection, models: Sequence[NewModel], in_bulk: bool) -> list[ClassExamples]:
    """Return the words that each class would get today. Those of a bulk vocabulary may be withheld."""
    named = [(old.name, old.mid) for old in models]
    return [
        ClassExamples(old.name, old.mid, "", [], [], words, outcome if in_bulk else None)
        for old, words, outcome in zip(
            models, default_words(connection, named), withheld(connection, named), strict=True
        )
    ]


def _were_made_from(
    checkpoint: Checkpoint, models: Sequence[NewModel], classes: Sequence[ClassExamples]
) -> list[bool]:
    """Words were not stored. So compare the weights with those of the name, alone and with its aliases."""
    backbone = checkpoints.load(checkpoint)
    stored = np.array([Classifiers.from_buffers(*old.model).in_floats().weights for old in models])
    stored /= np.linalg.norm(stored, axis=1, keepdims=True)
    is_same = np.zeros(len(models), bool)
    for count in (1, None):
        left = np.flatnonzero(~is_same)
        guesses = backbone.classifiers([classes[index].words[:count] for index in left.tolist()])
        is_same[left] = [
            guess.weights @ weights > _SAME_WORDS_COSINE
            for guess, weights in zip(guesses, stored[left], strict=True)
        ]
    return [bool(same) and not old.refined_from for same, old in zip(is_same, models, strict=True)]
