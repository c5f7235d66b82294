"""Streams detections to a table: CSV or Parquet."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from sqlalchemy import Connection

from sightdb.indexer.formats.exports.selection import Selection, batches
from sightdb.text import as_cell, as_csv

_COLUMNS = {
    **{"frame_id": "int64", "path": "string", "collection": "string"},
    **{"time_s": "float64", "end_s": "float64", "width": "int32", "height": "int32"},
    **{"class": "string", "mid": "string"},
    **dict.fromkeys(("score", "confidence", "x0", "y0", "x1", "y1"), "float32"),
}
_CSV_HEADER = as_csv([_COLUMNS]).encode()


def _table(connection: Connection, selection: Selection) -> Iterator[list[Any]]:
    return batches(connection, f"SELECT {', '.join(_COLUMNS)} FROM ({selection.detections}) detections")


def write_csv(file: BinaryIO, connection: Connection, selection: Selection) -> int:
    """Write a row for each detection, and count them."""
    file.write(_CSV_HEADER)
    count = 0
    for rows in _table(connection, selection):
        columns = zip(_COLUMNS.values(), zip(*rows, strict=True), strict=True)
        guarded = (map(as_cell, column) if kind == "string" else column for kind, column in columns)
        file.write(as_csv(zip(*guarded, strict=True)).encode())
        count += len(rows)
    return count


def write_parquet(file: BinaryIO, connection: Connection, selection: Selection) -> int:
    """Write a row for each detection, and count them."""
    import pyarrow.parquet

    schema, count = pyarrow.schema([*_COLUMNS.items()]), 0
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for rows in _table(connection, selection):
            writer.write_table(pyarrow.table([*zip(*rows, strict=True)], schema=schema))
            count += len(rows)
    return count


def looks_exported(path: Path) -> bool:
    """Return whether a file begins as the CSV does, or is Parquet with its columns."""
    with path.open("rb") as file:
        if not (start := file.read(1024)).startswith(b"PAR1"):
            return start.startswith(_CSV_HEADER)
        import pyarrow.parquet

        try:
            return bool(pyarrow.parquet.read_schema(file).names == [*_COLUMNS])
        except OSError, pyarrow.ArrowException:
            return False
