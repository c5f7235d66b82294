"""What a query's names stand for: classes, and how rare their objects are."""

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
_MOST_NAMESAKES = 50


def understand(connection: Connection, query: str) -> Node:
    """A query that is just a class's name is that class, whatever words and signs it holds."""
    check_length(query)
    if query.replace("\t", " ").replace("\n", " ").isprintable() and _class(connection, query):
        return Count(Term(query.strip()))
    return parse(query)


def meaning(connection: Connection, query: str, term: Term, least: float) -> ResolvedTerm:
    """`least` holds for a term that sets no confidence of its own."""
    try:
        classes = sorted(_classes(connection, checked(term.name, "class"), term.only))
    except SightdbError as error:
        raise QueryError(str(error), query, term.at) from None
    if own := [condition for condition in term.conditions if condition.subject == "confidence"]:
        least = max((value for _, sign, value in own if sign[0] == ">"), default=0)
    ((frames, showing),) = raw(connection).execute(_FREQUENCY, [classes])
    return ResolvedTerm((*classes,), least, round(math.log(1 + frames / min(1 + showing, frames)), 1))


def _class(connection: Connection, name: str) -> tuple[int, str | None] | None:
    return raw(connection).execute(_CLASS, [folded(name)]).fetchone()


def _under(connection: Connection, mid: str) -> list[int]:
    ((classes,),) = raw(connection).execute(_UNDER, [mid])
    return list(classes)


def _classes(connection: Connection, name: str, only: bool) -> set[int]:
    """A class's name means its entity too, if that is called the same."""
    own, mid = _class(connection, name), as_mid(name)
    if only:
        return {*catalog.class_ids(connection, [name])}
    mids = [mid] if mid else entities.mids_by_name(connection, [name])[name]
    found = {one: classes for one in mids[:_MOST_NAMESAKES] if (classes := _under(connection, one))}
    if own:
        if found.keys() - {own[1]}:
            log.warning(
                "Searching for the class %r, though %s",
                name,
                entities.describe_namesakes(connection, name, mids),
            )
        return {own[0], *found.get(own[1] or "", [])}
    if len(found) > 1 or len(mids) > _MOST_NAMESAKES:
        raise SightdbError(
            f"{entities.describe_namesakes(connection, name, [*found] or mids)}; search for one of those MIDs"
        )
    for one, classes in found.items():
        if len(mids) > 1:
            log.warning(
                "%s. Only %s has classes, so that is searched for.",
                entities.describe_namesakes(connection, name, mids),
                one,
            )
        return {*classes}
    if mids:
        raise SightdbError(
            f"no class is linked to {name!r}, or to an entity under it; see `sightdb class link`"
        )
    return {*catalog.class_ids(connection, [name])}  # It raises, with the nearest names.
