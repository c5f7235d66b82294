"""Turns what a user asks for, a confidence, a raw score or a precision, into a threshold for each class."""

import logging
from dataclasses import replace
from textwrap import shorten

import numpy as np

from sightdb.detect.arrays import Float64s, Records
from sightdb.detect.calibration import score_at_confidence
from sightdb.indexer.scoring.job import Job
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog.evaluations import confidences_for
from sightdb.store.catalog.versions import active_versions
from sightdb.store.postgres.database import Database
from sightdb.store.search.statements import Query

log = logging.getLogger(__name__)


def raise_thresholds(database: Database, job: Job, min_score: float | None, precision: float | None) -> Job:
    """Return the job with its thresholds raised to a raw score and to a precision, where those are given."""
    thresholds = job.thresholds if min_score is None else np.fmax(job.thresholds, min_score)
    if precision is not None:
        thresholds = np.fmax(
            thresholds, score_at_confidence(job.versions, _for_precision(database, job.versions, precision))
        )
    return replace(job, thresholds=thresholds)


def query_at_precision(database: Database, query: Query, precision: float) -> Query:
    """Raise each term's confidence to a precision. A term for several classes takes the highest."""
    resolved = {}
    for term, meaning in query.resolved.items():
        if meaning.probe:  # A phrase has never been evaluated, so its confidence is taken at its word.
            floor = max(meaning.min_confidence, precision if meaning.probe.is_phrase else 0)
            resolved[term] = meaning._replace(min_confidence=floor)
            continue
        with database.transaction() as connection:
            versions = active_versions(connection, meaning.classes)
        needed = _for_precision(database, versions, precision)
        resolved[term] = meaning._replace(
            min_confidence=max(meaning.min_confidence, float(needed[needed < 1].max(initial=0) or 1))
        )
    return query._replace(resolved=resolved)


def _for_precision(database: Database, versions: Records, precision: float) -> Float64s:
    """Return the confidence at which each version meets a precision, or 1 if it never has."""
    with database.transaction() as connection:
        wanted = confidences_for(connection, versions["id"].tolist(), precision)
        falls_short = [confidence is None for confidence in wanted]
        names = catalog.class_names(connection, versions["class_id"][falls_short])
    if names:
        listed = shorten(", ".join(sorted(names.values())), 200)
        log.warning("Not this precise when last measured, and so left out: %s", listed)
    return np.array([1 if confidence is None else confidence for confidence in wanted], np.float64)
