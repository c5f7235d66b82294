"""Reads the nouns of WordNet 3.0 as entities. The manual page wndb(5) describes its files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sightdb.detect.neural.vocabulary import WORDNET_PREFIX
from sightdb.errors import UnreadableFileError
from sightdb.indexer.formats import tables
from sightdb.results import Progress
from sightdb.store.catalog import entities
from sightdb.store.catalog.entities import HOMONYM, Fact
from sightdb.store.postgres.database import Database

_DATA, _INDEX = "data.noun", "index.noun"
_VERSION = re.compile(r"WordNet (\d\S*) Copyright")
_SYNSETS_AT_ONCE = 8000
_FILE_NAMES = """Tops act animal artifact attribute body cognition communication event feeling food group
    location motive object person phenomenon plant possession process quantity relation shape state substance
    time"""
_TYPES = dict(enumerate(_FILE_NAMES.split(), start=3))
"""The lexicographer files of nouns, by number."""
_VISIBLE = {"animal", "artifact", "body", "food", "object", "plant", "substance"}
_HYPERNYM, _INSTANCE_OF, _DOMAINS = "@", "@i", {";u": "usage", ";c": "topic"}


class Synset(NamedTuple):
    lexicographer_file: str
    lemmas: list[str]
    gloss: str
    pointers: list[tuple[str, str]]
    """The symbol and the target's offset, for those of the whole synset or of its first lemma."""

    @property
    def parents(self) -> list[str]:
        """The offsets of what it is a kind or an instance of."""
        return [target for symbol, target in self.pointers if symbol in (_HYPERNYM, _INSTANCE_OF)]


def is_wordnet(path: Path) -> bool:
    """Return whether a path is meant as WordNet: a folder, or one of its files of nouns."""
    return path.is_dir() or path.name in (_DATA, _INDEX)


def load(database: Database, path: Path, progress: Progress) -> int:
    """Merge the nouns into the store, once all are read, and return how many facts there were."""
    folder = path if path.is_dir() else path.parent
    if (folder / "dict" / _DATA).is_file():
        folder /= "dict"
    synsets = read_synsets(folder / _DATA)
    plain = _plain_senses(folder / _INDEX, synsets)
    offsets, count, megabytes = [*synsets], 0, (folder / _DATA).stat().st_size >> 20
    for first in range(0, len(offsets), _SYNSETS_AT_ONCE):
        batch = offsets[first : first + _SYNSETS_AT_ONCE]
        facts = [fact for offset in batch for fact in _facts(offset, synsets, offset in plain)]
        with database.transaction() as connection:
            entities.merge(connection, facts)
        count += len(facts)
        progress(megabytes * (first + len(batch)) // len(offsets), megabytes)
    return count


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the numbered lines below the license, which is indented."""
    with tables.reading(path), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if not line[0].isspace():
                yield number, line
            elif (version := _VERSION.search(line)) and version[1] != "3.0":
                cause = f"this is WordNet {version[1]}, whose ids are not those of 3.0 and ImageNet"
                raise UnreadableFileError(path, cause)


def read_synsets(path: Path) -> dict[str, Synset]:
    synsets = {}
    for number, line in _lines(path):
        try:
            head, gloss = line.split("|", 1)
            offset, file_number, _, lemma_count, *rest = head.split()
            end = 2 * int(lemma_count, 16)
            lemmas, fields = [lemma.replace("_", " ") for lemma in rest[:end:2]], rest[end + 1 :]
            if not (lemmas and re.fullmatch("[0-9]{8}", offset) and len(fields) == 4 * int(rest[end])):
                raise ValueError
            pointers = [
                (symbol, target)
                for symbol, target, part_of_speech, words in zip(*[iter(fields)] * 4, strict=True)
                if part_of_speech == "n" and words[:2] in ("00", "01")
            ]
            synsets[offset] = Synset(_TYPES[int(file_number)], lemmas, gloss.strip(), pointers)
        except ValueError, LookupError:
            raise UnreadableFileError(path, f"line {number:,} is not a noun of WordNet") from None
    targets = {target for synset in synsets.values() for _, target in synset.pointers}
    if not synsets or not targets <= synsets.keys():
        raise UnreadableFileError(path, "it is cut short: some nouns are missing")
    return synsets


def _plain_senses(path: Path, synsets: dict[str, Synset]) -> set[str]:
    """Return the synset that each first lemma plainly means: its commonest visible kind, or its commonest."""
    plain, unlisted = set(), {synset.lemmas[0].lower() for synset in synsets.values()}
    for _, line in _lines(path):
        lemma, *fields = line.split()
        name = lemma.replace("_", " ")
        if senses := [word for word in fields if word in synsets and synsets[word].lemmas[0].lower() == name]:
            plain.add(next((offset for offset in senses if _is_visible_kind(synsets[offset])), senses[0]))
            unlisted.discard(name)
    if unlisted:
        raise UnreadableFileError(path, f"it does not list {min(unlisted)!r}, which {_DATA} has")
    return plain


def _is_visible_kind(synset: Synset) -> bool:
    return synset.lexicographer_file in _VISIBLE and _INSTANCE_OF not in dict(synset.pointers)


def _facts(offset: str, synsets: dict[str, Synset], is_plain: bool) -> Iterator[Fact]:
    synset, mid = synsets[offset], f"{WORDNET_PREFIX}n{offset}"
    yield mid, "name", synset.lemmas[0]
    yield from ((mid, "alias", lemma) for lemma in synset.lemmas[1:])
    yield mid, "description", synset.gloss
    yield mid, "type", f"noun.{synset.lexicographer_file}"
    parents = [f"{WORDNET_PREFIX}n{target}" for target in synset.parents]
    for symbol, target in synset.pointers:
        if symbol in _DOMAINS:
            yield mid, "type", f"{_DOMAINS[symbol]}.{synsets[target].lemmas[0]}"
    yield from ((mid, "parent", parent) for parent in parents)
    if parents:
        yield mid, "notable_type", parents[0]
        if not is_plain:
            yield mid, "type", HOMONYM
