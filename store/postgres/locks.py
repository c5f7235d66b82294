"""The advisory lock that keeps classes from changing while sweeps write their rows."""

from collections.abc import Sequence

from sqlalchemy import Connection, func, select

from sightdb.detect.arrays import Ints
from sightdb.store.postgres.database import CATALOG_LOCK
from sightdb.store.postgres.expressions import int_array, raw
from sightdb.store.postgres.schema import SCHEMA

_EXISTING = f"SELECT ARRAY(SELECT id FROM {SCHEMA}.model_version WHERE id = ANY(%s::int[]))"


def stop_writers(connection: Connection) -> None:
    """Wait for sweeps to commit what they are writing, and keep them waiting until this transaction ends."""
    connection.execute(select(func.pg_advisory_xact_lock(CATALOG_LOCK)))


def lock_versions(connection: Connection, ids: Sequence[int] | Ints) -> Sequence[int]:
    """Return those of the version ids that still exist, and block removals until this transaction ends.

    Call it before touching any row that a removal would, or the two can deadlock.
    """
    execute = raw(connection).execute
    execute("SELECT pg_advisory_xact_lock_shared(%s)", [CATALOG_LOCK])
    ((existing,),) = execute(_EXISTING, [int_array(ids)], binary=True)
    return list(existing)
