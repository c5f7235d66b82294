"""Fixes the settings, class versions and thresholds of a sweep, an evaluation or `detect` when it starts."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sqlalchemy import Connection

from sightdb.detect.arrays import Floats, Records
from sightdb.detect.calibration import score_at_confidence, score_at_rate
from sightdb.detect.settings import Settings
from sightdb.errors import SightdbError
from sightdb.indexer.scoring.starter import starter_models
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import history, registry
from sightdb.store.catalog.versions import active_versions, versions_in
from sightdb.store.postgres.database import Database

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """What to search for and how. Later changes to the classes do not affect it."""

    settings: Settings
    versions: Records
    """VERSION records, by id."""
    thresholds: Floats
    """The lowest score to report, for each version."""
    min_confidence: float | None
    false_alarms: float | None
    """What those scores stand for: a confidence, a rate in each frame, or with neither each class's floor."""

    @classmethod
    def of(
        cls,
        settings: Settings,
        versions: Records,
        min_confidence: float | None = None,
        false_alarms: float | None = None,
    ) -> Job:
        """Build a job, with thresholds from a false alarm rate, else a confidence, else the floors."""
        if false_alarms is not None:
            thresholds = score_at_rate(versions, false_alarms)
        else:
            confidences = versions["floor"] if min_confidence is None else min_confidence
            thresholds = score_at_confidence(versions, confidences)
        return cls(settings, versions, thresholds, min_confidence, false_alarms)

    @property
    def identity(self) -> dict[str, Any]:
        """Return `identity_of` this job."""
        return identity_of(self.settings, self.min_confidence)


def identity_of(settings: Settings, min_confidence: float | None) -> dict[str, Any]:
    """Return the fields that are equal for jobs whose results are interchangeable."""
    return settings.identity() | ({} if min_confidence is None else {"min_confidence": min_confidence})


def create_job(
    database: Database, settings: Settings, classes: Sequence[str] | None, min_confidence: float | None
) -> Job:
    """Return a job for the named classes, or for all. A new store gets the starter pack first."""
    with database.transaction() as connection:
        if installed := registry.register_if_first(connection, starter_models):
            log.info("This store had no classes, so it now has the %d of the starter pack.", installed)
    with database.transaction() as connection:
        versions = active_versions(connection)
        if not len(versions):
            raise SightdbError(
                "this store has no classes left; use `sightdb class add` or `class import --starter`"
            )
        settings = with_current_forest(connection, settings)
        if classes is not None:
            versions = versions[np.isin(versions["class_id"], catalog.class_ids(connection, classes))]
    if not len(versions):
        raise SightdbError("the list of classes is empty; name at least one, or leave it out for all")
    return Job.of(settings, versions, min_confidence)


def job_for_version(
    database: Database, settings: Settings, classes: Sequence[str] | None, number: int
) -> Job:
    """Return a job for one version of one class, whether or not it is the active one."""
    if classes is None or len(classes) != 1:
        raise SightdbError("a version belongs to one class; name that class, and no other, with --classes")
    with database.transaction() as connection:
        version_id = history.version_id(connection, classes[0], number)
        versions = versions_in(connection, f"{{[{version_id},{version_id}]}}")
        return Job.of(with_current_forest(connection, settings), versions)


def with_current_forest(connection: Connection, settings: Settings) -> Settings:
    """Return the settings with the id of the store's forest, if they search with one."""
    if settings.search != "hough":
        return settings
    from sightdb.store.catalog.forests import describe

    return replace(settings, hough=replace(settings.hough, forest=describe(connection)[0].forest_id))
