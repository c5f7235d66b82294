"""Measures the CPU time of a store's users, which other work on the machine changes less than the clock."""

import time
from collections.abc import Callable

import psutil

from sightdb import Library

Clock = Callable[[], float]
"""Returns seconds."""

_OPEN_SINCE = """
    SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND usename = user
    AND backend_start >= to_timestamp(%s) AND pid <> pg_backend_pid()
"""


def cpu_clock(library: Library) -> Clock:
    """Return a clock that adds up this process, its children, and the Postgres backends that are newer.

    It counts those that are running now, which must outlast it. Postgres must be on this machine.
    """
    this = psutil.Process()
    with library._database.session() as session:
        backends = [pid for (pid,) in session.execute(_OPEN_SINCE, [this.create_time()])]
    pids = [this.pid, *backends, *(child.pid for child in this.children())]
    clock_ids = [~pid << 3 | 2 for pid in pids]  # What clock_getcpuclockid gives on Linux.
    return lambda: sum(map(time.clock_gettime, clock_ids))
