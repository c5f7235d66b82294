"""Resolves a query's names to classes, and measures how rare their objects are."""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from sightdb.detect.neural import vocabulary
from sightdb.errors import QueryError, SightdbError
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import entities
from sightdb.store.catalog.names import MAX_NAME_LENGTH, as_id, as_mid, checked, folded, singulars
from sightdb.store.postgres.expressions import raw
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.search.embeddings import Probe
from sightdb.store.search.language import Count, Node, Term, check_length, parse

log = logging.getLogger(__name__)


class ResolvedTerm(NamedTuple):
    """The class ids that a term stands for, with its threshold and its weight in the ranking."""

    classes: tuple[int, ...]
    min_confidence: float
    """The lowest confidence that counts."""
    rarity: float
    """An inverse document frequency. It is rounded, so that a sweep seldom changes a ranking."""
    probe: Probe | None = None
    """For a phrase or an example, which has no classes."""


_CLASS = f"SELECT id, mid FROM {SCHEMA}.class WHERE folded_name = %s"
_UNDER = (
    f"{entities.UNDER.format('%s')} SELECT ARRAY(SELECT c.id FROM under JOIN {SCHEMA}.class c USING (mid))"
)
_FREQUENCY = f"""
    SELECT (SELECT coalesce(max(id), 1) FROM {SCHEMA}.frame),
           (SELECT coalesce(sum(frames), 0)::int8 FROM {SCHEMA}.class_tally WHERE class_id = ANY(%b::int[]))
"""
_MAX_NAMESAKES = 50


def parse_or_name(connection: Connection, query: str) -> Node:
    """Parse a query, unless it is exactly a class's name, whatever operators that name contains."""
    check_length(query)
    if query.replace("\t", " ").replace("\n", " ").isprintable() and _class(connection, query):
        return Count(Term(query.strip()))
    return parse(query)


def resolve(connection: Connection, query: str, term: Term, min_confidence: float) -> ResolvedTerm:
    """Return what a term stands for, with no classes if its name is unknown.

    `min_confidence` applies unless the term has a confidence filter.
    """
    try:
        is_name = len(term.name) <= MAX_NAME_LENGTH or term.only
        classes = sorted(_classes(connection, checked(term.name, "class"), term.only)) if is_name else []
    except SightdbError as error:
        raise QueryError(str(error), query, term.position) from None
    if filters := [condition for condition in term.conditions if condition.attribute == "confidence"]:
        min_confidence = max((value for _, sign, value in filters if sign[0] == ">"), default=0)
    ((frames, showing),) = raw(connection).execute(_FREQUENCY, [classes])
    rarity = round(math.log(1 + frames / min(1 + showing, frames)), 1)
    return ResolvedTerm((*classes,), min_confidence, rarity)


def unknown_name(connection: Connection, name: str) -> str:
    """Say why a name stands for no class."""
    if as_mid(name) or entities.mids_by_name(connection, [name])[name]:
        return f"no class is linked to {name!r}, or to an entity under it; see `sightdb class link`"
    return catalog.no_such_class(connection, name[:MAX_NAME_LENGTH])


def _class(connection: Connection, name: str) -> tuple[int, str | None] | None:
    return raw(connection).execute(_CLASS, [folded(name)]).fetchone()


def _under(connection: Connection, mids: Sequence[str]) -> set[int]:
    ((classes,),) = raw(connection).execute(_UNDER, [[*mids]])
    return {*classes}


def _classes(connection: Connection, name: str, only: bool) -> set[int]:
    """Return the ids for a name or for its singular: those of a class or a synonym, or else of an entity."""
    if only:
        return {*catalog.class_ids(connection, [name])}
    is_everyday = vocabulary.find(name) is not None  # Glasses are not several of glass.
    spellings = [name] if is_everyday else [name, *singulars(name)]
    for spelling in spellings:
        if classes := _of_class(connection, spelling) or _of_everyday_entry(connection, spelling):
            return classes
    for spelling in spellings:
        if classes := _of_entity(connection, spelling):
            return classes
    if as_mid(name):
        raise SightdbError(unknown_name(connection, name))
    return set()


def _of_class(connection: Connection, name: str) -> set[int]:
    """Return the class of this name. It also covers its entity's descendants, if both share the name."""
    if not (named_class := _class(connection, name)):
        return set()
    class_id, class_mid = named_class
    entry = vocabulary.find(name, class_mid) if class_mid else None
    if class_mid and entry is not None and entry == vocabulary.find(name):
        return {class_id, *_under(connection, [class_mid])}
    mids = [mid] if (mid := as_mid(name)) else entities.mids_by_name(connection, [name])[name]
    # Freebase and WordNet both have most things, so only namesakes within one of them are worth a warning.
    scheme = (class_mid or "").rpartition("/")[0]
    rivals = [other for other in mids[:_MAX_NAMESAKES] if other != class_mid and other.startswith(scheme)]
    if entry is None and rivals and _under(connection, rivals):
        choices = entities.describe_namesakes(connection, name, mids)
        log.warning("Searching for the class %r, though %s", name, choices)
    return {class_id, *_under(connection, [mid for mid in mids if mid == class_mid])}


def _of_everyday_entry(connection: Connection, name: str) -> set[int]:
    """Return the classes for the everyday entry with this name or alias, and those under their entities."""
    if (index := vocabulary.find(name)) is None:
        return set()
    found = catalog.of_entries(connection, [index]).get(index, [])
    if any(folded(class_name) == vocabulary.entries()[index].name for _, class_name, _ in found):
        return _of_class(connection, vocabulary.entries()[index].name)
    return {class_id for class_id, _, _ in found} | _under(connection, [mid for _, _, mid in found if mid])


def _of_entity(connection: Connection, name: str) -> set[int]:
    """Return the classes at or under the entity with this id, name or alias, if only one such has any."""
    mids = [mid] if (mid := as_id(name)) else entities.mids_by_name(connection, [name])[name]
    under = {namesake: _under(connection, [namesake]) for namesake in mids[:_MAX_NAMESAKES]}
    found = {namesake: classes for namesake, classes in under.items() if classes}
    if len(found) > 1 or len(mids) > _MAX_NAMESAKES:
        choices = entities.describe_namesakes(connection, name, [*found] or mids)
        raise SightdbError(f"{choices}; search for one of those MIDs")
    for namesake, classes in found.items():
        if len(mids) > 1:
            choices = entities.describe_namesakes(connection, name, mids)
            log.warning("%s. Only %s has classes, so that is searched for.", choices, namesake)
        return classes
    return set()
