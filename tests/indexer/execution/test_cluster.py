"""Real Dask workers."""

import os
import queue
import signal
import subprocess
import threading
import time
from contextlib import suppress

import distributed
import psutil
import pytest

from sightdb import Settings
from sightdb.indexer.execution.executor import Workers
from sightdb.indexer.scoring.job import create_job
from sightdb.indexer.scoring.parallel import map_with_scorer
from tests import made

pytestmark = pytest.mark.usefixtures("dask")


def crash_on_three(database, scorer, item):
    if item == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return item * item


def test_a_crash_is_blamed_on_its_item_alone_and_nothing_listens_abroad(shapes, database):
    job = create_job(database, Settings("exact"), None, None)
    addresses = set()
    results = {}
    for item, result in map_with_scorer(database, job, Workers(2), crash_on_three, range(8), 8):
        if not results:
            for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
                with suppress(psutil.Error):
                    addresses.update(
                        c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN
                    )
        results[item] = result
    assert results == {item: None if item == 3 else item * item for item in range(8)}
    assert addresses == {"127.0.0.1"}


def test_a_lost_result_is_computed_again_and_closing_needs_no_retirement(monkeypatch):
    fetch, failures = distributed.Future.result, [ConnectionResetError()]

    def fail_once(future):
        if failures:
            raise failures.pop()
        return fetch(future)

    async def break_off(*_, **__):
        raise distributed.comm.CommClosedError

    monkeypatch.setattr(distributed.Future, "result", fail_once)
    monkeypatch.setattr(distributed.Scheduler, "retire_workers", break_off)  # As it may after Ctrl-C.
    with Workers(1).start(2) as executor:
        assert ([*executor.map(abs, [-1, -2])], failures) == ([1, 2], [])

        # Nor does a fetch that never ends hold up other results, or the end of the process.
        stuck, released = queue.SimpleQueue(), threading.Event()

        def hang(future):
            stuck.put(threading.current_thread())
            released.wait()

        monkeypatch.setattr(distributed.Future, "result", hang)
        executor.submit(abs, -3)
        try:
            assert stuck.get(timeout=60).daemon
            monkeypatch.setattr(distributed.Future, "result", fetch)
            assert executor.submit(abs, -4).result(60) == 4
        finally:
            released.set()


@pytest.mark.parametrize("workers", [["--workers", "1"], []], ids=["Dask", "threads"])
def test_ctrl_c_stops_quietly_and_keeps_finished_work(shapes, tmp_path, workers):
    for seed in range(60):
        made.scene("ring", size=(640, 480), seed=seed).save(tmp_path / f"{seed}.jpg")
    command = [made.PROGRAM, "index", tmp_path, "--levels", "20", *workers]
    # A shell starts background jobs, such as these tests, with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as sweep:
        signal.signal(signal.SIGINT, before)
        while sweep.poll() is None and not shapes.status().frames:
            time.sleep(0.05)
        os.killpg(sweep.pid, signal.SIGINT)
        said = sweep.communicate(timeout=120)[1]
    assert (sweep.returncode, said.split()[-1], "Traceback" in said) == (1, "Aborted!", False)
    assert 0 < shapes.status().frames < 60
