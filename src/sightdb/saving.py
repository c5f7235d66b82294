"""Writes files so that they appear whole, or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sightdb.errors import SightdbError


@contextmanager
def saving(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A link is followed. A pipe or a device is written to as it is."""
    target = Path(os.path.realpath(path))
    partial = target.parent / f".{target.name}.{os.getpid()}"
    try:
        if path.exists() and not path.is_file():
            with open(path, "wb") as file:
                yield file
            return
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise SightdbError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def kept_secret(path: Path) -> str:
    """The text in a file that only this account may read. It is made up if the file is absent or blank."""
    if not (path.exists() and path.read_text().strip()):
        with saving(path, 0o600) as file:
            file.write(secrets.token_urlsafe(24).encode())
    return path.read_text().strip()
