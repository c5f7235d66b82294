"""Cuts a sweep's files into tasks, and follows each file until its last piece is done."""

import itertools
from collections import deque
from collections.abc import Iterator

from sightdb.indexer.media.files import VIDEO_EXTENSIONS, extension
from sightdb.indexer.sweep.tasks import Done, Failure, Piece
from sightdb.store.results.files import WalkedFile

_TASK_SECONDS, _MOST_FILES = 1.0, 512
_MOST_WORKERS = 512
_LAST_TASKS = 16
"""Tasks shrink near the end, so that what is left is shared out."""


def _is_video(seen: WalkedFile) -> bool:
    return extension(seen.path) in VIDEO_EXTENSIONS


class Backlog:
    """An iterator of tasks, which has more to give whenever a long video has been cut into chunks."""

    def __init__(self, files: Iterator[WalkedFile], count: int) -> None:
        self._files, self._unsent, self._size, self._finished = files, count, 1, 0
        self._alone = deque[Piece]()
        self._videos: dict[str, tuple[WalkedFile, int, list[Failure | None]]] = {}
        """Each with its number of pieces, and the outcomes so far."""

    def __iter__(self) -> "Backlog":
        return self

    def __next__(self) -> list[Piece]:
        task = list[Piece]()
        while not self._alone and len(task) < min(self._size, self._unsent // _LAST_TASKS + 1):
            if (seen := next(self._files, None)) is None:
                break
            (self._alone if _is_video(seen) else task).append(Piece(seen))
            self._unsent -= 1
        if not (task or self._alone):
            raise StopIteration
        return task or [self._alone.popleft()]

    def most_tasks(self) -> int:
        """Before any is taken: how many can run at once, as far as is known. A video may make any number."""
        first = [*itertools.islice(self._files, _MOST_WORKERS)]
        self._files = itertools.chain(first, self._files)
        return _MOST_WORKERS if any(map(_is_video, first)) else len(first)

    def try_singly(self, task: list[Piece]) -> None:
        self._alone += task

    @property
    def progress(self) -> float:
        """In files."""
        return self._finished + sum(len(outcomes) / count for _, count, outcomes in self._videos.values())

    def finish(self, task: list[Piece], done: Done) -> Iterator[tuple[WalkedFile, Failure | None]]:
        """Take a task's result, and yield the files that it has ended."""
        if done.seconds:
            self._size = max(
                1, min(int(_TASK_SECONDS * len(task) / done.seconds), 4 * len(task), _MOST_FILES)
            )
        for (seen, chunk), outcome in zip(task, done.outcomes, strict=True):
            failure = outcome if isinstance(outcome, Failure) else None
            if outcome and not isinstance(outcome, Failure):
                self._alone += outcome
                self._videos[seen.path] = seen, len(outcome), []
                continue
            if chunk is not None:
                seen, count, outcomes = self._videos[seen.path]
                outcomes.append(failure)
                if len(outcomes) < count:
                    continue
                failure = next(filter(None, self._videos.pop(seen.path)[2]), None)
            self._finished += 1
            yield seen, failure
