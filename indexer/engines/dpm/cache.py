"""A run's feature cache and checkpoints: files that its workers share, and that outlive a killed run."""

import fcntl
import os
import pickle
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from sightdb.errors import SightdbError

_DAMAGED = "is-damaged"
_KEPT_SECONDS = 7 * 24 * 3600


class Cache(NamedTuple):
    """A folder of pickles. Only this account can write there, and only the same release reads them."""

    folder: Path

    def has(self, key: str) -> bool:
        """Return whether a value is stored under the key."""
        return (self.folder / key).exists()

    def get(self, key: str) -> Any:
        """Load a value. If it is damaged, have the next run start afresh."""
        try:
            with (self.folder / key).open("rb") as file:
                return pickle.load(file)
        except FileNotFoundError, EOFError, pickle.UnpicklingError:  # As after a power cut.
            (self.folder / _DAMAGED).touch()
            raise SightdbError(
                f"the checkpoint {self.folder / key} is damaged; run again to start afresh"
            ) from None

    def put(self, key: str, value: Any) -> None:
        """Store a value atomically."""
        partial = self.folder / f"partial-{os.getpid()}-{key}"
        try:
            with partial.open("wb") as file:
                pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
            partial.replace(self.folder / key)
        except OSError as error:
            raise SightdbError(
                f"cannot write in {self.folder}: {error.strerror}; run again to resume"
            ) from None

    def drop(self, pattern: str) -> None:
        """Delete the values whose keys match a glob."""
        for path in self.folder.glob(pattern):
            path.unlink(missing_ok=True)


@contextmanager
def open_cache(home: Path, digest: bytes) -> Iterator[Cache]:
    """Lock a run's cache, and delete it if the block succeeds. Abandoned ones go after a week."""
    root = home / "training"
    root.mkdir(0o700, exist_ok=True)
    cache = Cache(root / digest.hex()[:24])
    for folder in root.iterdir():
        with suppress(OSError):
            if folder != cache.folder and folder.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(folder)
    cache.folder.mkdir(exist_ok=True)
    with (cache.folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SightdbError("the same training is already running; wait for it") from None
        cache.drop("*-*" if cache.has(_DAMAGED) else "partial-*")
        yield cache
        shutil.rmtree(cache.folder)
