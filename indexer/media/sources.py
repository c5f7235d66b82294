"""Reads local paths and URLs alike, raising OSError on failure. No other module imports fsspec."""

import errno
import functools
import io
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.media.isolated import still_working
from sightdb.indexer.media.sidecars import sidecar_orientation

_URL = re.compile(r"([A-Za-z][\w+.-]+)://([^/]*)")
_WHOLE_BYTES = 64 << 20
"""A remote file up to this size is fetched in one request."""
_BLOCK_BYTES = 8 << 20
_GONE_STATUSES = (404, 410)
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "last_modified", "Last-Modified", "modify")


def is_url(path: str) -> bool:
    """Return whether a path starts with a scheme, such as `s3:

    `.
    """
    return _URL.match(path) is not None


def canonical(path: str | os.PathLike[str]) -> str:
    """Return the name by which a file or folder is known: its real absolute path, or its URL."""
    path = os.fspath(path)
    if not (match := _URL.match(path)):
        return os.path.realpath(path)
    scheme, host = match[1].lower(), match[2]
    if scheme == "file":
        return os.path.realpath(path[len("file://") :])
    if re.match(r"[^@]*:.*@", host):
        raise SightdbError(
            f"a {scheme} URL holds a password, which would be stored; give it in fsspec's configuration"
        )
    return f"{scheme}://{host}{path[match.end() :].rstrip('/')}"


@functools.lru_cache
def _filesystem(scheme: str, host: str) -> Any:
    import fsspec

    try:
        return fsspec.url_to_fs(f"{scheme}://{host}/", use_listings_cache=False)[0]
    except (ImportError, ValueError) as error:
        remedy = "install sightdb with its extra `s3`" if scheme in ("s3", "http", "https") else error
        raise SightdbError(f"cannot read {scheme}:// URLs; {remedy}") from None


@contextmanager
def _remote(url: str) -> Iterator[Any]:
    """Yield the URL's filesystem, and turn the errors of each kind of filesystem into OSError."""
    match = _URL.match(url)
    assert match
    try:
        yield _filesystem(match[1], match[2])
    except SightdbError:
        raise
    except Exception as error:
        # fsspec's HTTP client reports any failure as FileNotFoundError, with the real one as its cause.
        failure = error.__cause__ if isinstance(error, FileNotFoundError) and error.__cause__ else error
        status = getattr(failure, "status", None)
        if match[1] in ("http", "https"):
            is_gone = status in _GONE_STATUSES or isinstance(failure, FileNotFoundError)
        else:
            is_gone = isinstance(error, FileNotFoundError) and (
                isinstance(failure, FileNotFoundError) or not isinstance(failure, OSError)
            )
        if is_gone:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url) from None
        cause = f"the server answered {status}" if status else str(failure) or type(failure).__name__
        raise OSError(errno.EIO, cause, url) from None


def local_stamp(status: os.stat_result) -> str:
    """Return a file's size and times. The change time catches an edit that restored the other two."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _remote_stamp(info: Mapping[str, Any]) -> str | None:
    return next((f"{info['size']} {info[key]}" for key in _VERSION_KEYS if info.get(key)), None)


def stamped_size(stamp: str) -> str:
    """Return the part of a local or remote stamp that is the file's size."""
    return stamp.partition(" ")[0]


def orientation_override(path: str | os.PathLike[str], siblings: Container[str] | None = None) -> int | None:
    """Return the orientation in the file's XMP sidecar, if any. Only local files have sidecars."""
    return None if is_url(os.fspath(path)) else sidecar_orientation(os.fspath(path), siblings)


def _file_stamp(status: os.stat_result, override: int | None) -> str:
    """Of a sidecar only the orientation counts, so a new rating or keyword in it changes nothing."""
    return local_stamp(status) + (f" orientation={override}" if override else "")


def examine(path: str, siblings: Container[str] | None = None) -> tuple[bool, str | None]:
    """Return whether it is a folder, and a stamp that changes whenever the file may have, if there is one.

    `siblings` holds the names in the folder of a local `path`, and saves looking on disk for a sidecar.
    """
    if not is_url(path):
        status = os.stat(path)
        return stat.S_ISDIR(status.st_mode), _file_stamp(status, sidecar_orientation(path, siblings))
    with _remote(path) as filesystem:
        info = filesystem.info(path)
    return info["type"] == "directory", _remote_stamp(info)


def require_stamp(path: str, stamp: str | None) -> None:
    """Raise UnreadableFileError unless the file is as it was when it had that stamp."""
    try:
        if examine(path)[1] != stamp:
            raise UnreadableFileError(path, "it has changed since it was indexed; index it again")
    except OSError as error:
        raise UnreadableFileError(path, error.strerror or str(error)) from None


def is_absent(path: str) -> bool:
    """Return whether a path is known not to exist. One that cannot be reached may exist."""
    try:
        examine(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def remote_entries(folder: str) -> Iterator[tuple[str, bool, str | None]]:
    """Yield each entry's name below `folder + "/"`, and what `examine` would give for it.

    An object store's keys may hold `//` or start with `/`, which makes a subfolder with an empty name. No
    URL can list that, so all the files below it are yielded here, with names such as `/deep/a.jpg`.
    """
    with _remote(folder) as filesystem:
        prefix = filesystem._strip_protocol(folder).rstrip("/") + "/"
        entries = filesystem.ls(folder, detail=True)
        if "s3" in filesystem.protocol and any(
            info["name"] == prefix and info["type"] == "directory" for info in entries
        ):
            entries = [*entries, *filesystem.find(folder, prefix="/", detail=True).values()]
    for info in entries:
        name = info["name"].removeprefix(prefix).rstrip("/")
        if name and info["name"] + "/" != prefix:
            yield name, info["type"] == "directory", _remote_stamp(info)


class _RemoteFile(io.RawIOBase):
    def __init__(self, url: str) -> None:
        self.name = url
        with _remote(url) as filesystem:
            info = filesystem.info(url)
            self.stamp, self._size = _remote_stamp(info), info["size"] or 0
            self._is_whole = self._size <= _WHOLE_BYTES
            self._file: Any = (
                io.BytesIO(filesystem.cat_file(url))
                if self._is_whole
                else filesystem.open(url, block_size=_BLOCK_BYTES)
            )

    def download(self) -> bool:
        """Copy it to a temporary file, unless that takes half the free space. Return whether it is here.

        The copy has no name, so it goes with this process however that ends.
        """
        if not self._is_whole and self._size < shutil.disk_usage(tempfile.gettempdir()).free / 2:
            copy, position = tempfile.TemporaryFile(), self._file.tell()  # noqa: SIM115
            os.posix_fallocate(copy.fileno(), 0, self._size)  # Other workers then see what is left.
            self._file.seek(0)
            with _remote(self.name):
                while block := self._file.read(_BLOCK_BYTES):
                    copy.write(block)
                    still_working()
            copy.truncate()
            copy.seek(position)
            self._file, self._is_whole = copy, True
        return self._is_whole

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            return int(self._file.seek(offset, whence))
        except ValueError as error:
            raise OSError(errno.EINVAL, str(error)) from None

    def readinto(self, buffer: Any) -> int:
        with _remote(self.name):
            return int(self._file.readinto(buffer))


def open_source(path: str | os.PathLike[str]) -> io.BufferedReader:
    """Open a file for reading, without waiting for ever on a pipe that has a picture's name."""
    if is_url(os.fspath(path)):
        return io.BufferedReader(_RemoteFile(canonical(path)))
    file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(errno.EINVAL, "not a regular file", os.fspath(path))
    return file


def download(file: io.BufferedReader) -> bool:
    """Fetch all of a remote file from `open_source`, if there is room. Return whether a copy is here."""
    raw: Any = file.raw
    return isinstance(raw, _RemoteFile) and raw.download()


def stamp_of(file: io.BufferedReader) -> str | None:
    """Return the stamp, as `examine` gives it, of a file from `open_source`."""
    raw: Any = file.raw
    if isinstance(raw, _RemoteFile):
        return raw.stamp
    return _file_stamp(os.fstat(file.fileno()), orientation_override(file.name))
