"""Vacuums the tables after a large sweep or a restore."""

from typing import Any

import psycopg

from sightdb.store.postgres.schema import SCHEMA

_ROWS_WORTH_A_VACUUM = 20_000
_SWEPT_TABLES = ("content", "file", "frame", "file_frame", "coverage", "detection", "class_tally")


def vacuum_after_writes(session: psycopg.Connection[Any], rows_written: int) -> None:
    """The embedded server seldom runs long enough to vacuum by itself, and searches are slower until then."""
    if rows_written >= _ROWS_WORTH_A_VACUUM:
        session.execute(
            f"VACUUM (ANALYZE, SKIP_LOCKED) {', '.join(f'{SCHEMA}.{own}' for own in _SWEPT_TABLES)}"
        )
