"""The folder that holds downloaded checkpoints and built graphs. Everything in it can be made again."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from sightdb.errors import SightdbError

_MANIFEST = "digests.json"
_QUICKLY_HASHED_BYTES = 16 << 20


def cache_root() -> Path:
    return Path(os.environ.get("SIGHTDB_MODEL_CACHE") or platformdirs.user_cache_path("sightdb") / "models")


def file_digest(path: Path) -> bytes:
    """Return a file's SHA-256. That of a large one is remembered until the file is written to or replaced."""
    stat = path.stat()
    identity = f"{stat.st_dev}-{stat.st_ino}-{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ctime_ns}"
    memo = cache_root() / "digests" / identity
    with suppress(OSError):
        if len(digest := memo.read_bytes()) == hashlib.sha256().digest_size:
            return digest
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
    if stat.st_size > _QUICKLY_HASHED_BYTES:
        with suppress(OSError):
            memo.parent.mkdir(parents=True, exist_ok=True)
            memo.write_bytes(digest)
    return digest


@contextmanager
def writing(entry: Path) -> Iterator[None]:
    """Wait until no other process or thread is writing this entry of the cache."""
    from filelock import FileLock

    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{entry}.lock"):
            yield
    except OSError as error:
        raise SightdbError(
            f"cannot write {entry}: {error.strerror or error}; set SIGHTDB_MODEL_CACHE to another folder"
        ) from None


def built(entry: Path, build: Callable[[Path], None]) -> Path:
    """Return the folder `entry`. If it is missing or damaged, `build` first fills it anew."""
    if not _is_intact(entry):
        with writing(entry):
            if not _is_intact(entry):
                shutil.rmtree(entry, ignore_errors=True)  # Whoever has the old files mapped keeps them.
                entry.mkdir()
                build(entry)
                for path in entry.iterdir():
                    with path.open("rb") as file:
                        os.fsync(file.fileno())
                digests = {path.name: file_digest(path).hex() for path in entry.iterdir()}
                (entry / _MANIFEST).write_text(json.dumps(digests))
    return entry


def _is_intact(entry: Path) -> bool:
    try:
        digests = dict(json.loads((entry / _MANIFEST).read_bytes()))
        return all(file_digest(entry / name).hex() == digest for name, digest in digests.items())
    except OSError, TypeError, ValueError:
        return False
