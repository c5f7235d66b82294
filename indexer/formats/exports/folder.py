"""The folder that an export fills. It overwrites no user's file by default, and no indexed file ever."""

import filecmp
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from sqlalchemy import Connection, select

from sightdb.errors import SightdbError, UnreadableFileError
from sightdb.indexer.formats.exports.selection import Source
from sightdb.indexer.media.pictures import reading
from sightdb.indexer.media.sources import is_url, require_stamp
from sightdb.outputs import require_replaceable, saving_output
from sightdb.results import Progress
from sightdb.store.postgres import schema
from sightdb.store.postgres.expressions import is_in

log = logging.getLogger(__name__)


_BLOCK_BYTES = 1 << 20
_MAX_WARNINGS = 20


class FolderOptions(NamedTuple):
    """How an export treats files."""

    replace: bool
    link: bool
    """Whether to make symbolic links in place of copies."""
    short_names: bool
    """Whether a sidecar is `a.xmp`, and not `a.jpg.xmp`."""
    progress: Progress


class Folder:
    """Names are relative to `root`. Claim all of them first, so that a refusal comes before any writing."""

    def __init__(self, root: Path, options: FolderOptions) -> None:
        self.root, self.options = root, options
        self._failures = 0
        self._indexed = set[Path]()

    def claim(self, connection: Connection, names: Mapping[str, Source | None]) -> None:
        """Raise unless each name may be written. `names` maps it to the file that it may be a copy of."""
        paths = {self._path(name): source for name, source in names.items()}
        taken = {os.fsencode(path): path for path in paths if os.path.lexists(path)}
        files = schema.file.c
        indexed = select(files.raw_path).where(is_in(files.raw_path, [*taken]))
        self._indexed = {taken[raw_path] for raw_path in connection.scalars(indexed)}
        for path in taken.values():
            if not _holds(path, paths[path]):
                self._require_writable(path)

    @contextmanager
    def saving(self, name: str, source: Source | None = None) -> Iterator[BinaryIO]:
        """Write a file whole or not at all. It may take the place of a link to `source`."""
        with self._writing(name, source) as path, saving_output(path, self.options.replace, None) as file:
            yield file

    def copy(self, name: str, source: Source) -> None:
        """Copy or link a file, unless it is there already. A remote file is always copied."""
        require_stamp(*source)
        path, is_local = self._path(name), not is_url(source.path)
        if _holds(path, source) and (self.options.link or not path.is_symlink()):
            return
        if self.options.link and is_local:
            with self._writing(name, source):
                path.unlink(missing_ok=True)
                path.symlink_to(source.path)
            return
        with self.saving(name, source) as file:
            file.writelines(_blocks(source.path))
            if is_local:
                file.flush()
                status = os.stat(source.path)
                os.utime(file.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))

    def write_each[Item](
        self, items: Mapping[str, Item], write: Callable[[str, Item], None]
    ) -> dict[str, Item]:
        """Call `write` with each name and item. Return those that could be read, and report the rest."""
        written = {}
        for done, (name, item) in enumerate(items.items(), 1):
            try:
                write(name, item)
                written[name] = item
            except UnreadableFileError as error:
                self.leave_out(error)
            self.options.progress(done, len(items))
        return written

    def leave_out(self, error: UnreadableFileError) -> None:
        """Report a file that the export must do without."""
        self._failures += 1
        if self._failures <= _MAX_WARNINGS:
            log.warning("Left out %s", error)

    def require_complete(self) -> None:
        """Raise if anything was left out."""
        if self._failures:
            raise SightdbError(
                f"the export to {self.root} left out {self._failures:,} that could not be read or merged; "
                "the rest is written"
            )

    def _path(self, name: str) -> Path:
        """Follow links to folders, but not a link at the name itself, which may lead to an original."""
        path = self.root / name
        return path.parent.resolve() / path.name

    def _require_writable(self, path: Path) -> None:
        if path in self._indexed:
            raise SightdbError(f"{path} is an indexed file, which no export overwrites; give another folder")
        if path.is_symlink() and not self.options.replace:
            raise SightdbError(f"{path} is a link to another file; give another folder, or --replace")
        require_replaceable(path, self.options.replace, None)

    @contextmanager
    def _writing(self, name: str, source: Source | None) -> Iterator[Path]:
        path = self._path(name)
        with creating_folder(path):
            if not (path.is_symlink() and _holds(path, source)):
                self._require_writable(path)
            if path.is_symlink():
                path.unlink()
            yield path


@contextmanager
def creating_folder(path: Path) -> Iterator[None]:
    """Make the folder that a file goes in, and turn a failure in the block into an error that names it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise SightdbError(f"cannot write {path}: {error.strerror}") from None


def _holds(path: Path, source: Source | None) -> bool:
    """Return whether a path is the source, a link to it, or a copy of it."""
    try:
        return source is not None and filecmp.cmp(path, source.path)
    except OSError:
        return source is not None and os.path.realpath(path) == source.path


def _blocks(path: str) -> Iterator[bytes]:
    with reading(path) as file:
        while block := file.read(_BLOCK_BYTES):
            yield block
