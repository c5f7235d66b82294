"""Resolves a query's names to classes, and measures how rare their objects are."""

import logging
import math
from typing import NamedTuple

from sqlalchemy import Connection

from sightdb.errors import QueryError, SightdbError
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import entities
from sightdb.store.catalog.names import as_mid, checked, folded
from sightdb.store.postgres.expressions import raw
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.search.language import Count, Node, Term, check_length, parse

log = logging.getLogger(__name__)


class ResolvedTerm(NamedTuple):
    """The class ids that a term stands for, with its threshold and its weight in the ranking."""

    classes: tuple[int, ...]
    min_confidence: float
    """The lowest confidence that counts."""
    rarity: float
    """An inverse document frequency. It is rounded, so that a sweep seldom changes a ranking."""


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
    """Return what a term stands for. `min_confidence` applies unless the term has a confidence filter."""
    try:
        classes = sorted(_classes(connection, checked(term.name, "class"), term.only))
    except SightdbError as error:
        raise QueryError(str(error), query, term.position) from None
    if filters := [condition for condition in term.conditions if condition.attribute == "confidence"]:
        min_confidence = max((value for _, sign, value in filters if sign[0] == ">"), default=0)
    ((frames, showing),) = raw(connection).execute(_FREQUENCY, [classes])
    rarity = round(math.log(1 + frames / min(1 + showing, frames)), 1)
    return ResolvedTerm((*classes,), min_confidence, rarity)


def _class(connection: Connection, name: str) -> tuple[int, str | None] | None:
    return raw(connection).execute(_CLASS, [folded(name)]).fetchone()


def _under(connection: Connection, mid: str) -> list[int]:
    ((classes,),) = raw(connection).execute(_UNDER, [mid])
    return list(classes)


def _classes(connection: Connection, name: str, only: bool) -> set[int]:
    """Return the ids for a name. A class's name also covers its entity's descendants, if both share it."""
    named_class, mid = _class(connection, name), as_mid(name)
    if only:
        return {*catalog.class_ids(connection, [name])}
    mids = [mid] if mid else entities.mids_by_name(connection, [name])[name]
    under = {namesake: _under(connection, namesake) for namesake in mids[:_MAX_NAMESAKES]}
    found = {namesake: classes for namesake, classes in under.items() if classes}
    if named_class:
        class_id, class_mid = named_class
        if found.keys() - {class_mid}:
            choices = entities.describe_namesakes(connection, name, mids)
            log.warning("Searching for the class %r, though %s", name, choices)
        return {class_id, *found.get(class_mid or "", [])}
    if len(found) > 1 or len(mids) > _MAX_NAMESAKES:
        choices = entities.describe_namesakes(connection, name, [*found] or mids)
        raise SightdbError(f"{choices}; search for one of those MIDs")
    for namesake, classes in found.items():
        if len(mids) > 1:
            choices = entities.describe_namesakes(connection, name, mids)
            log.warning("%s. Only %s has classes, so that is searched for.", choices, namesake)
        return {*classes}
    if mids:
        raise SightdbError(
            f"no class is linked to {name!r}, or to an entity under it; see `sightdb class link`"
        )
    return {*catalog.class_ids(connection, [name])}  # It raises, with the nearest names.
