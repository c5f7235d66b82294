"""What a sweep, an evaluation or `detect` searches for, fixed when it starts."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from textwrap import shorten
from typing import Any

import numpy as np
from sqlalchemy import Connection

from sightdb.detect.calibration import HIGHEST_NEURAL_FLOOR, score_at_rate, score_for, stored_false_alarms
from sightdb.detect.geometry import Array
from sightdb.detect.settings import Settings
from sightdb.errors import SightdbError
from sightdb.starter import STARTER_PACK
from sightdb.store import catalog, registry
from sightdb.store.database import Database
from sightdb.store.grades import confidences_for
from sightdb.store.names import folded
from sightdb.store.versions import active_versions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    settings: Settings
    versions: Array
    """VERSION records, by id."""
    thresholds: Array
    """The lowest score that is wanted of each."""
    floor: dict[str, float]
    """What those scores stand for: a confidence as `floor`, or else what `default_floor` gives."""
    identity: dict[str, Any]
    """Equal for jobs whose results stand in for each other."""

    @classmethod
    def of(
        cls, settings: Settings, versions: Array, floor: dict[str, float], identity: dict[str, Any]
    ) -> "Job":
        if "floor" in floor:
            return cls(settings, versions, score_for(versions, floor["floor"]), floor, identity)
        return cls(settings, versions, default_thresholds(versions, floor), floor, identity)


def default_floor(versions: Array) -> dict[str, float]:
    """False alarms a class and frame. Each engine's classes share a budget of their own."""
    neural = np.count_nonzero(versions["checkpoint_id"])
    counts = {"false_alarms": len(versions) - neural, "neural_false_alarms": neural}
    return {name: stored_false_alarms(max(1, int(count))) for name, count in counts.items()}


def default_thresholds(versions: Array, floor: dict[str, float]) -> Array:
    neural = score_at_rate(versions, floor.get("neural_false_alarms", floor["false_alarms"]))
    neural = np.minimum(neural, score_for(versions, HIGHEST_NEURAL_FLOOR))
    return np.where(versions["checkpoint_id"], neural, score_at_rate(versions, floor["false_alarms"]))


def pin(
    database: Database, settings: Settings, classes: Sequence[str] | None, min_confidence: float | None
) -> Job:
    """Take the active versions of the named classes, or of all. A new store gets the starter pack first."""
    with database.transaction() as connection:
        if installed := registry.register_if_first(connection, _starter):
            log.info("This store had no classes, so it now has the %d of the starter pack.", installed)
    with database.transaction() as connection:
        versions = active_versions(connection)
        if not len(versions):
            raise SightdbError(
                "this store has no classes left; use `sightdb class add` or `class import --starter`"
            )
        if settings.search == "hough":
            settings = _with_forest(connection, settings, versions, classes)
        floor, identity = default_floor(versions), settings.identity()
        settings = settings.for_store(int((versions["checkpoint_id"] == 0).sum()))
        if classes is not None:
            versions = versions[np.isin(versions["class_id"], catalog.class_ids(connection, classes))]
    if not len(versions):
        raise SightdbError("the list of classes is empty; name at least one, or leave it out for all")
    if min_confidence is None:
        return Job.of(settings, versions, floor, identity)
    return Job.of(
        settings, versions, {"floor": min_confidence}, identity | {"min_confidence": min_confidence}
    )


def _with_forest(
    connection: Connection, settings: Settings, versions: Array, classes: Sequence[str] | None
) -> Settings:
    from sightdb.store.forests import describe

    info, _ = describe(connection)
    names = catalog.class_names(connection, versions["class_id"][versions["checkpoint_id"] == 0]).values()
    searched = {*map(folded, names)} & {*map(folded, names if classes is None else classes)}
    if unknown := sorted(searched - {*map(folded, info.classes)}):
        log.warning(
            "The forest does not know these classes, so `sketch` searches for them: %s",
            shorten(", ".join(unknown[:99]), 200),
        )
    return replace(settings, hough=replace(settings.hough, forest=info.forest_id))


def for_precision(database: Database, versions: Array, precision: float) -> Array:
    """The confidence from which each version meets a precision: 1, with a warning, if it never has."""
    with database.transaction() as connection:
        wanted = confidences_for(connection, versions["id"].tolist(), precision)
        names = catalog.class_names(connection, versions["class_id"][[own is None for own in wanted]])
    if names:
        log.warning(
            "Not this precise when last measured, and so left out: %s",
            shorten(", ".join(sorted(names.values())), 200),
        )
    return np.array([1 if own is None else own for own in wanted], np.float64)


def _starter() -> list[registry.NewModel]:
    from sightdb.indexer.packs import read_pack

    return read_pack(STARTER_PACK)
