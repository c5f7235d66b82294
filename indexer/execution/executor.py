"""One executor for all parallel work, on threads of this process or on Dask."""

import concurrent.futures
import itertools
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from queue import SimpleQueue
from typing import Any, NamedTuple

from sightdb.cores import available_cores
from sightdb.errors import SightdbError
from sightdb.results import Progress

THREADS = "threads"
"""In place of a scheduler's address: start no Dask."""


class Workers(NamedTuple):
    """Where work runs."""

    number: int | None = None
    """Processes or threads on this machine. By default there is one for each core."""
    scheduler: str | None = None
    """The address of a Dask scheduler, THREADS, or None for a Dask cluster on this machine."""

    def here(self) -> Workers:
        """Return the same for work that cannot leave this machine."""
        return self if self.scheduler == THREADS else self._replace(scheduler=None)

    def start(self, max_tasks: int) -> AbstractContextManager[Executor]:
        """Return a context manager that starts an executor, with no more local workers than tasks."""
        count = max(1, min(max_tasks, self.number or available_cores()))
        if self.scheduler == THREADS:
            return Threads(count)
        from sightdb.indexer.execution import cluster

        return cluster.connect(self.scheduler) if self.scheduler else cluster.start_local(count)


class WorkerDiedError(Exception):
    """A process died while it ran a task, which may or may not be that task's fault."""


class Executor(concurrent.futures.Executor, ABC):
    """An executor whose `map` and `as_finished` take items only as needed, and survive a worker's crash."""

    @property
    @abstractmethod
    def capacity(self) -> int:
        """Return how many tasks are worth having in flight."""

    def as_finished[Item, Result](
        self, task: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Result | None]]:
        """Yield each item with its result, or with None if its worker dies twice, the second time alone.

        `items` is asked again after each result, even if it had run out, so results may add to it.
        """
        waiting, suspects = iter(items), deque[Item]()
        sent, finished, alone = dict[Future[Result], Item](), SimpleQueue[Future[Result]](), False
        while True:
            if not sent:
                alone = bool(suspects)
            room = 0 if suspects else max(self.capacity - len(sent), 0)
            for item in [suspects.popleft()] if alone else itertools.islice(waiting, room):
                future = self.submit(task, item)
                sent[future] = item
                future.add_done_callback(finished.put)
            if not sent:
                return
            item = sent.pop(future := finished.get())
            if not isinstance(future.exception(), WorkerDiedError):
                yield item, future.result()
            elif alone:
                yield item, None
            else:
                suspects.append(item)

    def map[Result](self, fn: Callable[..., Result], *iterables: Iterable[Any], **_: Any) -> Iterator[Result]:
        """Yield results in order, for work that cannot go on without any of them."""
        early, next_index = {}, 0
        calls = ((index, fn, arguments) for index, arguments in enumerate(zip(*iterables, strict=False)))
        for (index, *_call), result in self.as_finished(_apply, calls):
            if result is None:
                raise SightdbError(
                    "a worker crashed twice, perhaps for lack of memory; try again with --workers 1"
                )
            (early[index],) = result
            while next_index in early:
                yield early.pop(next_index)
                next_index += 1


def _apply[Result](call: tuple[int, Callable[..., Result], tuple[Any, ...]]) -> tuple[Result]:
    return (call[1](*call[2]),)


class Threads(Executor):
    """A thread pool that, unlike the standard library's, does not hold up Ctrl-C."""

    def __init__(self, count: int | None = None) -> None:
        self._calls, self._is_open = SimpleQueue[Any](), True
        self._threads = [
            threading.Thread(target=self._work, daemon=True) for _ in range(count or available_cores())
        ]
        for thread in self._threads:
            thread.start()

    @property
    def capacity(self) -> int:
        return 2 * len(self._threads)

    def submit[Result](self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        self._calls.put((future := Future[Result](), lambda: fn(*args, **kwargs)))
        return future

    def __exit__(self, kind: type[BaseException] | None, *_: Any) -> None:
        """Drop the tasks that have not begun, and wait for the others unless the user has interrupted."""
        self._is_open = False
        for _thread in self._threads:
            self._calls.put(None)
        for thread in self._threads if kind is None or issubclass(kind, Exception) else ():
            thread.join()

    def _work(self) -> None:
        for future, call in iter(self._calls.get, None):
            try:
                future.set_result(call()) if self._is_open else future.cancel()
            except BaseException as error:
                future.set_exception(error)


@contextmanager
def counted_map(workers: Workers, total: int, progress: Progress) -> Iterator[Callable[..., Iterator[Any]]]:
    """Start workers, and yield a `map` over them that reports each item as one of `total` steps."""
    counter = itertools.count(1)
    with workers.start(total) as executor:

        def each(task: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
            for result in executor.map(task, items):
                progress(min(next(counter), total - 1), total)
                yield result

        progress(0, total)
        yield each
        progress(total, total)
