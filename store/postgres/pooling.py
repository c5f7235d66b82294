"""Refuses a connection pooler that does not keep sessions, such as pgbouncer in transaction mode."""

import secrets
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import psycopg

from sightdb.errors import SightdbError

_RELEASE_SECONDS = 5
_HELD_HERE = """
    SELECT pid = pg_backend_pid() FROM pg_locks
    WHERE locktype = 'advisory' AND classid = %s::integer AND objid = %s::integer AND objsubid = 2
"""


def is_pooled(connection: psycopg.Connection[Any]) -> bool:
    """Return whether a pooler is in between, which shows in the made-up process id that it reports."""
    return connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,)


def require_sessions(connect: Callable[[], psycopg.Connection[Any]]) -> None:
    """Raise unless a session's lock stays with its client, and ends when that client leaves.

    Every backend sees the lock, so the result does not depend on which ones the pooler hands out. Only one
    connection is open at a time, so clients that start together cannot wait on each other for a full pool.
    """
    key = [secrets.randbits(31), secrets.randbits(31)]
    with closing(connect()) as first:
        first.autocommit, first.prepare_threshold = True, None
        first.execute("SELECT pg_advisory_lock(%s::integer, %s::integer)", key)
        stayed_with_client = first.execute(_HELD_HERE, key).fetchone() == (True,)
    with closing(connect()) as second:
        second.autocommit, second.prepare_threshold = True, None
        deadline = time.monotonic() + _RELEASE_SECONDS
        while (holder := second.execute(_HELD_HERE, key).fetchone()) == (False,):
            if time.monotonic() > deadline:
                break
            time.sleep(0.01)  # The pooler may still be resetting the first client's backend.
        if stayed_with_client and holder is None:
            return
        second.execute("SELECT pg_advisory_unlock(%s::integer, %s::integer)", key)
    raise SightdbError(
        "SIGHTDB_DATABASE_URL names a connection pooler that shares sessions between clients, as pgbouncer "
        "does in transaction mode, and sightdb needs its own for temporary tables and locks; connect to "
        "Postgres itself, or set pool_mode = session with the default server_reset_query"
    )
