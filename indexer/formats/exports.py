"""Streams detections to a file, as COCO JSON, CSV or Parquet."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from sqlalchemy import Connection

from sightdb.store.postgres.expressions import JOIN_FILES, raw, real
from sightdb.store.postgres.schema import SCHEMA
from sightdb.store.search.filters import FileFilter
from sightdb.store.search.statements import Query, array_literal
from sightdb.text import as_cell, as_csv

_BATCH = 50_000
_COLUMNS = {
    **{"frame_id": "int64", "path": "string", "collection": "string"},
    **{"time_s": "float64", "end_s": "float64", "width": "int32", "height": "int32"},
    **{"class": "string", "mid": "string"},
    **dict.fromkeys(("score", "confidence", "x0", "y0", "x1", "y1"), "float32"),
}
_CSV_HEADER = as_csv([_COLUMNS]).encode()
_COCO_HEADER = b'{"info": {"description": "Detections by sightdb"}, "licenses": []'


class Selection(NamedTuple):
    """The detections to export."""

    within: FileFilter
    query: Query | None
    """The search that frames must match, if any."""
    classes: Sequence[int] | None
    min_confidence: float

    @property
    def frames(self) -> str:
        """Return SQL for the selected frames, a row for each file that has one."""
        matching = f" AND ff.id IN (SELECT frame_id FROM ({self.query.statement}) m)" if self.query else ""
        return f"""
            SELECT ff.id AS frame_id, f.path, k.name AS collection, r.time_s, r.end_s, r.width, r.height, r.id
            FROM {SCHEMA}.frame r {JOIN_FILES} JOIN {SCHEMA}.collection k ON k.id = f.collection_id
            WHERE {self.within.condition}{matching}
        """

    @property
    def detections(self) -> str:
        """Return SQL for the selected detections, each with its frame's columns."""
        among = f" AND d.class_id = ANY({array_literal(self.classes)})" if self.classes else ""
        return f"""
            SELECT frames.*, c.name AS class, c.mid, d.class_id, d.score, d.confidence, d.x0, d.y0, d.x1, d.y1
            FROM ({self.frames}) frames JOIN {SCHEMA}.detection d ON d.frame_id = frames.id
            JOIN {SCHEMA}.class c ON c.id = d.class_id
            WHERE d.confidence >= {real(self.min_confidence)}{among}
        """


def _batches(connection: Connection, statement: str) -> Iterator[list[Any]]:
    with raw(connection).cursor("export") as cursor:
        raw(connection).execute("SET LOCAL cursor_tuple_fraction = 1")
        cursor.execute(statement)
        while rows := cursor.fetchmany(_BATCH):
            yield rows


def _table(connection: Connection, selection: Selection) -> Iterator[list[Any]]:
    return _batches(connection, f"SELECT {', '.join(_COLUMNS)} FROM ({selection.detections}) detections")


def _csv(connection: Connection, selection: Selection, file: BinaryIO) -> int:
    file.write(_CSV_HEADER)
    count = 0
    for rows in _table(connection, selection):
        columns = zip(_COLUMNS.values(), zip(*rows, strict=True), strict=True)
        guarded = (map(as_cell, column) if kind == "string" else column for kind, column in columns)
        file.write(as_csv(zip(*guarded, strict=True)).encode())
        count += len(rows)
    return count


def _parquet(connection: Connection, selection: Selection, file: BinaryIO) -> int:
    import pyarrow.parquet

    schema, count = pyarrow.schema([*_COLUMNS.items()]), 0
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for rows in _table(connection, selection):
            writer.write_table(pyarrow.table([*zip(*rows, strict=True)], schema=schema))
            count += len(rows)
    return count


def _coco(connection: Connection, selection: Selection, file: BinaryIO) -> int:
    """An annotation's `score` is its confidence, which compares across classes as COCO's tools expect."""
    among = f"id = ANY({array_literal(selection.classes)})" if selection.classes else "true"
    sections = {
        "categories": f"SELECT id, name, mid FROM {SCHEMA}.class WHERE {among} ORDER BY 1",
        "images": f"""
            SELECT frame_id AS id, path AS file_name, width, height, time_s FROM ({selection.frames}) f
        """,
        "annotations": f"""
            SELECT row_number() OVER () AS id, frame_id AS image_id, class_id AS category_id, 0 AS iscrowd,
                   ARRAY[x0, y0, x1 - x0, y1 - y0] AS bbox, (x1 - x0) * (y1 - y0) AS area,
                   confidence AS score
            FROM ({selection.detections}) detections
        """,
    }
    file.write(_COCO_HEADER)
    for name, statement in sections.items():
        file.write(f',\n"{name}": ['.encode())
        count = 0
        for rows in _batches(connection, f"SELECT row_to_json(entry)::text FROM ({statement}) entry"):
            file.write((("," if count else "") + ",\n".join(entry for (entry,) in rows)).encode())
            count += len(rows)
        file.write(b"]")
    file.write(b"}\n")
    return count


def looks_exported(path: Path) -> bool:
    """Return whether a file begins as one of these exports does, or is Parquet with their columns."""
    with path.open("rb") as file:
        if not (start := file.read(1024)).startswith(b"PAR1"):
            return start.startswith((_CSV_HEADER, _COCO_HEADER))
        import pyarrow.parquet

        try:
            return bool(pyarrow.parquet.read_schema(file).names == [*_COLUMNS])
        except (OSError, pyarrow.ArrowException):
            return False


WRITERS: dict[str, Callable[[Connection, Selection, BinaryIO], int]] = {
    "coco": _coco,
    "csv": _csv,
    "parquet": _parquet,
}
"""The function that writes each format, and returns the number of detections."""
