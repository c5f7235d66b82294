"""Finds the photos and videos in folders, under URLs and in manifests."""

import itertools
import logging
import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sightdb.errors import SightdbError
from sightdb.indexer.media import sources
from sightdb.indexer.media.files import has_media_name
from sightdb.indexer.sweep.exclusions import Exclusions
from sightdb.indexer.sweep.manifest import is_manifest, read_manifest
from sightdb.indexer.sweep.presence import Presence
from sightdb.indexer.sweep.unreachable import Unreachable
from sightdb.store.results.files import ABSENT, StoredFile, WalkedFile
from sightdb.store.results.sources import DIRECTLY

log = logging.getLogger(__name__)

_REQUESTS_AT_ONCE, _NAMED_AT_ONCE = 32, 1000


def resolve_roots(paths: Sequence[str | os.PathLike[str]]) -> list[str]:
    """Return the distinct real paths, which must exist. A linked manifest keeps the link's place."""
    roots = dict[str, None]()
    for path in (os.fspath(path) for path in paths):
        roots[root := os.path.abspath(path) if is_manifest(path) else sources.canonical(path)] = None
        try:
            sources.examine(root)
        except FileNotFoundError, NotADirectoryError:
            advice = "" if sources.is_url(root) else "; if it is a share or a drive, mount it first"
            raise SightdbError(f"{path} does not exist{advice}") from None
        except OSError as error:
            raise SightdbError(f"cannot read {path}: {error.strerror}") from None
    return [*roots]


class Walk:
    """Yields each file by its real path, once or more. It follows links, and skips names with a dot first.

    `globs` has the exclusions of each folder or manifest, and `manifest_ids` the id of each manifest.
    """

    def __init__(
        self,
        roots: Sequence[str],
        leave_out: Path,
        globs: Mapping[str, Sequence[str]] = {},
        manifest_ids: Mapping[str, int] = {},
    ) -> None:
        self.roots = roots
        self.tops: list[str] = []
        """The named folders, and those that links have led to."""
        self.sources = [(root, DIRECTLY) for root in roots]
        """The roots, the folders in manifests and the targets of links, each with the id of its manifest."""
        self.left_out: list[str] = []
        self.dangling_targets: list[str] = []
        self.unreachable = Unreachable()
        self._folders, self._globs, self._manifest_ids = {str(leave_out)}, globs, manifest_ids
        self._exclusions, self._manifest_id = Exclusions(globs), DIRECTLY

    def __iter__(self) -> Iterator[WalkedFile]:
        yield from self._named((root, None) for root in self.roots if not is_manifest(root))
        for root in filter(is_manifest, self.roots):
            self._manifest_id = self._manifest_ids.get(root, DIRECTLY)
            files = self._named(read_manifest(Path(root)))
            if globs := self._globs.get(root):
                files = self._without(files, Exclusions({os.path.dirname(root): globs, "": globs}))
            yield from files

    def again(self, known: Iterable[StoredFile]) -> Iterator[WalkedFile]:
        """Yield known files again, but not absent ones, which may be on a share that will come back."""
        presence = Presence()
        wanted = (
            file.path
            for file in known
            if not file.missing
            or (not file.dropped and presence.stamp(file.path) and not presence.is_gone(file.path))
        )
        for file in self._named((path, None) for path in wanted):
            if file.stamp == ABSENT:
                self.unreachable.add(file.path)
            else:
                yield file

    def _without(self, files: Iterable[WalkedFile], exclusions: Exclusions) -> Iterator[WalkedFile]:
        """A manifest's globs hold for its files and for every folder above them."""
        for file in files:
            if exclusions.covers_below("/", file.path, False):
                self.left_out.append(file.path)
            else:
                yield file

    def _named(self, entries: Iterable[tuple[str, str | None]]) -> Iterator[WalkedFile]:
        entries = iter(entries)
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            while batch := [*itertools.islice(entries, _NAMED_AT_ONCE)]:
                paths = [path for path, _ in batch]
                examined = (threads.map if any(map(sources.is_url, paths)) else map)(_examine, paths)
                for (path, metadata), (is_folder, stamp) in zip(batch, examined, strict=True):
                    if is_folder:
                        if self._manifest_id:
                            self.sources.append((path, self._manifest_id))
                        under = self._under(path)
                        yield from (file._replace(metadata=metadata) for file in under) if metadata else under
                    else:
                        yield WalkedFile(path, stamp, metadata, manifest_id=self._manifest_id or None)

    def _under(self, top: str) -> Iterator[WalkedFile]:
        self.tops.append(top)
        pending = [top]
        while pending:
            if (folder := pending.pop()) not in self._folders:
                self._folders.add(folder)
                try:
                    yield from (self._remote if sources.is_url(folder) else self._local)(folder, pending)
                except OSError as error:
                    if sources.is_url(folder) and folder == top:
                        raise SightdbError(f"cannot list {folder}: {error.strerror}") from None
                    log.warning("Skipped the folder %s: %s", folder, error.strerror)

    def _remote(self, folder: str, pending: list[str]) -> Iterator[WalkedFile]:
        for name, is_folder, stamp in sources.remote_entries(folder):
            is_hidden = any(part.startswith(".") for part in name.split("/"))
            if is_hidden or not (is_folder or has_media_name(name)):
                continue
            if self._exclusions.covers_below(folder, name, is_folder):
                self.left_out.append(f"{folder}/{name}")
            elif is_folder:
                pending.append(f"{folder}/{name}")
            else:
                yield WalkedFile(f"{folder}/{name}", stamp)

    def _local(self, folder: str, pending: list[str]) -> Iterator[WalkedFile]:
        with os.scandir(folder) as scanned:
            entries = {entry.name: entry for entry in scanned if not entry.name.startswith(".")}
        for name, entry in entries.items():
            is_link = entry.is_symlink()
            path = os.path.realpath(entry.path) if is_link else entry.path
            is_folder = os.path.isdir(path) if is_link else entry.is_dir()
            if not (is_folder or has_media_name(name)):
                continue
            if (is_folder or self._globs) and self._exclusions.covers(folder, name, is_folder):
                self.left_out.append(entry.path)
                continue
            if is_link:
                self.sources.append((path, self._manifest_id))
            if is_folder:
                pending.append(path)
                if is_link and path not in self._folders:
                    self.tops.append(path)
            elif is_link and not os.path.exists(path):
                self.dangling_targets.append(path)
                yield WalkedFile(entry.path, None)
            else:
                yield WalkedFile(path, _examine(path, None if is_link else entries)[1])


def _examine(path: str, siblings: Container[str] | None = None) -> tuple[bool, str | None]:
    try:
        return sources.examine(path, siblings)
    except OSError as error:  # Opening it will fail too, and record why.
        return False, ABSENT if isinstance(error, FileNotFoundError | NotADirectoryError) else None
