"""Real Dask workers."""

import os
import signal

import psutil

from sightdb import Settings
from sightdb.indexer.cluster import spread
from sightdb.indexer.job import pin


def crash_on_three(database, scorer, item):
    if item == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return item * item


def test_a_crash_is_blamed_on_its_item_alone_and_nothing_listens_abroad(shapes, database):
    job, addresses, steps = pin(database, Settings("exact"), None, None), set(), []

    def progress(done, total):
        steps.append((done, total))
        if done == 0:
            for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
                addresses.update(
                    c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN
                )

    results = dict(spread(database, job, 2, crash_on_three, range(8), progress))
    assert results == {item: None if item == 3 else item * item for item in range(8)}
    assert steps == [(done, 8) for done in range(9)]
    assert addresses == {"127.0.0.1"}
