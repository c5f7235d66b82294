"""The starter pack in a store: its models, and which classes still hold them."""

import logging

from sqlalchemy import Connection

from sightdb.starter import STARTER_PACK
from sightdb.store.catalog import runs
from sightdb.store.catalog.registry import NewModel
from sightdb.store.catalog.versions import active_versions, fingerprint
from sightdb.store.postgres.database import Database
from sightdb.store.results import marks

log = logging.getLogger(__name__)


def starter_models() -> list[NewModel]:
    """Return the classes of the starter pack."""
    from sightdb.indexer.formats.packs import read_pack

    return read_pack(STARTER_PACK)


def untouched_starters(connection: Connection) -> set[int]:
    """Return the ids of the starter classes that have not been trained, refined, set or marked."""
    versions, shipped = active_versions(connection), {fingerprint(new.model) for new in starter_models()}
    first_versions = versions[versions["number"] == 1][["class_id", "fingerprint"]].tolist()
    ids = [class_id for class_id, weights in first_versions if weights in shipped]
    return {class_id for class_id in ids if not any(marks.count(connection, [class_id]))}


def suggest_vocabulary(database: Database) -> None:
    """Before the first sweep of a store that has only starter classes, say how to get more."""
    with database.transaction() as connection:
        if runs.has_swept(connection):
            return
        if len(untouched_starters(connection)) == len(active_versions(connection)):
            log.info("For over 1,000 classes, and better ones: `sightdb class add --vocabulary everyday`.")
