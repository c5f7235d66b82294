"""Names the files of an exported folder after their sources. No name can lead out of the folder."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable

from sqlalchemy import Connection

from sightdb.indexer.media.sources import is_url
from sightdb.store.catalog.names import folded
from sightdb.store.postgres.expressions import below, raw
from sightdb.store.postgres.schema import SCHEMA

_UNPORTABLE = re.compile(r'[\x00-\x1f\x7f-\x9f\udc80-\udcff\\:*?"<>|]|^\.')
_MAX_STEM_BYTES = 200
_LOCAL_PATHS = f"SELECT raw_path FROM {SCHEMA}.file WHERE raw_path > %b AND raw_path < %b ORDER BY 1"


def library_root(connection: Connection) -> str:
    """Return the deepest folder that holds all of the store's local files, whichever are exported."""
    ends = [
        os.path.dirname(os.fsdecode(path))
        for order in ("ASC", "DESC")
        for (path,) in raw(connection).execute(f"{_LOCAL_PATHS} {order} LIMIT 1", below("/"))
    ]
    return os.path.commonpath(ends or ["/"])


def mirrored_name(path: str, root: str) -> str:
    """Return a file's path below `root`, or a URL's host and path."""
    if not is_url(path):
        return os.path.relpath(path, root)
    *folders, _ = filter(None, path.partition("://")[2].split("/"))
    name = flat_stems([path])[path] + suffix_of(path)
    parts = [*map(_portable, folders), name]
    if "/".join(parts) != path.partition("://")[2]:  # Two URLs may differ only in what a name cannot hold.
        parts[-1] = f"{_digest(path)}-{name}"
    return "/".join(parts)


def flat_stems(paths: Iterable[str]) -> dict[str, str]:
    """Give each path a name with no suffix that is safe in JSON and on any disk, and unique in any case."""
    stems = {path: _portable(os.path.splitext(_base_name(path))[0]) for path in paths}
    counts = Counter(map(folded, stems.values()))
    return {
        path: stem if counts[folded(stem)] == 1 else f"{stem}-{_digest(path)}" for path, stem in stems.items()
    }


def suffix_of(path: str) -> str:
    """Return the suffix of a file's or a URL's name, with its dot."""
    return _UNPORTABLE.sub("_", "x" + os.path.splitext(_base_name(path))[1])[1:12]


def _base_name(path: str) -> str:
    return os.path.basename(path.partition("?")[0] if path.startswith(("http://", "https://")) else path)


def _portable(name: str) -> str:
    return _UNPORTABLE.sub("_", name).encode()[:_MAX_STEM_BYTES].decode(errors="ignore") or "_"


def _digest(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:10]
