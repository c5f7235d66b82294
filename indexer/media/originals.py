"""Makes sure that an indexed file still has the bytes that were swept, and says why if it cannot be used.

A file's stamp also changes with its mode, its owner or its number of links. So a file with a new stamp is
hashed, and the process remembers the digest for as long as that stamp lasts.
"""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sightdb.errors import UnreadableFileError
from sightdb.indexer.media.sources import examine, is_url, stamped_size

_CHANGED = "it has changed since it was swept"
_REMEMBERED_FILES = 10_000


class _Digest:
    """A file's digest, which only one of the threads that ask for it computes."""

    def __init__(self, path: str, stamp: str | None) -> None:
        self._path, self._stamp, self._lock, self._value = path, stamp, threading.Lock(), b""

    def value(self) -> bytes:
        from sightdb.indexer.media.files import Media

        with self._lock:
            if not self._value:
                media = Media(self._path)
                digest = media.digest()
                if media.stamp() != self._stamp or media.has_changed():
                    raise UnreadableFileError(self._path, _CHANGED)
                self._value = digest
            return self._value


_remembered_digest = functools.lru_cache(_REMEMBERED_FILES)(_Digest)


def require_unchanged(path: str, stamp: str | None, sha256: bytes) -> str | None:
    """Raise UnreadableFileError unless a file is as a sweep found it. Return the stamp that it has now."""
    with _explaining(path):
        current = examine(path)[1]
        if current is None:  # Its server tells no version, so nothing can be remembered.
            is_unchanged = _Digest(path, current).value() == sha256
        elif stamp is not None and stamped_size(current) != stamped_size(stamp):
            is_unchanged = False
        else:
            is_unchanged = current == stamp or _remembered_digest(path, current).value() == sha256
    if not is_unchanged:
        raise UnreadableFileError(path, _CHANGED)
    return current


@contextmanager
def unchanged(path: str, stamp: str | None, sha256: bytes) -> Iterator[None]:
    """Raise UnreadableFileError unless a file is as a sweep found it, before and after a block reads it."""
    before = require_unchanged(path, stamp, sha256)
    with _explaining(path):
        try:
            yield
        finally:
            if examine(path)[1] != before:
                require_unchanged(path, stamp, sha256)


@contextmanager
def _explaining(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError, NotADirectoryError:
        raise UnreadableFileError(path, _why_absent(path)) from None
    except PermissionError:
        raise UnreadableFileError(path, "there is no permission to read it") from None
    except OSError as error:
        raise UnreadableFileError(path, f"it cannot be read: {error.strerror or error}") from None


def _why_absent(path: str) -> str:
    """A drive that is unplugged leaves an empty mount point, or none."""
    has_neighbours = is_url(path)
    with suppress(OSError), os.scandir(os.path.dirname(path)) as entries:
        has_neighbours = any(entries)
    if has_neighbours:
        return "it has been moved or deleted"
    return "its drive is not there, or all of its folder has been moved or deleted"
