"""Reads delimited text as people and spreadsheets save it: any common separator, empty rows, a title."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from sightdb.errors import UnreadableFileError

Row = tuple[int, list[str]]
"""A line's number and its cells."""

TITLE_ROWS = 20
"""How far down a header may be."""

_SEPARATORS = "\t;,|"
_FIRST_LINES = 50
_FENCE = re.compile(r"```\w*")  # Around a table that was copied from Markdown.
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d?[.,]\d{3}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read the file as text into an UnreadableFileError that names it."""
    try:
        yield
    except UnicodeDecodeError:
        raise UnreadableFileError(path, "it is not UTF-8 text; save it as that") from None
    except (OSError, EOFError, csv.Error) as error:
        raise UnreadableFileError(path, getattr(error, "strerror", None) or str(error)) from None


def read_text(path: Path) -> str:
    """Return a UTF-8 file's text, without any byte order mark."""
    with reading(path):
        return path.read_text(encoding="utf-8-sig")


def read_rows(path: Path) -> Iterator[Row]:
    """Yield a file's rows, as `split_rows` does."""
    with reading(path), path.open(encoding="utf-8-sig", newline="") as lines:
        yield from split_rows(lines)


def split_rows(lines: Iterable[str]) -> Iterator[Row]:
    """Yield the rows that are not empty, with their cells stripped. It holds only a few lines at a time."""
    lines = iter(lines)
    first = list(itertools.islice(lines, _FIRST_LINES))
    separator = max(_SEPARATORS, key=lambda candidate: _regular_rows(first, candidate))
    if separator == "\t":
        rows: Iterable[Row] = enumerate(map(_split_at_tabs, itertools.chain(first, lines)), 1)
    else:
        rows = _quoted_rows(itertools.chain(first, lines), separator)
    for number, cells in rows:
        if any(cells := [cell.strip() for cell in cells]) and not _FENCE.fullmatch("".join(cells)):
            yield number, cells


def _quoted_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Parse CSV leniently, but let a row run over several lines only if its quotes are in order."""
    taken: list[str] = []

    def recorded() -> Iterator[str]:
        for line in itertools.chain(lines, ["\n"]):  # The last line then runs over too, if it is left open.
            taken.append(line)
            yield line

    number = 1
    try:
        for cells in csv.reader(recorded(), delimiter=separator, skipinitialspace=True):
            if len(taken) > 1:
                tidied = [re.sub(rf'" +(?=[{separator}\r\n]|$)', '"', line) for line in taken]
                next(csv.reader(tidied, delimiter=separator, skipinitialspace=True, strict=True))
            yield number, cells
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        cause = "a quote is opened and not closed" if len(taken) > 1 else error
        raise csv.Error(f"line {number:,}: {cause}") from None


def _regular_rows(lines: list[str], separator: str) -> int:
    widths = Counter(len(cells) for cells in csv.reader(lines, delimiter=separator) if len(cells) > 1)
    return max(widths.values(), default=0)


def _split_at_tabs(line: str) -> list[str]:
    """Spreadsheets quote such cells, and programs do not: to them a leading quote is part of the text."""
    try:
        return next(csv.reader([line], delimiter="\t", strict=True), [])
    except csv.Error:
        return line.split("\t")


def headings(cells: Sequence[str], known: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Map each field to the column with one of its `known` headings, preferring the earlier headings."""
    plain = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
    present = {field: [name for name in names if name in plain] for field, names in known.items()}
    return {field: plain.index(names[0]) for field, names in present.items() if names}


def require_within(path: Path, line: int, cells: Sequence[str], header: Sequence[str]) -> None:
    """Refuse a row longer than the header: an unquoted separator would shift its later cells."""
    if any(cells[len(header) :]):
        raise UnreadableFileError(path, f"line {line} has more cells than the header; quote its text")


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Number the lines of a list that are not empty. Each is one entry, commas and all, perhaps in quotes."""
    with reading(path), path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            entry = line.strip().rstrip(",;")
            if quoted := _QUOTED.fullmatch(entry):
                entry = quoted[1].replace('""', '"').strip()
            elif entry.startswith('"') and entry.count('"') % 2:
                raise csv.Error(f"line {number:,}: a quote is opened and not closed")
            if entry and not _FENCE.fullmatch(entry):
                yield number, entry


def records(
    path: Path, rows: Iterable[Row], header: Sequence[str], columns: Mapping[str, int]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield (line, cells by field), skipping the repeated headers of files that were joined end to end."""
    for number, cells in rows:
        require_within(path, number, cells, header)
        if cells != header:
            by_column = dict(enumerate(cells))
            yield number, {field: by_column.get(column, "") for field, column in columns.items()}


def numbers(path: Path, cells: Sequence[tuple[int, str]]) -> list[float]:
    """Read (line, text) with a decimal point or comma. All of them are needed to tell 1,234 from 1.234."""
    for mark in ".,":
        marked = [(line, text) for line, text in cells if mark in text]
        if marked and all(_MAYBE_THOUSANDS.fullmatch(text) for _, text in marked):
            line, text = marked[0]
            raise UnreadableFileError(
                path, f"line {line}: {text} may be a decimal or thousands; save plain numbers"
            )
    values = []
    for line, text in cells:
        if not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d\d?)?", text):
            raise UnreadableFileError(path, f"line {line}: {text!r} is not a plain number")
        values.append(float(text.replace(",", ".")))
    return values
