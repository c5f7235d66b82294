"""Finds the photos and videos in folders, under URLs and in manifests."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sightdb.errors import SightdbError
from sightdb.indexer.media import sources
from sightdb.indexer.media.files import has_media_name
from sightdb.indexer.sweeping.manifest import is_manifest, read_manifest
from sightdb.store.files import ABSENT, Seen

log = logging.getLogger(__name__)

_REQUESTS_AT_ONCE, _NAMED_AT_ONCE = 32, 1000


def resolve_roots(paths: Sequence[str | os.PathLike[str]]) -> list[str]:
    """A manifest that is a link keeps its own place, from which its paths count."""
    roots = dict[str, None]()
    for path in (os.fspath(path) for path in paths):
        roots[root := os.path.abspath(path) if is_manifest(path) else sources.canonical(path)] = None
        try:
            sources.examine(root)
        except (FileNotFoundError, NotADirectoryError):
            advice = "" if sources.is_url(root) else "; if it is a share or a drive, mount it first"
            raise SightdbError(f"{path} does not exist{advice}") from None
        except OSError as error:
            raise SightdbError(f"cannot read {path}: {error.strerror}") from None
    return [*roots]


class Walk:
    """Yields each file by its real path, once or more. It follows links, and skips names with a dot first."""

    def __init__(self, roots: Sequence[str], leave_out: Path) -> None:
        self.roots = roots
        self.tops: list[str] = []
        """The named folders, and those that links have led to."""
        self.dangling_targets: list[str] = []
        self._folders = {str(leave_out)}

    def __iter__(self) -> Iterator[Seen]:
        yield from self._named((root, None) for root in self.roots if not is_manifest(root))
        for root in filter(is_manifest, self.roots):
            yield from self._named(read_manifest(Path(root)))

    def again(self, paths: Iterable[str]) -> Iterator[Seen]:
        """Files that were met before. One that is not there may be on a share that will come back."""
        absent = 0
        for seen in self._named((path, None) for path in paths):
            absent += seen.stamp == ABSENT
            yield from [seen] * (seen.stamp != ABSENT)
        if absent:
            log.warning("Known files that are not there now, and were left as they are: %d", absent)

    def _named(self, entries: Iterable[tuple[str, str | None]]) -> Iterator[Seen]:
        entries = iter(entries)
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            while batch := [*itertools.islice(entries, _NAMED_AT_ONCE)]:
                paths = [path for path, _ in batch]
                examined = (threads.map if any(map(sources.is_url, paths)) else map)(_examine, paths)
                for (path, metadata), (is_folder, stamp) in zip(batch, examined, strict=True):
                    for seen in self._under(path) if is_folder else [Seen(path, stamp)]:
                        yield seen._replace(metadata=metadata) if metadata else seen

    def _under(self, top: str) -> Iterator[Seen]:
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

    def _remote(self, folder: str, pending: list[str]) -> Iterator[Seen]:
        for name, is_folder, stamp in sources.remote_entries(folder):
            if any(part.startswith(".") for part in name.split("/")):
                continue
            if is_folder:
                pending.append(f"{folder}/{name}")
            elif has_media_name(name):
                yield Seen(f"{folder}/{name}", stamp)

    def _local(self, folder: str, pending: list[str]) -> Iterator[Seen]:
        with os.scandir(folder) as entries:
            for entry in (entry for entry in entries if not entry.name.startswith(".")):
                path = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
                if os.path.isdir(path) if entry.is_symlink() else entry.is_dir():
                    pending.append(path)
                    if entry.is_symlink() and path not in self._folders:
                        self.tops.append(path)
                elif entry.is_symlink() and has_media_name(entry.name) and not os.path.exists(path):
                    self.dangling_targets.append(path)
                    yield Seen(entry.path, None)
                elif has_media_name(entry.name):
                    yield Seen(path, _examine(path)[1])


def _examine(path: str) -> tuple[bool, str | None]:
    try:
        return sources.examine(path)
    except OSError as error:  # Opening it will fail too, and record why.
        return False, ABSENT if isinstance(error, FileNotFoundError | NotADirectoryError) else None
