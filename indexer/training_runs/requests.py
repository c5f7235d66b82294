"""Turns what the user asked for, a dataset or a list of new classes, into training sets."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Connection

from sightdb.detect.neural import vocabulary
from sightdb.detect.recipe import Recipe
from sightdb.engine_registry import AUTO
from sightdb.errors import SightdbError
from sightdb.indexer.datasets import Dataset
from sightdb.indexer.engines import engine_class
from sightdb.indexer.training_runs.links import link_by_name, resolve_entity
from sightdb.indexer.training_runs.sources import Sources, known_label
from sightdb.indexer.training_runs.training_set import (
    ClassExamples,
    TrainingSet,
    labels_in,
    make_training_set,
)
from sightdb.requests import NewClass
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import entities, registry
from sightdb.store.catalog.names import as_mid, checked, folded, singulars, without_id
from sightdb.store.catalog.withholding import withheld
from sightdb.text import as_text

_MAX_PROMPTS, _LONGEST_NAME = 8, 150


def has_pictures(new: NewClass) -> bool:
    """Return whether a request names example pictures."""
    return bool(new.images or new.annotations)


def for_dataset(
    connection: Connection, path: Path, dataset: Dataset, classes: Sequence[str] | None, recipe: Recipe
) -> TrainingSet:
    """Return a set with a class for each label, or each one named. A MID takes its entity's name."""
    spellings = labels_in(dataset.pictures)
    mids = {label: mid for label in spellings if (mid := as_mid(label))}
    known = entities.names_of(connection, [*mids.values()])
    names = {label: known.get(mids.get(label, ""), name) for label, name in spellings.items()}
    names = {label: checked(name, "class") for label, name in names.items()}
    linked = link_by_name(connection, [name for label, name in names.items() if label not in mids])
    mids |= {folded(name): mid for name, mid in linked.items()}
    unique = _unique_names(connection, [(name, mids.get(label)) for label, name in names.items()])
    names = dict(zip(names, unique, strict=True))
    if classes is not None:
        by_name = {folded(name): label for label, name in names.items()} | {label: label for label in names}
        labels = [by_name[known_label(name, path, [*by_name])] for name in classes]
        names = {label: names[label] for label in labels}
    if not names:
        raise SightdbError(f"there is nothing to train in the split {dataset.split!r} of {path}")
    wanted = [(name, mids.get(label), label) for label, name in names.items()]
    return make_training_set(as_text(path.resolve()), dataset, wanted, recipe)


def for_classes(
    connection: Connection, classes: Sequence[NewClass], recipe: Recipe, bulk: bool, withhold: bool = False
) -> list[TrainingSet]:
    """Return a training set for each class. Requests with the same name and MID are one class.

    With `withhold`, those that have only words are kept from labelling people in ways that could harm them.
    """
    mids = [new.mid and resolve_entity(connection, new.mid) for new in classes]
    nameless = [mid for new, mid in zip(classes, mids, strict=True) if mid and not new.name]
    known = entities.names_of(connection, nameless)
    merged = defaultdict[tuple[str, str | None], list[NewClass]](list)
    for new, mid in zip(classes, mids, strict=True):
        name = checked(new.name or known.get(mid or "") or mid or "", "class")
        merged[folded(name), mid].append(replace(new, name=name, mid=mid))
    wanted = [(entries[0].name, entries[0].mid) for entries in merged.values()]
    linked = link_by_name(connection, [name for name, mid in wanted if not mid])
    sources = Sources(recipe)
    takes_words = recipe.engine == AUTO or engine_class(recipe.engine).learns_from_words
    names, training_sets = _unique_names(connection, wanted) if bulk else [wanted[0][0]], []
    wanted = [(name, mid or linked.get(name)) for name, mid in wanted]
    defaults = default_words(connection, wanted)
    outcomes = withheld(connection, wanted) if withhold else [None] * len(wanted)
    requests = zip(names, merged.values(), wanted, defaults, outcomes, strict=True)
    for name, entries, (_, mid), default, outcome in requests:
        first, words = entries[0], [text for new in entries for text in new.words]
        if takes_words and not any(map(has_pictures, entries)):
            if as_mid(first.name) and not words:
                raise SightdbError(f"no loaded entity gives {first.name} a name; see `sightdb entities load`")
            prompts = [*dict.fromkeys(map(folded, words))] or default
            examples = ClassExamples(name, mid, folded(first.name), [], [], prompts, outcome)
            training_sets.append(TrainingSet("words", "all", False, [], [], [examples]))
            continue
        if words and not takes_words:
            raise SightdbError(f"words for {name!r} need --engine neural")
        source = as_text(Path(first.annotations or first.images or "").resolve())
        dataset = sources.pictures_of(entries)
        training_set = make_training_set(source, dataset, [(name, mid, folded(first.name))], recipe)
        with_words, is_complete = (
            training_set.classes[0]._replace(words=words),
            not any(new.box for new in entries),
        )
        training_sets.append(training_set._replace(classes=[with_words], is_complete=is_complete))
    return training_sets


def default_words(connection: Connection, classes: Sequence[tuple[str, str | None]]) -> list[list[str]]:
    """Return the folded words of each class, given as a name and a MID: the name and any aliases."""
    mids = [mid for _, mid in classes if mid]
    aliases, homonyms = entities.aliases_of(connection, mids), entities.homonyms(connection, mids)
    words = (
        _prompts(without_id(name), aliases.get(mid or "", []), homonyms.get(mid or ""))
        for name, mid in classes
    )
    return [[*dict.fromkeys(map(folded, prompts))] for prompts in words]


def _unique_names(connection: Connection, classes: Sequence[tuple[str, str | None]]) -> list[str]:
    """Append the MID to each name that another entity's class has, here or in the store."""
    counts = Counter(folded(name) for name, _ in classes)
    stored = catalog.existing(connection, [name for name, mid in classes if mid])
    names = []
    for name, mid in classes:
        is_shared = counts[folded(name)] > 1 or stored.get(name) not in (None, mid)
        names.append(f"{name} ({mid})" if mid and is_shared else name)
    return names


def for_entities(connection: Connection, mids: Sequence[str], digest: str) -> list[NewClass]:
    """Return a request for each entity that has no class of the checkpoint with that digest yet.

    One of each set of namesakes gets the bare name, whichever of them are done. The others get the MID added,
    as does a name that a class has, and if another checkpoint's has that too, this one's digest.
    """
    names = {
        mid: " ".join(name.split())[:_LONGEST_NAME]
        for mid, name in sorted(entities.names_of(connection, mids).items())
        if name.strip()
    }
    homonyms, owners = entities.homonyms(connection, mids), dict[str, str]()
    for mid in sorted(names, key=lambda mid: _claim_to_name(names[mid], mid, mid in homonyms)):
        if not _hides_everyday_word(names[mid], mid):
            owners.setdefault(folded(names[mid]), mid)
    done = registry.linked_mids(connection, digest)
    names = {mid: name for mid, name in names.items() if mid not in done}
    with_mids = [f"{name} ({mid})" for mid, name in names.items()]
    taken = catalog.existing(connection, [*names.values(), *with_mids])
    classes = []
    for mid, name in names.items():
        unique = name if owners.get(folded(name)) == mid and name not in taken else f"{name} ({mid})"
        if f"{name} ({mid})" in taken:
            unique = f"{name} ({mid}, {digest[:6]})"
        classes.append(NewClass(unique, mid=mid))
    return classes


def _claim_to_name(name: str, mid: str, is_homonym: bool) -> tuple[bool, ...]:
    """Return a key that sorts namesakes: the everyday sense, then Freebase's, then WordNet's plain one."""
    entry = vocabulary.find(name, mid)
    is_everyday_word = entry is not None and entry == vocabulary.find(name)
    return not is_everyday_word, entry is None, mid.startswith(vocabulary.WORDNET_PREFIX), is_homonym


def _hides_everyday_word(name: str, mid: str) -> bool:
    """Return whether a WordNet noun, like Rosa "Parks" or the sound "phone", would take a common search."""
    if not mid.startswith(vocabulary.WORDNET_PREFIX) or vocabulary.find(name, mid) is not None:
        return False
    return any(vocabulary.find(word) is not None for word in (name, *singulars(name)))


def _prompts(name: str, aliases: Sequence[str], homonym: tuple[str, str] | None) -> list[str]:
    """Return the words for a class. A homonym's own name means something else, so its parent is added."""
    if homonym and folded(homonym[0]) == folded(name):
        name = ", ".join(homonym)
    return [name, *aliases][:_MAX_PROMPTS]
