"""Finds the frames that pass a filter: by checking a search's candidates, or by listing them all.

Checking a frame costs about twice what listing one does. A search starts by checking, which shows
roughly how many frames pass, and lists them once that is cheaper than the checks that it has made and
expects. Later searches carry on from there until anything is written: transactions with equal snapshots see
the same rows. Threads share that progress without a lock, since a race costs only a second listing.
"""

import functools
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, Engine

from sightdb.detect.arrays import Ints
from sightdb.store.postgres.expressions import JOIN_FILES, bitmap_scans, fetch_ids, raw
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.search.filters import FileFilter
from sightdb.store.search.statements import array_literal

_MIN_LISTED, _MAX_LISTED = 500, 200_000
_REMEMBERED_FILTERS = 8
_LISTED_PER_CHECK = 2
_CHECKS_FOR_A_FORECAST = 1000
_LISTED_PER_EARLIER_CHECK = 16
"""A filter that has been used twice is likely to be used again."""


@dataclass
class _Progress:
    checked: int = 0
    passed: int = 0
    more_than: int = 0
    """The limit of the last listing that failed."""
    listed: Ints | None = None


@functools.lru_cache(_REMEMBERED_FILTERS)
def _progress_of(engine: Engine, snapshot: str, files: FileFilter) -> _Progress:
    """Return what is known of a filter in the snapshot of a transaction that has written nothing."""
    return _Progress()


class FilteredFrames:
    """One search's view of a filter."""

    def __init__(self, connection: Connection, files: FileFilter) -> None:
        self._connection, self._files = connection, files
        ((snapshot,),) = raw(connection).execute("SELECT pg_current_snapshot()::text")
        self._progress = _progress_of(connection.engine, snapshot, files)
        self._checked_earlier = self._progress.checked

    def check(self, frames: Ints) -> Ints:
        """Return those of some distinct frame ids that pass."""
        among = f"unnest({array_literal(frames.tolist())}::int8[]) r(id)"
        passing = fetch_ids(
            self._connection, f"SELECT r.id FROM {among} {JOIN_FILES} WHERE {self._files.condition}"
        )
        passing = np.unique(passing)
        self._progress.checked += len(frames)
        self._progress.passed += len(passing)
        return passing

    def listed(self, expected_checks: int) -> Ints | None:
        """Return the sorted ids of all frames that pass, or None while checking them is cheaper."""
        progress = self._progress
        checks = progress.checked + (expected_checks if progress.checked >= _CHECKS_FOR_A_FORECAST else 0)
        limit = min(
            max(_LISTED_PER_CHECK * checks, _LISTED_PER_EARLIER_CHECK * self._checked_earlier), _MAX_LISTED
        )
        is_due = progress.listed is None and limit > max(_MIN_LISTED, 2 * progress.more_than)
        if is_due and self._may_be_within(limit):
            limit *= 2  # The estimate is rough, and a listing that fails is wasted.
            with bitmap_scans(self._connection) if self._files.columns else nullcontext():
                ids = fetch_ids(self._connection, f"{self._files.frames} LIMIT {limit + 1}")
            if len(ids) > limit:
                progress.more_than = limit
            else:
                progress.listed = np.unique(ids)
        return progress.listed

    def _may_be_within(self, limit: int) -> bool:
        """Judge by the share that has passed, less one frame that may have been luck."""
        ((frames,),) = raw(self._connection).execute(f"SELECT coalesce(max(id), 0) FROM {SCHEMA}.frame")
        return bool((self._progress.passed - 1) * frames <= limit * self._progress.checked)
