"""Decides whether an output may replace the file at its path.

Exports and pictures are made again and again under one name, so sightdb may replace those that it wrote. It
keeps a receipt for each, the file's path and SHA-256, and so can tell when one has been edited. Receipts
belong to the user rather than to a store, since pictures can be saved with no store open.

A file may have the form of such an output and no receipt: an earlier version or another machine wrote it, or
it is a copy. Whether it was edited cannot be known, so it is replaced and kept as NAME.bak.
"""

import hashlib
import itertools
import logging
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs

from sightdb.errors import SightdbError
from sightdb.saving import saving

log = logging.getLogger(__name__)

Recogniser = Callable[[Path], bool]
"""Tells whether a file has the form of one kind of output."""


def require_absent(path: Path, replace: bool) -> None:
    """Refuse any file at `path`. This is for packs and backups, which may be the only copy of their data."""
    if not replace and path.is_file():
        raise _refusal(path, "exists")


def require_replaceable(path: Path, replace: bool, recognise: Recogniser | None) -> bool:
    """Refuse a file that is the user's work. Return whether a file that may be replaced must be kept.

    Without `recognise` only a receipt counts, even for an empty file, which may be labels that were deleted.
    """
    if replace or not path.is_file() or (recognise and not path.stat().st_size):
        return False
    written = _read_receipt(path)
    if written and written == _digest(path):
        return False
    if written:
        raise _refusal(path, "has changed since sightdb wrote it")
    if not (recognise and recognise(path)):
        raise _refusal(path, "exists, and sightdb did not write it")
    return True


@contextmanager
def saving_output(path: Path, replace: bool, recognise: Recogniser | None) -> Iterator[BinaryIO]:
    """Save an export or a picture as `saving` does, if it may replace what is there, and keep its receipt."""
    require_replaceable(path, replace, recognise)
    with saving(path) as file:
        yield file
        if require_replaceable(path, replace, recognise):  # Again, since writing may have taken minutes.
            _set_aside(path.resolve())
    if path.is_file():
        _write_receipt(path)


def _refusal(path: Path, cause: str) -> SightdbError:
    return SightdbError(f"{path} {cause}; give another name, or --replace (in Python, replace=True)")


def _set_aside(path: Path) -> None:
    suffixes = itertools.chain([".bak"], (f".{number}.bak" for number in itertools.count(2)))
    copies = (path.with_name(path.name + suffix) for suffix in suffixes)
    copy = path.rename(next(itertools.filterfalse(os.path.lexists, copies)))
    log.warning("The earlier %s may have been edited, so it is kept as %s.", path.name, copy)


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@contextmanager
def _receipts() -> Iterator[sqlite3.Connection]:
    folder = platformdirs.user_state_path("sightdb")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with closing(sqlite3.connect(folder / "outputs.sqlite", isolation_level=None)) as receipts:
        receipts.execute("CREATE TABLE IF NOT EXISTS receipt (path BLOB PRIMARY KEY, sha256 BLOB NOT NULL)")
        yield receipts


def _read_receipt(path: Path) -> bytes | None:
    with suppress(OSError, sqlite3.Error), _receipts() as receipts:
        rows = receipts.execute("SELECT sha256 FROM receipt WHERE path = ?", [bytes(path.resolve())])
        for (digest,) in rows:
            return bytes(digest)
    return None


def _write_receipt(path: Path) -> None:
    """An account with no writable home keeps no receipts. Its outputs are then recognised by their form."""
    with suppress(OSError, sqlite3.Error), _receipts() as receipts:
        receipts.execute("REPLACE INTO receipt VALUES (?, ?)", [bytes(path.resolve()), _digest(path)])
