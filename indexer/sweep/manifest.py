"""Reads lists of files to sweep: a path or URL a line, or a table whose other columns are the user's."""

import itertools
import json
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from sightdb.errors import UnreadableFileError
from sightdb.indexer.formats import tables
from sightdb.indexer.media.files import extension, has_media_name
from sightdb.indexer.media.sources import canonical, is_url
from sightdb.store.catalog.names import column_name
from sightdb.store.results.dates import date_cells, first_date

log = logging.getLogger(__name__)

_TABLES, _LISTS = {".csv", ".tsv"}, {".txt", ".lst", ".list"}
_PLAIN_HEADINGS = ("path", "filepath", "imagepath", "url", "uri", "imageurl")
_LOOSE_HEADINGS = ("file", "filename", "image", "video")
"""These may head a title or an id, so a column of media names goes before them."""
_PATH_START = re.compile(r"\S*[/\\]")


def is_manifest(path: str) -> bool:
    """Return whether a path names a local list of files, by its extension."""
    return extension(path) in _TABLES | _LISTS and not is_url(path) and not os.path.isdir(path)


def read_manifest(path: Path) -> Iterator[tuple[str, str | None]]:
    """Yield each file or folder, with its other columns as JSON. Paths start from the list's folder."""
    empty, odd_dates = True, 0
    for entry, columns in _entries(path):
        if "\0" in entry:
            raise UnreadableFileError(path, "it is not UTF-8 text; save it as that")
        if not is_url(entry):
            entry = os.path.join(path.parent, os.path.expanduser(os.fsdecode(entry.encode())))
            entry = entry.replace("\\", "/") if "\\" in entry and not os.path.lexists(entry) else entry
        empty = False
        if (cells := date_cells(columns)) and not first_date(cells) and (odd_dates := odd_dates + 1) == 1:
            log.warning("%s: dates like %r are not read; write them like 2021-06-14.", path, cells[0][:50])
        yield canonical(entry), json.dumps(columns).replace("\\u0000", "") if columns else None
    if empty:
        raise UnreadableFileError(path, "it lists no files")


def _entries(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    rows = tables.read_rows(path)
    first = [*itertools.islice(rows, tables.TITLE_ROWS)]
    start, column = _header(path, [cells for _, cells in first])
    header = first[start - 1][1] if start else []
    if sum(map(bool, header)) <= 1 and not column:
        has_columns = any(sum(map(bool, cells)) > 1 for _, cells in first)
        if extension(path.name) in _TABLES and not header and has_columns:
            raise UnreadableFileError(path, "it has several columns, and no header like path,title")
        yield from ((line, {}) for line in _lines(path, first[start - 1][0] if start else 0))
        return
    names = [column_name(cell) or f"column_{n}" for n, cell in enumerate(header, 1)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UnreadableFileError(path, f"two columns are named {twice[0]!r}")
    for line, cells in itertools.chain(first[start:], rows):
        tables.require_within(path, line, cells, names)
        row = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
        if names[column] not in row:
            log.warning("%s: line %d names no file.", path, line)
        elif cells != header:
            yield row.pop(names[column]), row


def _header(path: Path, rows: list[list[str]]) -> tuple[int, int]:
    """Return the number of rows up to the header's end, or 0 without one, and the column of the paths."""
    media = [[i for i, cell in enumerate(cells) if has_media_name(cell)] for cells in rows]
    start = next((number for number, columns in enumerate(media) if columns), len(rows))
    with_media = media[start] if start < len(rows) else []
    for number, cells in enumerate(rows[:start]):
        if len(cells) == 1 and os.path.lexists(path.parent / cells[0].replace("\0", "")):
            return 0, 0  # A list that starts with a folder.
        named = tables.headings(cells, {name: [name] for name in _PLAIN_HEADINGS + _LOOSE_HEADINGS})
        if named:
            plain = [named[name] for name in _PLAIN_HEADINGS if name in named]
            by_preference = (
                [column for column in plain if column in with_media],
                plain,
                [column for column in named.values() if column in with_media],
                with_media if len(with_media) == 1 else [],
                named.values(),
            )
            return number + 1, next(itertools.chain(*by_preference))
    if not 0 < start < len(rows) or sum(map(bool, rows[start - 1])) < 2 or len(rows[start]) < 2:
        return 0, 0
    if len(media[start]) > 1:
        raise UnreadableFileError(path, "several columns hold files; name the one to index `path`")
    column = media[start][0]
    while start > 1 and any(_is_path(path, cell) for cell in rows[start - 1][column : column + 1]):
        start -= 1  # The table begins with folders.
    return start, column


def _is_path(manifest: Path, entry: str) -> bool:
    """Return whether an entry names a file or folder, even an absent one, and is not a title."""
    return (
        has_media_name(entry)
        or is_url(entry)
        or bool(_PATH_START.match(entry))
        or os.path.lexists(manifest.parent / os.fsdecode(entry.encode()))
    )


def _lines(path: Path, skipped: int) -> Iterator[str]:
    """A line is a path, commas and all. Comments and a title on top are passed over."""
    started = False
    for number, entry in tables.read_lines(path):
        if number <= skipped or (entry[0] == "#" and not has_media_name(entry)):
            continue
        if started := started or _is_path(path, entry):
            yield entry
        else:
            log.warning("%s: line %d is taken for a title, as there is no folder %r.", path, number, entry)
