"""Parses YOLO label files. A row is a class's number, then a box, a box with key points, or a polygon."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sightdb.detect.metrics import PLAIN
from sightdb.errors import UnreadableFileError
from sightdb.indexer.datasets.labelled import MAX_FRACTION, Labelled, Object, around, labelled
from sightdb.indexer.datasets.placement import RELATIVE
from sightdb.indexer.formats.tables import read_text

_KEY_POINT_MARGIN = 0.05
"""How far outside its box a key point may lie, as a fraction of the picture's side."""


class Vocabulary(NamedTuple):
    """A dataset's class names by number, or None if it gives none."""

    names: Mapping[int, str] | None
    has_key_points: bool = False


class Row(NamedTuple):
    """One line of a label file."""

    line: int
    class_number: int
    values: list[float]


def read_rows(label: Path) -> list[Row]:
    """Parse a label file, skipping comments and blank lines."""
    rows = []
    for number, line in enumerate(read_text(label).splitlines(), 1):
        text = line.partition("#")[0]
        has_decimal_commas = len(text.split()) > 4 and "." not in text
        try:
            if cells := text.replace(",", "." if has_decimal_commas else " ").split():
                index, *values = map(float, cells)
                if not index.is_integer():
                    raise ValueError(f"there is no class number {cells[0]}")
                rows.append(Row(number, int(index), values))
        except ValueError as error:
            raise _bad_row(label, number, str(error)) from None
    return rows


def read_labels(entries: Sequence[tuple[Path, Path | None, Vocabulary]]) -> list[Labelled]:
    """Read each (picture, label file, vocabulary). A picture with no label file has no objects."""
    parsed = [read_rows(label) if label else [] for _, label, _ in entries]
    is_pose = _is_pose([row.values for rows in parsed for row in rows])
    pictures = []
    for (picture, label, vocabulary), rows in zip(entries, parsed, strict=True):
        source = label or picture
        objects = [_object(source, row, vocabulary, is_pose) for row in rows]
        pictures.append(labelled(source, picture, objects, RELATIVE))
    return pictures


def _bad_row(label: Path, line: int, cause: str) -> UnreadableFileError:
    return UnreadableFileError(label, f"line {line} is not a YOLO label: {cause}")


def _object(label: Path, row: Row, vocabulary: Vocabulary, is_pose: bool) -> Object:
    names, values = vocabulary.names, row.values
    if names and row.class_number not in names:
        raise _bad_row(label, row.line, f"there is no class number {row.class_number}")
    has_key_points = vocabulary.has_key_points or (
        _may_have_key_points(values) and (is_pose or _cannot_be_polygon(values))
    )
    is_polygon = len(values) > 5 and not has_key_points  # A fifth number is a confidence.
    if len(values) < 4 or max(map(abs, values if is_polygon else values[:4])) > MAX_FRACTION:
        raise _bad_row(label, row.line, "it needs a class and four numbers from 0 to 1")
    x, y, width, height = values[:4]
    box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    name = names[row.class_number] if names else str(row.class_number)
    return name, around(values[: len(values) // 2 * 2]) if is_polygon else box, PLAIN


def _is_pose(rows: Sequence[list[float]]) -> bool:
    """Return whether rows that read both as a polygon and as key points are key points.

    A polygon's vertices on the picture's edges, at 0 or 1, can fall where key points have their flags. The
    dataset's other rows decide, or else whether the key points would lie in their boxes.
    """
    longer = [values for values in rows if len(values) > 5]
    if not all(map(_may_have_key_points, longer)):
        return False
    return any(map(_cannot_be_polygon, longer)) or all(map(_box_holds_key_points, longer))


def _may_have_key_points(values: list[float]) -> bool:
    return len(values) % 3 == 1 and {*values[6::3]} <= {0, 1, 2}


def _cannot_be_polygon(values: list[float]) -> bool:
    return len(values) % 2 == 1 or 2 in values[6::3]


def _box_holds_key_points(values: list[float]) -> bool:
    """A key point that was not labelled is at (0, 0)."""
    x, y, width, height = values[:4]
    points = [(x, y), *(point for point in zip(values[4::3], values[5::3], strict=True) if any(point))]
    overhang = max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) - 0.5
    distance = max(max(abs(px - x) - width / 2, abs(py - y) - height / 2) for px, py in points)
    return min(width, height) > 0 and max(overhang, distance) <= _KEY_POINT_MARGIN
