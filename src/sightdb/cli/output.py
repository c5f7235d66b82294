"""Prints results on stdout as a table, JSON or CSV."""

import json
import math
import re
import sys
import unicodedata
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import click

from sightdb import Detection
from sightdb.text import as_cell, as_csv, as_text, escape_undecodable

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    r"""Return text with control characters escaped, and a file name's undecodable bytes written like \xe9."""
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], escape_undecodable(text))


def print_json(value: Any) -> None:
    """Print a value as indented JSON."""
    click.echo(json.dumps(_to_json_types(value), indent=2))


def print_rows(form: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print rows in the format `form`: table, json or csv."""
    if form == "json":
        print_json([dict(zip(_unique_names(columns), row, strict=True)) for row in rows])
    elif form == "csv":
        sys.stdout.write(as_csv(map(_csv_cell, row) for row in (columns, *rows)))
    else:
        _print_table(columns, rows)


def print_facts(form: str, facts: dict[str, Any]) -> None:
    """Print one record: as a JSON object, as one CSV row, or as a table with a field on each line."""
    if form == "json":
        print_json(facts)
    elif form == "csv":
        print_rows(form, [*facts], [[*facts.values()]])
    else:
        print_rows(form, ["fact", "value"], [*facts.items()])


def detection_json(detection: Detection) -> dict[str, Any]:
    """Return a detection as JSON values, with its numbers rounded."""
    return {
        "path": as_text(detection.path),
        "class": detection.class_name,
        "score": round(detection.score, 6),
        "confidence": round(detection.confidence, 6),
        "box": [round(edge, 2) for edge in detection.box],
    }


def print_detections(form: str, detections: Sequence[Detection]) -> None:
    """Print detections in the format `form`."""
    entries = [detection_json(detection) for detection in detections]
    if form == "json":
        return print_json(entries)
    edge = round if form == "table" else float
    rows = [[*list(entry.values())[:-1], *map(edge, entry["box"])] for entry in entries]
    return print_rows(form, ["path", "class", "score", "confidence", "x0", "y0", "x1", "y1"], rows)


def _unique_names(columns: Sequence[str]) -> list[str]:
    """SQL allows two columns of one name; a JSON object does not."""
    names: list[str] = []
    for column in columns:
        name, number = column, 1
        while name in names or (number > 1 and name in columns):
            number += 1
            name = f"{column}_{number}"
        names.append(name)
    return names


def _to_json_types(value: Any) -> Any:
    if isinstance(value, Decimal):
        value = int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, dict):
        return {key: _to_json_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_types(item) for item in value]
    if isinstance(value, bytes):
        return "\\x" + value.hex()
    if isinstance(value, date):
        return value.isoformat()
    is_finite = isinstance(value, float) and math.isfinite(value)
    return value if value is None or is_finite or isinstance(value, str | int) else str(value)


def _csv_cell(value: Any) -> Any:
    value = value if isinstance(value, Decimal) else _to_json_types(value)
    if isinstance(value, str):
        return as_cell(escape_undecodable(value))
    return json.dumps(value) if isinstance(value, dict | list) else value


def _table_cell(value: Any) -> str:
    if type(value) is int or (type(value) is str and value.isprintable()):
        return str(value)
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    if isinstance(value, list):
        return ", ".join(map(_table_cell, value))
    if isinstance(value, float):
        return f"{value:.3f}" if value == 0 or 0.001 <= abs(value) < 1e12 else f"{value:.3g}"
    if isinstance(value, bytes):
        value = _to_json_types(value)
    return "" if value is None else printable(str(value))


def width(text: str) -> int:
    """Return how many terminal columns the text takes."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in text)


def _print_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Plain columns, never wrapped or cut, so that paths survive copying and grep."""
    padded = []
    for values in zip(columns, *rows, strict=True):
        kinds, cells = {*map(type, values[1:])}, [*map(_table_cell, values)]
        widths = [*map(width, cells)]
        is_numeric = kinds & {int, float, Decimal} and str not in kinds
        widest = max(widths)
        gaps = [" " * (widest - cell_width) for cell_width in widths]
        padded.append(map(str.__add__, *((gaps, cells) if is_numeric else (cells, gaps))))
    header, *lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)] or [""]
    click.echo("\n".join([click.style(header, bold=True), *lines]))
