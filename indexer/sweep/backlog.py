"""Cuts a sweep's files into tasks, and tracks each file until its last chunk is done."""

import itertools
from collections import deque
from collections.abc import Iterator

from sightdb.indexer.media.files import VIDEO_EXTENSIONS, extension
from sightdb.indexer.media.sources import stamped_size
from sightdb.indexer.sweep.tasks import Failure, TaskResult, WorkItem
from sightdb.store.results.files import WalkedFile

_TASK_SECONDS, _MAX_FILES = 1.0, 512
_MAX_WORKERS = 512
_SMALLEST_VIDEO_PHOTOS, _VIDEO_BYTES_PER_PHOTO = 8, 100_000
_LAST_TASKS = 16
"""Tasks shrink near the end, so that what is left is spread evenly."""


def _is_video(file: WalkedFile) -> bool:
    return extension(file.path) in VIDEO_EXTENSIONS


def _cost_in_photos(file: WalkedFile) -> int:
    """Guess a video's cost from its size. One of unknown size may be of any length."""
    if not _is_video(file):
        return 1
    size = stamped_size(file.stamp or "")
    return _SMALLEST_VIDEO_PHOTOS + int(size) // _VIDEO_BYTES_PER_PHOTO if size.isdecimal() else _MAX_WORKERS


class Backlog:
    """An iterator of tasks, which has more to give whenever a long video has been cut into chunks."""

    def __init__(self, files: Iterator[WalkedFile], count: int) -> None:
        self._files, self._unsent, self._size, self._finished = files, count, 1, 0
        self._alone = deque[WorkItem]()
        self._videos: dict[str, tuple[WalkedFile, int, list[Failure | None]]] = {}
        """The long videos in progress, by path: each with its number of chunks and the outcomes so far."""

    def __iter__(self) -> Backlog:
        return self

    def __next__(self) -> list[WorkItem]:
        task = list[WorkItem]()
        while not self._alone and len(task) < min(self._size, self._unsent // _LAST_TASKS + 1):
            if (file := next(self._files, None)) is None:
                break
            (self._alone if _is_video(file) else task).append(WorkItem(file))
            self._unsent -= 1
        if not (task or self._alone):
            raise StopIteration
        return task or [self._alone.popleft()]

    def max_tasks(self) -> int:
        """Estimate, before any is taken, how many tasks of a photo's cost there are, up to a limit."""
        first = [*itertools.islice(self._files, _MAX_WORKERS)]
        self._files = itertools.chain(first, self._files)
        return min(sum(map(_cost_in_photos, first)), _MAX_WORKERS)

    def try_singly(self, task: list[WorkItem]) -> None:
        """Queue each item again as a task of its own, to find the one that crashed a worker."""
        self._alone += task

    @property
    def progress(self) -> float:
        """Return the number of finished files, counting part of a video as a fraction."""
        return self._finished + sum(len(outcomes) / count for _, count, outcomes in self._videos.values())

    def finish(self, task: list[WorkItem], result: TaskResult) -> Iterator[tuple[WalkedFile, Failure | None]]:
        """Take a task's result, and yield each file that it completes, with its failure if any."""
        if result.seconds:
            at_this_speed = int(_TASK_SECONDS * len(task) / result.seconds)
            self._size = max(1, min(at_this_speed, 4 * len(task), _MAX_FILES))
        for (file, chunk), outcome in zip(task, result.outcomes, strict=True):
            failure = outcome if isinstance(outcome, Failure) else None
            if outcome and not isinstance(outcome, Failure):
                self._alone += outcome
                self._videos[file.path] = file, len(outcome), []
                continue
            if chunk is not None:
                file, count, outcomes = self._videos[file.path]
                outcomes.append(failure)
                if len(outcomes) < count:
                    continue
                failure = next(filter(None, self._videos.pop(file.path)[2]), None)
            self._finished += 1
            yield file, failure
