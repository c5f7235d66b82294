"""Spreads work over Dask. A task is a plain function of a worker's database, its scorer and one item."""

import itertools
import logging
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any, TypeVar

import dask.config
import dask.system
from distributed import Client, KilledWorker, LocalCluster, WorkerPlugin, as_completed, get_worker

from sightdb.indexer.job import Job
from sightdb.indexer.scorer import Scorer
from sightdb.results import Progress
from sightdb.store.database import Database

Item = TypeVar("Item")
Result = TypeVar("Result")

_IN_FLIGHT_A_WORKER = 4
_CONFIG = {
    "distributed.scheduler.allowed-failures": 0,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.limit": "1h",
    # Dask's own setting has every large temporary array mapped afresh, and spends time on page faults.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 256 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 << 20,
}


class _Session(WorkerPlugin):
    """A worker's connection and scorer, opened by its first task. A restarted worker gets one too."""

    name = "sightdb"

    def __init__(self, home: Path, url: str | None, job: Job) -> None:
        self._home, self._url, self._job = home, url, job
        self._opened: tuple[Database, Scorer] | None = None

    def opened(self) -> tuple[Database, Scorer]:
        if self._opened is None:
            warnings.filterwarnings("ignore", module=r"PIL\.")
            database = Database(self._home, self._url)
            self._opened = database, Scorer(database, self._job)
        return self._opened


def _run(task: Callable[[Database, Scorer, Item], Result], item: Item) -> Result:
    session: Any = get_worker().plugins[_Session.name]
    database, scorer = session.opened()
    return task(database, scorer, item)


def spread(
    database: Database,
    job: Job,
    workers: int | None,
    task: Callable[[Database, Scorer, Item], Result],
    items: Sequence[Item],
    progress: Progress,
) -> Iterator[tuple[Item, Result | None]]:
    """Yield items with their results as they finish. The result is None if the item crashes a worker."""
    count = min(len(items), workers or dask.system.CPU_COUNT)
    Scorer(database, job).warm_up()
    with _local_client(count) as client:
        client.register_plugin(_Session(database.home, database.url, job))
        progress(0, len(items))
        for done, finished in enumerate(_map_fairly(client, task, items, count * _IN_FLIGHT_A_WORKER), 1):
            yield finished
            progress(done, len(items))


def _map_fairly(
    client: Client, task: Any, items: Sequence[Item], in_flight: int
) -> Iterator[tuple[Item, Any]]:
    """A crash takes a worker's other tasks with it, so each is tried alone before it is blamed."""
    suspects = []
    for item, result in _map(client, task, items, in_flight):
        if result is None:
            suspects.append(item)
        else:
            yield item, result
    yield from _map(client, task, suspects, 1)


def _map(client: Client, task: Any, items: Sequence[Item], in_flight: int) -> Iterator[tuple[Item, Any]]:
    waiting, running, sent = iter(items), as_completed(loop=client.loop), {}

    def send(count: int) -> None:
        for item in itertools.islice(waiting, count):
            future = client.submit(_run, task, item, pure=False)
            sent[future] = item
            running.add(future)

    send(in_flight)
    for future in running:
        try:
            result = future.result()
        except KilledWorker:
            result = None
        send(1)
        yield sent.pop(future), result


@contextmanager
def _main_not_rerun() -> Iterator[None]:
    """Workers need nothing from the user's script, which a spawned process would otherwise run again."""
    main = sys.modules["__main__"]
    own, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = own


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Threads and processes started here never see Ctrl-C, so that the caller alone handles it."""
    resource_tracker.ensure_running()  # Starting it later would lift the block.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _local_client(workers: int) -> Iterator[Client]:
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="sightdb-dask-"))
        stack.enter_context(dask.config.set({**_CONFIG, "temporary-directory": scratch}))
        stack.enter_context(_main_not_rerun())
        with _interrupts_held():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,  # A decoder's crash then takes little with it.
                memory_limit=0,  # Mapped pages would count as a worker's memory.
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                security=True,  # Whoever reaches a scheduler can run code, other local accounts included.
                silence_logs=logging.CRITICAL,
            )
            client = stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
        yield client
