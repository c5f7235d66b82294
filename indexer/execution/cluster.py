"""Runs tasks on Dask workers, local or remote. No other module imports Dask."""

import asyncio
import functools
import logging
import tempfile
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask.config
from distributed import Client, KilledWorker, LocalCluster
from distributed.client import ClosedClientError
from distributed.utils import silence_logging_cmgr

from sightdb.errors import SightdbError
from sightdb.indexer.execution.executor import Executor, WorkerDiedError
from sightdb.indexer.processes import interrupts_blocked, main_not_rerun
from sightdb.store.postgres.database import first_line

log = logging.getLogger(__name__)


_IN_FLIGHT_PER_THREAD = 3
_RECOUNT_SECONDS, _CONNECT_SECONDS = 2, 10
_LOST = "lost the Dask scheduler; finished work is kept, so run the command again when it is back"
_CONNECTION_ERRORS = OSError, RuntimeError, CancelledError, ClosedClientError
_CONFIG = {
    "distributed.scheduler.allowed-failures": 0,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.low-level-log-length": 10,  # By default the last thousand tasks are kept whole.
    "distributed.admin.tick.limit": "1h",
    # Dask's own setting has every large temporary array mapped afresh, and spends time on page faults.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 256 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 << 20,
}


class DaskExecutor(Executor):
    """Submits tasks through a Dask client."""

    def __init__(self, client: Client) -> None:
        self._client, self._threads, self._counted = client, -1, -float("inf")

    def submit[Result](self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        """Send a call to a worker. Its future raises WorkerDiedError if the worker dies."""
        future = Future[Result]()

        def relay(remote: Any) -> None:
            try:
                future.set_result(remote.result() if remote.status == "error" else self._fetch(remote))
            except BaseException as error:
                future.set_exception(WorkerDiedError() if isinstance(error, KilledWorker) else error)

        def start_relay(remote: Any) -> None:
            """A fetch never returns if the client closes meanwhile. In Dask's thread it would block exit."""
            threading.Thread(target=relay, args=[remote], daemon=True).start()

        with _reaching_scheduler():
            call = _Call(functools.partial(fn, *args, **kwargs))
            self._client.submit(call, key=uuid.uuid4().hex).add_done_callback(start_relay)
        return future

    def _fetch(self, remote: Any) -> Any:
        """If that fails while the scheduler still answers, the result went with its worker."""
        with suppress(*_CONNECTION_ERRORS):
            return remote.result()
        with _reaching_scheduler():
            self._client.nthreads()
        raise WorkerDiedError

    @property
    def capacity(self) -> int:
        """Return a few tasks for each thread, counting again at times, since workers come and go."""
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:
            with _reaching_scheduler():
                threads = sum(self._client.nthreads().values())
            if not threads and self._threads < 0:
                log.warning("The scheduler has no workers; waiting for one to join.")
            self._threads, self._counted = threads, time.monotonic()
        return _IN_FLIGHT_PER_THREAD * max(self._threads, 1)


@contextmanager
def _reaching_scheduler() -> Iterator[None]:
    try:
        yield
    except _CONNECTION_ERRORS:
        raise SightdbError(_LOST) from None


class _Call:
    """Hides a task and its item from Dask, which would search lists and tuples for work of its own."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self._call = call

    def __call__(self) -> Any:
        warnings.filterwarnings("ignore", module=r"PIL\.")
        return self._call()


@contextmanager
def start_local(workers: int) -> Iterator[DaskExecutor]:
    """Start a private cluster of single-threaded processes for the block."""
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="sightdb-dask-"))
        stack.enter_context(dask.config.set({**_CONFIG, "temporary-directory": scratch}))
        stack.enter_context(main_not_rerun())
        with interrupts_blocked():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=0,  # Mapped pages would count as a worker's memory.
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                security=True,  # Whoever reaches a scheduler can run code, other local accounts included.
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
            stack.callback(cluster.sync, _close_workers, cluster)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        yield DaskExecutor(client)


async def _close_workers(cluster: LocalCluster) -> None:
    """Dask would first retire them, to save results that nobody wants, and that can fail among busy ones."""
    await asyncio.gather(*(nanny.close() for nanny in cluster.workers.values()))
    cluster.workers.clear()


@contextmanager
def connect(address: str) -> Iterator[DaskExecutor]:
    """Connect to a scheduler for the block. TLS settings come from Dask's own configuration."""
    try:
        with interrupts_blocked():
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        cause = first_line(error.__cause__ or error).rpartition(">: ")[2] or "no answer"
        raise SightdbError(
            f"cannot reach the scheduler at {address}: {cause}; check SIGHTDB_SCHEDULER and the TLS settings"
        ) from None
    with silence_logging_cmgr(logging.CRITICAL), client:
        yield DaskExecutor(client)
