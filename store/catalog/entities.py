"""Stores facts about the entities of Freebase, WordNet and the everyday vocabulary, and looks entities up."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from sqlalchemy import Connection, func, select, text

from sightdb.result_lists import Results
from sightdb.results import Entity
from sightdb.store.catalog.names import MAX_NAME_LENGTH, as_id, folded
from sightdb.store.postgres.database import ENTITY_LOCK
from sightdb.store.postgres.expressions import is_in, raw
from sightdb.store.postgres.schema import SCHEMA, entity

Kind = Literal["name", "alias", "description", "notable_type", "type", "parent"]
Fact = tuple[str, Kind, str]
"""A MID, and something about it. A later name, description or notable type replaces an earlier one."""

HOMONYM = "homonym"
"""The type of a WordNet noun whose name plainly means another."""

_MAX_NAMESAKES_SHOWN = 5
_STAGE = """
    CREATE TEMPORARY TABLE incoming (
        mid text COLLATE "C", name text, description text, notable_type text, types text[],
        names text[], folded_names text[], parents text[]
    ) ON COMMIT DROP
"""
_MERGE = f"""
    INSERT INTO {SCHEMA}.entity AS e SELECT mid, name, description, notable_type, types FROM incoming
    ON CONFLICT (mid) DO UPDATE SET
        name = coalesce(excluded.name, e.name),
        description = coalesce(excluded.description, e.description),
        notable_type = coalesce(excluded.notable_type, e.notable_type),
        types = ARRAY(SELECT DISTINCT unnest(e.types || excluded.types) COLLATE "C" ORDER BY 1);
    INSERT INTO {SCHEMA}.entity_name AS n
    SELECT mid, unnest(folded_names), unnest(names) FROM incoming WHERE names <> '{{}}'
    ON CONFLICT (mid, folded_name) DO UPDATE SET name = excluded.name
    WHERE n.name <> excluded.name AND excluded.name = (SELECT name FROM {SCHEMA}.entity WHERE mid = n.mid);
    INSERT INTO {SCHEMA}.entity_parent SELECT mid, unnest(parents) FROM incoming WHERE parents <> '{{}}'
    ON CONFLICT DO NOTHING
"""
_COPY_TYPES = ["text"] * 4 + ["text[]"] * 4

_DESCRIBE = text(f"""
    SELECT e.*, ARRAY(SELECT c.name FROM {SCHEMA}.class c WHERE c.mid = e.mid ORDER BY 1)
    FROM public.entities e WHERE e.mid = ANY(:mids)
""")
_NAMED = text(f"""
    SELECT n.folded_name, n.mid, n.name = e.name
    FROM {SCHEMA}.entity_name n JOIN {SCHEMA}.entity e USING (mid)
    WHERE n.folded_name = ANY(:keys) ORDER BY n.mid
""")
# A common word is in millions of names, so only the first few thousand are ranked.
_WITH_WORDS = text(f"""
    SELECT mid FROM (
        SELECT mid, folded_name FROM {SCHEMA}.entity_name
        WHERE to_tsvector('simple', folded_name) @@ plainto_tsquery('simple', :words) LIMIT :limit + 5000
    ) candidates GROUP BY mid ORDER BY min(length(folded_name)), mid LIMIT :limit
""")
UNDER = f"""
    WITH RECURSIVE under(mid) AS (
        SELECT unnest(CAST({{}} AS text[])) COLLATE "C"
        UNION SELECT p.mid FROM under JOIN {SCHEMA}.entity_parent p ON p.parent = under.mid
    )
"""
"""Defines the table `under`: some entities and their descendants. Format it with SQL for an array of MIDs."""
_SELECT_MIDS = text(f"""
    {UNDER.format("ARRAY[:under]")} SELECT mid FROM public.entities
    WHERE name IS NOT NULL AND (CAST(:under AS text) IS NULL OR mid IN (TABLE under))
      AND (CAST(:kind AS text) IS NULL OR :kind = ANY(types) OR lower(notable_type) = lower(:kind))
    LIMIT :limit
""")
_HOMONYMS = text(
    "SELECT mid, name, notable_type FROM public.entities WHERE mid = ANY(:mids) AND :kind = ANY(types)"
)
_DESCENDANTS = text(f"{UNDER.format(':roots')} TABLE under")
_NAMES_OF_TYPE = text("SELECT unnest(name || aliases) FROM public.entities WHERE :kind = ANY(types)")


def merge(connection: Connection, facts: Sequence[Fact]) -> None:
    """Add facts to what is known. A name that is replaced stays as an alias."""
    by_mid = defaultdict[str, list[Fact]](list)
    for fact in facts:
        by_mid[fact[0]].append(fact)
    connection.execute(select(func.pg_advisory_xact_lock(ENTITY_LOCK)))
    with raw(connection).cursor() as cursor:
        cursor.execute(_STAGE)
        with cursor.copy("COPY incoming FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(_COPY_TYPES)
            for mid in sorted(by_mid):
                copy.write_row((mid, *_columns(by_mid[mid])))
        cursor.execute(_MERGE)


def _columns(facts: list[Fact]) -> tuple[object, ...]:
    latest = dict[str, str]()
    names = dict[str, str]()
    types = set[str]()
    parents = set[str]()
    for _, kind, value in facts:
        if kind == "type" or kind == "parent":
            (types if kind == "type" else parents).add(value)
            continue
        latest[kind] = value = value.replace("\0", "")
        if kind in ("name", "alias") and len(value) <= MAX_NAME_LENGTH:
            key = folded(value)
            names[key] = value if kind == "name" else names.get(key, value)
    scalars = map(latest.get, ("name", "description", "notable_type"))
    return (*scalars, sorted(types), [*names.values()], [*names], [*parents])


def describe(connection: Connection, mids: Sequence[str]) -> Results[Entity]:
    """Return the entities of those MIDs that have been loaded, in the order given."""
    found = {row[0]: Entity(*row) for row in connection.execute(_DESCRIBE, {"mids": [*mids]})}
    return Results((found[mid] for mid in mids if mid in found), Entity)


def names_of(connection: Connection, mids: Sequence[str]) -> dict[str, str]:
    """Return the name of each entity that has one, by MID."""
    named = select(entity.c.mid, entity.c.name).where(is_in(entity.c.mid, mids), entity.c.name.is_not(None))
    return dict(connection.execute(named).all())


def aliases_of(connection: Connection, mids: Sequence[str]) -> dict[str, list[str]]:
    """Return the aliases of each entity that has any, by MID."""
    query = text("SELECT mid, aliases FROM public.entities WHERE mid = ANY(:mids) AND aliases <> '{}'")
    return dict(connection.execute(query, {"mids": [*mids]}).all())


def types_of(connection: Connection, mids: Sequence[str]) -> dict[str, list[str]]:
    """Return the types of each entity that has any, by MID."""
    typed = select(entity.c.mid, entity.c.types).where(func.cardinality(entity.c.types) > 0)
    return dict(connection.execute(typed.where(is_in(entity.c.mid, mids))).all())


def homonyms(connection: Connection, mids: Sequence[str]) -> dict[str, tuple[str, str]]:
    """Return the name, and the first parent's name, of each of these entities that is a HOMONYM."""
    rows = connection.execute(_HOMONYMS, {"mids": [*mids], "kind": HOMONYM})
    return {mid: (name, parent) for mid, name, parent in rows}


def descendants(connection: Connection, roots: Sequence[str]) -> set[str]:
    """Return these MIDs and those of all the entities under them."""
    return {*connection.scalars(_DESCENDANTS, {"roots": [*roots]})}


def names_of_type(connection: Connection, kind: str) -> set[str]:
    """Return the names and aliases of all the entities of a type."""
    return {*connection.scalars(_NAMES_OF_TYPE, {"kind": kind})}


def select_mids(connection: Connection, under: str | None, kind: str | None, limit: int) -> list[str]:
    """Return the MIDs of named entities, limited to `under` and its descendants, and to the type `kind`."""
    return [*connection.scalars(_SELECT_MIDS, {"under": under, "kind": kind, "limit": limit})]


def mids_by_name(connection: Connection, names: Sequence[str]) -> dict[str, list[str]]:
    """Return, for each name, the MIDs of the entities with that name, or failing that, with that alias."""
    by_name = defaultdict[str, list[str]](list)
    by_alias = defaultdict[str, list[str]](list)
    for key, mid, is_name in connection.execute(_NAMED, {"keys": [*map(folded, names)]}):
        (by_name if is_name else by_alias)[key].append(mid)
    return {name: by_name[folded(name)] or by_alias[folded(name)] for name in names}


def find(connection: Connection, words: str, limit: int) -> Results[Entity]:
    """Return the entity with this MID, then those with this exact name, then those with all its words."""
    partial_matches = connection.scalars(_WITH_WORDS, {"words": folded(words), "limit": limit})
    exact_matches = mids_by_name(connection, [words])[words][:limit]
    mids = dict.fromkeys([as_id(words) or "", *exact_matches, *partial_matches])
    return describe(connection, [*mids])[:limit]


def describe_namesakes(connection: Connection, name: str, mids: Sequence[str]) -> str:
    """Return a message that lists the entities of one name, each with a type or parent to tell it by."""
    choices = []
    for namesake in describe(connection, mids[:_MAX_NAMESAKES_SHOWN]):
        hints = [namesake.notable_type, *names_of(connection, namesake.parents).values(), *namesake.types]
        hint = next(filter(None, hints), None)
        choices.append(f"{namesake.mid} ({hint})" if hint else namesake.mid)
    more = ", ..." if len(mids) > _MAX_NAMESAKES_SHOWN else ""
    return f"{len(mids)} entities are named {name!r}: {', '.join(choices)}{more}"
