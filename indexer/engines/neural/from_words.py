"""Makes neural classes from words alone. Batches of them are embedded on any worker."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sightdb.detect.arrays import Records
from sightdb.detect.calibration import CALIBRATION
from sightdb.detect.neural import learning, vocabulary
from sightdb.detect.neural.classifiers import EVERYDAY, NAME, OTHER_NAME, PHRASE, SILENT, Classifiers
from sightdb.detect.neural.views import round_embeddings
from sightdb.detect.neural.weights import fitted
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.training_runs.training_set import ClassExamples
from sightdb.store.catalog.names import folded, has_everyday_word, without_id
from sightdb.store.catalog.registry import Checkpoint

NAMED_CALIBRATION = np.array((-3, 3.5, -3, 3.65), CALIBRATION)
"""The naming stage's scores are log odds already, and this leaves those from -6 to 2 within 0.2 of that."""
NAMED_METHOD = "the detector and the naming model"

_BATCH_SIZE = 500


class WordModel(NamedTuple):
    """The fields of `NewModel` that a class's words settle."""

    model: Classifiers
    checkpoint: Checkpoint
    calibration: Records
    method: str
    tag_role: str | None
    tag: str | None


def word_models(
    checkpoint: Checkpoint, classes: Sequence[ClassExamples], in_bulk: bool, workers: Workers
) -> Iterator[list[WordModel]]:
    """Yield a model for each class, in order and in batches. Names `in_bulk` are never taken for phrases."""
    batches = [classes[first : first + _BATCH_SIZE] for first in range(0, len(classes), _BATCH_SIZE)]
    embed = functools.partial(_embed, checkpoint, in_bulk)
    # Workers take seconds to start, and everyday names need no naming model.
    if sum(_entry_of(examples) is None for examples in classes) <= 2 * _BATCH_SIZE:
        yield from map(embed, batches)
        return
    yield embed(batches[0])  # It leaves the graphs in the cache for the workers.
    with workers.start(len(batches) - 1) as executor:
        yield from executor.map(embed, batches[1:])


def _embed(checkpoint: Checkpoint, in_bulk: bool, classes: Sequence[ClassExamples]) -> list[WordModel]:
    backbone = checkpoints.load(checkpoint)
    if not checkpoints.has_naming(checkpoint):
        models = Classifiers.of(backbone.classifiers([examples.words for examples in classes]))
        facts = checkpoint, learning.DEFAULT_CALIBRATION, learning.METHOD
        return [
            WordModel(model, *facts, None if examples.withheld else "kind", None)
            for model, examples in zip(_without_withheld(models, classes).singles(), classes, strict=True)
        ]
    entries, words = [*map(_entry_of, classes)], [*map(_distinct_words, classes)]
    models = Classifiers.of(backbone.classifiers(words))._replace(
        **_names(checkpoint, classes, entries, words, in_bulk)
    )
    return [
        WordModel(model, checkpoint, NAMED_CALIBRATION, NAMED_METHOD, *_tagging(examples, entry))
        for model, examples, entry in zip(models.singles(), classes, entries, strict=True)
    ]


def _without_withheld(models: Classifiers, classes: Sequence[ClassExamples]) -> Classifiers:
    """The detector alone cannot be kept off people, so a name that is withheld at all never fires."""
    table = models.table.copy()
    table["bias"][[bool(examples.withheld) for examples in classes]] = -1000
    return models._replace(table=table)


def _names(
    checkpoint: Checkpoint,
    classes: Sequence[ClassExamples],
    entries: Sequence[int | None],
    words: Sequence[Sequence[str]],
    in_bulk: bool,
) -> dict[str, Any]:
    """Return the `names` and `texts` of `Classifiers`."""
    assert checkpoint.naming
    names, texts = (
        np.zeros(len(classes), NAME),
        np.zeros((len(classes), checkpoint.naming.dimensions), np.int8),
    )
    for name, examples, entry in zip(names, classes, entries, strict=True):
        name["mode"] = SILENT if examples.withheld == "never" else OTHER_NAME if entry is None else EVERYDAY
        name["avoids_people"] = examples.withheld == "not on people"
        if entry is not None:
            name["first"], name["end"] = entry, vocabulary.entries()[entry].end
    if len(others := np.flatnonzero(names["mode"] == OTHER_NAME)):
        model = checkpoints.load_image_text(checkpoint.naming)
        embeddings = learning.synonym_means(model.embed_names, [words[index] for index in others.tolist()])
        texts[others], names["scale"][others] = rounded = round_embeddings(embeddings)
        features = checkpoints.load_reference(checkpoint.naming).name_features(*rounded)
        names["prior"][others] = fitted().names.priors(features)
    for name, examples in zip(names, classes, strict=True):
        if name["mode"] == OTHER_NAME and not in_bulk and _is_phrase(examples):
            name["mode"], name["prior"] = PHRASE, fitted().phrases.prior(examples.words[0])
    return {"names": names, "texts": texts}


def _is_phrase(examples: ClassExamples) -> bool:
    """Return whether a class describes something everyday, like "red car", and names no entity."""
    return " " in examples.words[0] and has_everyday_word(examples.words[0]) and not examples.mid


def _says_its_name(examples: ClassExamples) -> bool:
    """Return whether the first of a class's words is its name, which a homonym follows with its parent's."""
    name = folded(without_id(examples.name))
    return examples.words[0] == name or examples.words[0].startswith(f"{name}, ")


def _distinct_words(examples: ClassExamples) -> Sequence[str]:
    """An entity's aliases are often ambiguous, and each costs as much to embed as its name."""
    return examples.words[:1] if _says_its_name(examples) and examples.mid else examples.words


def _entry_of(examples: ClassExamples) -> int | None:
    """Return the entry of the everyday vocabulary that a class's words stand for, if there is one."""
    if _says_its_name(examples) and examples.mid:
        return vocabulary.find(without_id(examples.name), examples.mid)
    entry, *others = {*map(vocabulary.find, examples.words)}
    return None if others else entry


def _tagging(examples: ClassExamples, index: int | None) -> tuple[str | None, str | None]:
    """Return a class's role among tags, and its tag."""
    if index is None:
        return "finer", without_id(examples.name)
    return vocabulary.tag_role(index), vocabulary.entries()[index].name
