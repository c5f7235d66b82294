"""Reads dates, and stores when each file was taken. A date is what a clock showed, so it has no time zone."""

import json
import os
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection

from sightdb.store.postgres.expressions import raw, transposed
from sightdb.store.postgres.locks import stop_writers
from sightdb.store.postgres.schema import SCHEMA

TAKEN_AT = "coalesce(f.listed_at, f.recorded_at)"
"""When the file `f` was taken. A manifest's date goes before the file's own."""

_DATE_COLUMNS = ("taken_at", "date_taken", "taken", "datetimeoriginal", "date")
_DAY_FIRST = re.compile(r"^(\d\d?)\.(\d\d?)\.(\d{4})\b", re.ASCII)
_DATE = re.compile(
    r"(\d{4})(?:[-/:.](\d\d?)(?:[-/:.](\d\d?)"
    r"(?:(?:T|\s+)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*(?:Z|UTC|[-+]\d\d(?::?\d\d)?)?)?)?)?",
    re.ASCII | re.IGNORECASE,
)
_SET_DATES = f"""
    UPDATE {SCHEMA}.file f SET undated = false, recorded_at = new.recorded_at,
        listed_at = coalesce(f.listed_at, new.listed_at)
    FROM unnest(%b::bytea[], %b::timestamp[], %b::timestamp[]) AS new(raw_path, listed_at, recorded_at)
    WHERE f.raw_path = new.raw_path AND f.undated
"""


class Period(NamedTuple):
    """The year, month, day, minute or second that a date names."""

    start: datetime
    end: datetime
    """The first moment after it."""


def parse_period(text: str) -> Period | None:
    """Read a date such as 2021, 2021-06-14, 14.6.2021 or EXIF's 2021:06:14 18:30:00. Return None for others.

    A time zone and a fraction of a second are ignored. 6/7/2021 is not read, since it has two meanings.
    """
    if not (match := _DATE.fullmatch(_DAY_FIRST.sub(r"\3-\2-\1", text.strip(" \t\r\n\0")))):
        return None
    fields = [int(field) for field in match.groups() if field]
    year, month, day, hour, minute, second = *fields, *(1, 1, 1, 0, 0, 0)[len(fields) :]
    try:
        start = datetime(year, month, day, hour, minute, second)
        if len(fields) > 2:
            return Period(start, start + timedelta(seconds={3: 86_400, 5: 60, 6: 1}[len(fields)]))
        last_month = month if len(fields) == 2 else 12
        return Period(start, datetime(year + last_month // 12, last_month % 12 + 1, 1))
    except ValueError, OverflowError:
        return None


def first_date(texts: Sequence[object]) -> datetime | None:
    """Return the start of the first of these values that is a date."""
    periods = (parse_period(text) for text in texts if isinstance(text, str))
    return next((period.start for period in periods if period), None)


def date_cells(columns: dict[str, str]) -> list[str]:
    """Return the cells of a manifest's row that should say when the file was taken, the plainest first."""
    return [columns[name] for name in _DATE_COLUMNS if name in columns]


def listed_date(metadata: str | None) -> datetime | None:
    """Return the date that a manifest's columns give, which are a JSON object."""
    return first_date(date_cells(json.loads(metadata))) if metadata else None


def set_dates(connection: Connection, files: Sequence[tuple[str, datetime | None, datetime | None]]) -> None:
    """Date files that an older version indexed. Each is a path, its manifest's date, and its own."""
    if files:
        stop_writers(connection)
        rows = [(os.fsencode(path), *dates) for path, *dates in files]
        raw(connection).execute(_SET_DATES, transposed(rows))
