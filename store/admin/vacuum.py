"""Vacuums the tables after a large sweep or a restore."""

from collections.abc import Sequence
from typing import Any

import psycopg

from sightdb.store.postgres.schema import SCHEMA

_ROWS_WORTH_A_VACUUM = 20_000
_SWEPT_TABLES = (
    *("content", "file", "frame", "file_frame", "coverage", "detection", "class_tally"),
    *("track", "track_box", "file_track"),
)


def vacuum_after_writes(
    session: psycopg.Connection[Any], rows_written: int, names: Sequence[str] = _SWEPT_TABLES
) -> None:
    """Vacuum if many rows were written. The embedded server seldom runs long enough for autovacuum."""
    if rows_written >= _ROWS_WORTH_A_VACUUM:
        tables = ", ".join(f"{SCHEMA}.{table}" for table in names)
        session.execute(f"VACUUM (ANALYZE, SKIP_LOCKED) {tables}")
