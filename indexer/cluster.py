"""Spreads work over Dask. A task is a function of one item, or of a worker's database and scorer too."""

import functools
import itertools
import logging
import signal
import sys
import tempfile
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import dask.config
import dask.system
from distributed import Client, KilledWorker, LocalCluster, WorkerPlugin, as_completed, get_worker

from sightdb.errors import SightdbError
from sightdb.indexer.job import Job
from sightdb.indexer.scorer import Scorer
from sightdb.results import Progress
from sightdb.store.database import Database

Item = TypeVar("Item")
Result = TypeVar("Result")

_IN_FLIGHT_A_WORKER = 4
_CRASHED = object()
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
    Scorer(database, job).warm_up()
    with local_pool(workers, len(items)) as pool:
        pool.client.register_plugin(_Session(database.home, database.url, job))
        progress(0, len(items))
        for done, (index, result) in enumerate(pool.as_finished(functools.partial(_run, task), items), 1):
            yield items[index], None if result is _CRASHED else result
            progress(done, len(items))


class Pool(NamedTuple):
    client: Client
    in_flight: int

    def as_finished(self, task: Callable[[Item], Any], items: Sequence[Item]) -> Iterator[tuple[int, Any]]:
        """A crash takes a worker's other tasks with it, so each is tried alone before it is blamed."""
        suspects = []
        for index, result in self._map(task, enumerate(items), self.in_flight):
            if result is _CRASHED:
                suspects.append((index, items[index]))
            else:
                yield index, result
        yield from self._map(task, iter(suspects), 1)

    def in_order(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Like `map`, for work that cannot go on without any of its results."""
        early, due = {}, 0
        for index, result in self.as_finished(task, items):
            if result is _CRASHED:
                raise SightdbError(
                    "a worker crashed twice, perhaps for lack of memory; try again with --workers 1"
                )
            early[index] = result
            while due in early:
                yield early.pop(due)
                due += 1

    def _map(
        self, task: Any, waiting: Iterator[tuple[int, Item]], in_flight: int
    ) -> Iterator[tuple[int, Any]]:
        running, sent = as_completed(loop=self.client.loop), {}

        def send(count: int) -> None:
            for index, item in itertools.islice(waiting, count):
                future = self.client.submit(_Call(task, item), key=uuid.uuid4().hex)
                sent[future] = index
                running.add(future)

        send(in_flight)
        for future in running:
            try:
                result = future.result()
            except KilledWorker:
                result = _CRASHED
            send(1)
            yield sent.pop(future), result


class _Call:
    """Hides a task and its item from Dask, which would search lists and tuples for work of its own."""

    def __init__(self, task: Callable[[Item], Any], item: Item) -> None:
        self._task, self._item = task, item

    def __call__(self) -> Any:
        warnings.filterwarnings("ignore", module=r"PIL\.")
        return self._task(self._item)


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
def local_pool(workers: int | None, items: int) -> Iterator[Pool]:
    """By default one worker a core, and no more than there are items."""
    workers = max(1, min(items, workers or dask.system.CPU_COUNT))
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
        yield Pool(client, workers * _IN_FLIGHT_A_WORKER)
