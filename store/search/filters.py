"""Narrows a search or an export to some files: by collection, path, date, manifest column, or kind."""

import json
import logging
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from sightdb.errors import SightdbError
from sightdb.store.catalog.names import checked, column_name
from sightdb.store.postgres.expressions import below, bitmap_scans, raw
from sightdb.store.postgres.schema import SCHEMA, collection
from sightdb.store.results.dates import TAKEN_AT, Period, parse_period
from sightdb.text import as_text

log = logging.getLogger(__name__)

Date = str | int | date
"""A year, or anything down to a second."""
Where = Mapping[str, Any] | Sequence[str] | str
"""A value or a list of values for each column, or text like KEY=VALUE."""

_MEDIA = ("photo", "video")
_SOME_COLUMNS = f"""
    SELECT DISTINCT jsonb_object_keys(metadata)
    FROM (SELECT metadata FROM {SCHEMA}.file WHERE metadata IS NOT NULL LIMIT 10000) f ORDER BY 1 LIMIT 20
"""


class FileFilter(NamedTuple):
    """Which files are searched. `file_filter` makes one from what a user gave."""

    collection_id: int | None = None
    path: str | None = None
    """A file, or a folder."""
    since: datetime | None = None
    before: datetime | None = None
    columns: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Manifest columns, each with the values that it may have."""
    media: str | None = None

    @property
    def condition(self) -> str:
        """Return the filter as a SQL condition on the file `f`. It has no parameters, and no `%`."""
        parts = ["NOT f.missing"]
        if self.collection_id:
            parts.append(f"f.collection_id = {self.collection_id}")
        if self.path:
            paths = os.fsencode(self.path), *below(self.path)
            exact, first, beyond = (f"'\\x{path.hex()}'" for path in paths)
            parts += [f"f.raw_path >= {exact}", f"f.raw_path < {beyond}"]
            parts.append(f"(f.raw_path = {exact} OR f.raw_path > {first})")
        if self.since:
            parts.append(f"{TAKEN_AT} >= '{self.since.isoformat()}'")
        if self.before:
            parts.append(f"{TAKEN_AT} < '{self.before.isoformat()}'")
        for name, values in self.columns:
            pairs = (f"f.metadata @> {_text(json.dumps({name: value}))}" for value in values)
            parts.append(f"({' OR '.join(pairs)})")
        if self.media:
            is_video = (
                f"EXISTS (SELECT FROM {SCHEMA}.content WHERE id = f.content_id AND chunk_starts IS NOT NULL)"
            )
            parts.append(is_video if self.media == "video" else f"NOT {is_video}")
        return " AND ".join(parts)

    @property
    def frames(self) -> str:
        """Return a SELECT of the ids of the frames that pass. One is there for each copy of its file."""
        joined = f"{SCHEMA}.file f JOIN {SCHEMA}.file_frame ff ON ff.file_id = f.id"
        return f"SELECT ff.frame_id FROM {joined} WHERE {self.condition}"


def file_filter(
    connection: Connection,
    collection_name: str | None = None,
    path: str | None = None,
    since: Date | None = None,
    until: Date | None = None,
    where: Where | None = None,
    media: str | None = None,
) -> FileFilter:
    """Check what a user gave, and return its filter. `path` is canonical, and `until` includes its period.

    A collection, a path or a column that no file has is an error, since it is most likely mistyped.
    """
    if path is not None and not _has_file(connection, FileFilter(path=path).condition):
        raise SightdbError(
            f"no indexed file is at or under {as_text(path)}; check the path, or run `sightdb index` on it"
        )
    start = None if since is None else _period(since).start
    end = None if until is None else _period(until).end
    if start and end and start >= end:
        raise SightdbError(f"no time is both since {since} and until {until}; swap them")
    if (start or end) and _has_file(connection, "f.undated AND f.content_id IS NOT NULL AND NOT f.missing"):
        log.warning("Files that an older version indexed have no date yet; `sightdb index` reads theirs.")
    if media is not None and media not in _MEDIA:
        raise SightdbError(f"media is {' or '.join(_MEDIA)}, not {media!r}")
    columns = _columns(where or {})
    for name, _ in columns:
        _require_column(connection, name)
    collection_id = None if collection_name is None else _collection_id(connection, collection_name)
    return FileFilter(collection_id, path, start, end, columns, media)


def _has_file(connection: Connection, condition: str, sample: str = "") -> bool:
    query = f"SELECT FROM {SCHEMA}.file f {sample} WHERE {condition} LIMIT 1"
    return bool(raw(connection).execute(query, prepare=False).rowcount)


def _collection_id(connection: Connection, name: str) -> int:
    found = connection.scalar(select(collection.c.id).filter_by(name=checked(name, "collection")))
    if found is None:
        raise SightdbError(f"there is no collection {name!r}; `sightdb status` lists them")
    return int(found)


def _period(value: Date) -> Period:
    if period := parse_period(str(value)):
        return period
    raise SightdbError(
        f"{str(value)[:50]!r} is not a date like 2021, 2021-06, 2021-06-14 or '2021-06-14 18:30'"
    )


def _columns(where: Where) -> tuple[tuple[str, tuple[str, ...]], ...]:
    pairs = list[tuple[str, object]]()
    if isinstance(where, Mapping):
        for key, given in where.items():
            if not (values := [*given] if isinstance(given, list | tuple | set) else [given]):
                raise SightdbError(f"the list of values for {key!r} is empty; give at least one")
            pairs += [(key, value) for value in values]
    else:
        for pair in [where] if isinstance(where, str) else where:
            key, _, value = pair.partition("=")
            pairs.append((key, value))
    by_name = defaultdict[str, set[str]](set)
    for key, given in pairs:
        name, value = column_name(key), str(given).strip()
        if not (name and value) or re.search("[\0\ud800-\udfff]", value):
            raise SightdbError(f"give a manifest's column and its value, like city=Paris, for {key[:50]!r}")
        by_name[name].add(value)
    return tuple((name, tuple(sorted(values))) for name, values in sorted(by_name.items()))


def _require_column(connection: Connection, name: str) -> None:
    has_column = f"f.metadata ? {_text(name)}"
    if _has_file(connection, has_column, "TABLESAMPLE SYSTEM (0.2)"):  # The index would list every such file.
        return
    with bitmap_scans(connection):
        is_known = _has_file(connection, has_column)
    if not is_known:
        known = ", ".join(key for (key,) in raw(connection).execute(_SOME_COLUMNS))
        remedy = f"some that they have are {known}" if known else "columns come from indexing a manifest"
        raise SightdbError(f"no file has a column {name!r}; {remedy}")


def _text(text: str) -> str:
    """Return a SQL string in which all but letters, digits and a few harmless signs are escaped."""
    return "E'" + re.sub(r"[^A-Za-z0-9_ .\"{}:-]", lambda match: f"\\U{ord(match[0]):08x}", text) + "'"
