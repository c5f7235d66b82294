"""Where a job's pictures are scored: on a Dask cluster, or if they are few, on threads of this process."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.pool import ThreadPool
from queue import SimpleQueue
from typing import Any, TypeVar

from sightdb.cores import available_cores
from sightdb.indexer.job import Job
from sightdb.indexer.scorer import Scorer
from sightdb.indexer.sessions import Assignment, perform
from sightdb.store.database import Database

Item = TypeVar("Item")
Result = TypeVar("Result")

Workers = int | str | None
"""So many processes on this machine, by default one a core; or the address of a scheduler."""

_FEW, _MOST_THREADS = 200, 8
"""Of pictures and of classes. Dask takes as long to start as a hundred photos, but scales to more cores."""


def spread(
    database: Database,
    job: Job,
    workers: Workers,
    task: Callable[[Database, Scorer, Item], Result],
    items: Iterable[Item],
    most_workers: int,
) -> Iterator[tuple[Item, Result | None]]:
    """Yield items with their results as they finish. See `Pool.as_finished`."""
    if workers is None and most_workers <= (_FEW if len(job.versions) <= _FEW else _MOST_THREADS):
        threads = max(1, min(most_workers, _MOST_THREADS, available_cores()))
        yield from _on_threads(functools.partial(task, database, Scorer(database, job)), items, threads)
        return
    from sightdb.indexer.cluster import local_pool, remote_pool

    assignment = Assignment.of(database, job, is_local=not isinstance(workers, str))
    if assignment.home:
        Scorer(database, job).warm_up()
    with remote_pool(workers) if isinstance(workers, str) else local_pool(workers, most_workers) as pool:
        yield from pool.as_finished(functools.partial(perform, assignment, task), items)


def _on_threads(
    task: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[tuple[Item, Result]]:
    """This pool's threads do not hold up Ctrl-C."""
    waiting, running = iter(items), 0
    finished = SimpleQueue[Any]()
    with ThreadPool(threads) as pool:
        while True:
            for item in itertools.islice(waiting, threads - running):
                pool.apply_async(lambda own: (own, task(own)), [item], {}, finished.put, finished.put)
                running += 1
            if not running:
                return
            if isinstance(outcome := finished.get(), BaseException):
                raise outcome
            running -= 1
            yield outcome
