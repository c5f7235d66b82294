"""Ties classes to Freebase entities."""

import logging
from collections.abc import Sequence

from sqlalchemy import Connection

from sightdb.errors import SightdbError
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import entities
from sightdb.store.catalog.names import as_id, checked

log = logging.getLogger(__name__)

_MAX_WARNINGS = 10


def link_by_name(connection: Connection, names: Sequence[str]) -> dict[str, str]:
    """Map each new name that means one entity to its MID, and warn of those that mean several."""
    new = set(names) - set(catalog.existing(connection, [checked(name, "class") for name in names]))
    found = entities.mids_by_name(connection, [name for name in names if name in new])
    for name, mids in [item for item in found.items() if len(item[1]) > 1][:_MAX_WARNINGS]:
        choices = entities.describe_namesakes(connection, name, mids)
        log.warning("%s; choose with `sightdb class link NAME MID`", choices)
    return {name: mids[0] for name, mids in found.items() if len(mids) == 1}


def resolve_entity(connection: Connection, text: str) -> str:
    """Return `text` if it is a MID, or else the MID of the only entity with that name."""
    if mid := as_id(text):
        return mid
    mids = entities.mids_by_name(connection, [checked(text, "entity")])[text.strip()]
    if not mids:
        raise SightdbError(f"no loaded entity is named {text!r}; try `sightdb entities find`, or give a MID")
    if len(mids) > 1:
        raise SightdbError(f"{entities.describe_namesakes(connection, text, mids)}; give one of those MIDs")
    return mids[0]
