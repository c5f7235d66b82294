"""Reads Freebase entities: the RDF dump, Open Images' lists and hierarchy, and FB15k's names and types."""

import collections
import gzip
import io
import itertools
import json
import logging
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyoxigraph

from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.formats import tables
from sightdb.results import Progress
from sightdb.store.catalog import entities
from sightdb.store.catalog.entities import Fact, Kind
from sightdb.store.catalog.names import as_mid
from sightdb.store.postgres.database import Database

log = logging.getLogger(__name__)

_FACTS_AT_ONCE = 50_000
_KINDS: dict[str, Kind] = {
    "type.object.name": "name",
    "common.topic.alias": "alias",
    "common.topic.description": "description",
    "common.topic.notable_types": "notable_type",
    "type.object.type": "type",
    "type.type.instance": "type",
    "biology.organism_classification.higher_classification": "parent",
}
_NODE = r"<http://rdf\.freebase\.com/ns/([^>]*)>"
_TRIPLE = re.compile(
    rf"\s*{_NODE}\s*<http://rdf\.freebase\.com/ns/({'|'.join(map(re.escape, _KINDS))})>\s*(?:{_NODE}|(.*))"
)
_HEADINGS = {"name": ("name", "displayname", "classname", "label"), "type": ("type",)}
_TYPE = re.compile(r"(/\w+){2,}")


def load(database: Database, path: Path, language: str, progress: Progress) -> int:
    """Merge a file's facts into the store, a batch at a time, and return how many there were."""
    count = 0
    with tables.reading(path), path.open("rb") as raw:
        size = path.stat().st_size
        source = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        try:
            facts = _facts(path, source, language)
            while batch := [*itertools.islice(facts, _FACTS_AT_ONCE)]:
                with database.transaction() as connection:
                    entities.merge(connection, batch)
                count += len(batch)
                if size and not raw.closed:
                    progress(raw.tell() >> 20, size >> 20)
        except zlib.error as error:
            raise UnreadableFileError(path, f"it is damaged: {error}") from None
    if not count:
        raise SightdbError(f"{path} says nothing about Freebase entities in the language {language!r}")
    return count


def _facts(path: Path, file: io.BufferedReader | gzip.GzipFile, language: str) -> Iterator[Fact]:
    start = re.match(rb"(?:\xef\xbb\xbf|\s|#.*\n)*(.?)", file.peek(4096))
    if start and start[1] == b"<":
        # Copies of the dump have broken bytes, mostly in lines that are not wanted.
        return _from_triples(path, io.TextIOWrapper(file, "utf-8-sig", "surrogateescape"), language)
    lines = io.TextIOWrapper(file, "utf-8-sig", newline="")
    if start and start[1] == b"{":
        return iter([*_from_hierarchy(path, lines.read())])
    if path.is_file():  # Read it all first, so that a bad line changes nothing.
        collections.deque(_from_table(path, lines), maxlen=0)
        lines.seek(0)
    return _from_table(path, lines)


def _from_triples(path: Path, lines: Iterable[str], language: str) -> Iterator[Fact]:
    """Nearly all of the dump is about other things, so only the text that is wanted is parsed."""
    ending = re.compile(rf'"(@{re.escape(language)})?\s*\.\s*$', re.IGNORECASE)
    broken = []
    for number, line in enumerate(lines, 1):
        if not (match := _TRIPLE.match(line)):
            continue
        subject, predicate, node, literal = match.groups()
        if predicate == "type.type.instance":
            subject, node = node or "", subject
        if not (mid := as_mid(subject)):
            continue
        if node:
            yield mid, _KINDS[predicate], "/" + node.replace(".", "/")
        elif ending.search(literal[-40:]) or not literal.rstrip().endswith("."):
            try:
                (triple,) = pyoxigraph.parse(line.encode(), pyoxigraph.RdfFormat.N_TRIPLES, lenient=True)
                yield mid, _KINDS[predicate], triple.object.value
            except SyntaxError, ValueError:
                broken.append(number)
    if broken:
        log.warning("%s: skipped %d broken triples, the first on line %d", path, len(broken), broken[0])


def _from_hierarchy(path: Path, text: str) -> Iterator[Fact]:
    """A `Part` of something is not a kind of it, so it gets no parent from there."""
    try:
        pending: list[Any] = [json.loads(text)]
        while pending:
            node = pending.pop()
            pending += [*node.get("Subcategory", []), *node.get("Part", [])]
            for child in node.get("Subcategory", []):
                mid, parent = as_mid(child["LabelName"]), as_mid(node["LabelName"])
                if not mid or not parent:
                    raise ValueError("a LabelName is not a MID")
                yield mid, "parent", parent
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UnreadableFileError(path, f"not a hierarchy like that of Open Images: {error}") from None


def _from_table(path: Path, lines: Iterable[str]) -> Iterator[Fact]:
    """Yield facts from rows of a MID and a name or a type, in either order, after any title and header."""
    started, named = False, dict[str, int]()
    for number, cells in tables.split_rows(lines):
        mids = [cell for cell in cells if as_mid(cell)]
        mistyped = any(cell.lower().startswith(("/m/", "/g/", "/wn/")) for cell in cells)
        if not (mids or mistyped or started) and number <= tables.TITLE_ROWS:
            named = tables.headings(cells, _HEADINGS)
            continue
        mid, started = as_mid(mids[0]) if mids else None, True
        values = [cell for cell in cells if cell and cell != mids[0]] if mids else []
        if len(values) > 1 and named:
            values = [cells[column] for column in named.values() if any(cells[column : column + 1])]
        if not mid or len(values) > max(1, len(named)):
            cause = f"line {number:,} is not one MID, like /m/0bt9lr, and one name or type"
            raise UnreadableFileError(path, f"{cause}; add a header like mid,name,note" if mid else cause)
        for value in values:
            if _TYPE.fullmatch(value):
                yield mid, "type", value
            else:
                yield mid, "name", value if " " in value else value.replace("_", " ")
