"""Brings the everyday vocabulary into a store, as entities and as requests for classes."""

from sqlalchemy import Connection

from sightdb.detect.neural import vocabulary
from sightdb.indexer.scoring.starter import untouched_starters
from sightdb.requests import NewClass
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import entities
from sightdb.store.catalog.entities import Fact
from sightdb.store.catalog.names import without_id


def load_entities(connection: Connection) -> None:
    """Merge the entries into the entities, each under its first id. One that has a name keeps it."""
    entries, facts = vocabulary.entries(), list[Fact]()
    named = entities.names_of(connection, [entry.ids[0] for entry in entries])
    for entry in entries:
        mid = entry.ids[0]
        facts.append((mid, "alias" if mid in named else "name", entry.name))
        facts += [(mid, "alias", alias) for alias in entry.aliases]
        if entry.parent is not None:
            facts.append((mid, "parent", entries[entry.parent].ids[0]))
    entities.merge(connection, facts)


def missing_classes(connection: Connection) -> list[NewClass]:
    """Return a request for each entry that has no class, or has an untouched starter class to take over."""
    entries, starters = vocabulary.entries(), untouched_starters(connection)
    stored = catalog.of_entries(connection, range(len(entries)))
    taken = catalog.existing(connection, [entry.name for entry in entries])
    entity_names = entities.names_of(connection, [mid for entry in entries for mid in entry.ids])
    requests = []
    for index, entry in enumerate(entries):
        words, found = [entry.name, *entry.aliases], stored.get(index, [])
        requests += [NewClass(name, mid=mid, words=words) for id_, name, mid in found if id_ in starters]
        # A class "Rex" that is linked to the entity for dogs does not stand in for "dog".
        names = {*map(vocabulary.squash, [*words, *(entity_names.get(mid, "") for mid in entry.ids)])}
        if not any(id_ in starters or vocabulary.squash(without_id(name)) in names for id_, name, _ in found):
            unique = f"{entry.name} ({entry.ids[0]})" if entry.name in taken else entry.name
            requests.append(NewClass(unique, mid=entry.ids[0], words=words))
    return requests
