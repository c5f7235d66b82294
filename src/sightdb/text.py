"""Converts file names and users' words to text that is safe in Postgres, JSON and CSV."""

import csv
import os
import re
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

_LOOKS_ESCAPED = re.compile(r"\\(?=x(?:5c|[89a-f][0-9a-f]))")
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@]")


def as_text(path: str | os.PathLike[str]) -> str:
    r"""Return a path as valid Unicode, escaped so that no two paths give the same text.

    A byte that is not UTF-8 is written like \xe9. A real backslash is written \x5c only where it would
    otherwise be read as the start of such an escape. Apply this once: it is not idempotent.
    """
    return escape_undecodable(_LOOKS_ESCAPED.sub(r"\\x5c", os.fspath(path)))


def escape_undecodable(message: str) -> str:
    r"""Write the bytes that are not UTF-8 like \xe9, and leave all other text as it is."""
    return message.encode(errors="surrogateescape").decode(errors="backslashreplace")


def as_cell(text: str | None) -> str | None:
    """Return text for a CSV cell, with an apostrophe first if a spreadsheet would run it as a formula."""
    return "'" + text if text and _FORMULA.match(text) else text


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Format rows as CSV, each ending in a line feed."""
    # The csv module quotes a carriage return only if rows end in one, and a bare one would start a new row.
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n").writerows(rows)
    return "".join([line[:-2] + "\n" for line in lines])
