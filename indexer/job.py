"""What a sweep, an evaluation or `detect` searches for, fixed when it starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sightdb.detect.calibration import default_floor, score_for
from sightdb.detect.geometry import Array
from sightdb.detect.settings import Settings, WtaSettings
from sightdb.errors import SightdbError
from sightdb.store import catalog
from sightdb.store.database import Database
from sightdb.store.versions import active_versions


@dataclass(frozen=True)
class Job:
    settings: Settings
    wta: WtaSettings | None
    """How to hash, or None to search exactly."""
    versions: Array
    """VERSION records, by id."""
    thresholds: Array
    """The lowest score that is wanted of each."""
    floor: float
    """The confidence at those scores."""
    identity: dict[str, Any]
    """Equal for jobs whose results stand in for each other."""


def pin(
    database: Database, settings: Settings, classes: Sequence[str] | None, min_confidence: float | None
) -> Job:
    """Take the active versions of the named classes, or of all."""
    with database.transaction() as connection:
        versions = active_versions(connection)
        if not len(versions):
            raise SightdbError("this store has no classes yet; add some with `sightdb class import`")
        floor = default_floor(len(versions)) if min_confidence is None else min_confidence
        wta = settings.wta if settings.hashes(int(versions["part_count"].sum())) else None
        if classes is not None:
            versions = versions[np.isin(versions["class_id"], catalog.class_ids(connection, classes))]
    if not len(versions):
        raise SightdbError("the list of classes is empty; name at least one, or leave it out for all")
    identity = settings.identity() | ({} if min_confidence is None else {"min_confidence": min_confidence})
    return Job(settings, wta, versions, score_for(versions, floor), floor, identity)
