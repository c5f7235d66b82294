"""Writes files so that they appear whole, or not at all."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sightdb.errors import SightdbError


@contextmanager
def saving(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Write to a file that gets its name only when it is complete, so that even a kill leaves nothing behind.

    A link is followed. A pipe or a device is written to as it is. A file that is replaced passes on its
    permissions, as far as `mode` allows. See `sightdb.outputs` for whether it may be replaced.
    """
    target = Path(os.path.realpath(path))
    try:
        if path.exists() and not path.is_file():
            with open(path, "wb") as file:
                yield file
            return
        with _open_unnamed(target.parent, mode) as file:
            yield file
            file.flush()
            _publish(file, target, mode & target.stat().st_mode if target.exists() else mode)
    except OSError as error:
        raise SightdbError(f"cannot write {path}: {error.strerror}") from None


def _open_unnamed(folder: Path, mode: int) -> BinaryIO:
    try:
        return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, mode), "w+b")
    except OSError, AttributeError:  # NFS, FAT and systems other than Linux have no O_TMPFILE.
        return tempfile.TemporaryFile(dir=folder)


def _publish(file: BinaryIO, target: Path, mode: int) -> None:
    """Only a rename replaces a file atomically, so the finished file has a hidden name for a moment."""
    hidden = target.with_name(f".sightdb-{secrets.token_hex(8)}")
    try:
        if not _link(file, hidden, mode):
            with open(hidden, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as copy:
                file.seek(0)
                shutil.copyfileobj(file, copy)
                copy.flush()
                os.fsync(copy.fileno())
        hidden.replace(target)
    finally:
        with suppress(OSError):
            hidden.unlink()


def _link(file: BinaryIO, name: Path, mode: int) -> bool:
    """Give an unnamed file a name, and return whether that was possible. It is only with O_TMPFILE."""
    descriptor = file.fileno()
    os.fsync(descriptor)
    try:
        os.fchmod(descriptor, os.fstat(descriptor).st_mode & mode)
        # Python follows the link in /proc only if it is given a descriptor, which an absolute path ignores.
        os.link(f"/proc/self/fd/{descriptor}", name, src_dir_fd=descriptor)
    except OSError:
        return False
    return True


def load_or_create_secret(path: Path) -> str:
    """Return the secret in a private file, first generating one if the file is absent or blank."""
    if not (path.exists() and path.read_text().strip()):
        with saving(path, 0o600) as file:
            file.write(secrets.token_urlsafe(24).encode())
    return path.read_text().strip()
